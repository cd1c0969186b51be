// The settings of approximate indexes reach their recall on queries that they were not chosen on.
#include "tests/live/approximate.hpp"

namespace nearcode::tests {
namespace {

class Tuned : public RouteTest {
 protected:
  double recall(const Index& index, std::int64_t k, const Probing& probing = {},
                const Filter& filter = {}) const {
    const Index exact(context(), rows, {.metric = index.metric()});
    return recall_of(search(context(), index, others, k, filter, probing),
                     search(context(), exact, others, k, filter), index.metric());
  }

  const Table rows = clustered(12'000, 16, 1);
  const Table sample = clustered(600, 16, 2);
  const Table others = clustered(1500, 16, 3);
};

TEST_P(Tuned, TheRecallAskedForIsMetAndLittleMore) {
  for (const IndexOptions& options :
       {approximate(200, nullptr), approximate(200, "pq8x4", Metric::cosine), approximate(0, "pq8x4"),
        approximate(200, "sq4", Metric::inner_product)}) {
    SCOPED_TRACE(to_string(options.metric));
    Index index(context(), rows, options);
    EXPECT_GE(index.tuning().recall, 0.95);
    EXPECT_NEAR(recall(index, 10), 0.96, 0.015);
    EXPECT_GE(recall(index, 1), 0.95);
    EXPECT_GE(recall(index, 100), 0.94);
    EXPECT_GE(recall(index, 10, {}, {.allow = counting(0, 2000, 5)}), 0.94);
    for (const double wanted : {0.85, 0.99}) {
      const Tuning tuning = index.tune(context(), sample, wanted, 20);
      EXPECT_EQ(tuning, index.tuning());
      EXPECT_EQ(tuning.k, 20);
      EXPECT_FALSE(tuning.of_decoded_rows);
      EXPECT_EQ(tuning.recall, recall_of(search(context(), index, sample, 20),
                                         oracle(rows, sample, 20, options.metric), options.metric));
      const double reached = recall(index, 20);
      EXPECT_GE(reached, wanted - 0.01);
      EXPECT_LE(reached, wanted + 0.04);  // what one probe more can bring, among so few
    }
  }
}

TEST_P(Tuned, SettingsAreSavedAndOnlyDefaultsFollowGrowth) {
  Index index(context(), rows.view().slice(0, 400), approximate(100, "pq4x4"));
  const Tuning first = index.tuning();
  Index tuned = index.snapshot();
  const Tuning chosen = tuned.tune(context(), sample, 0.7, 5);
  EXPECT_EQ(index.tuning(), first);
  for (Index* one : {&index, &tuned}) {
    *one = Index::from_bytes(context(), one->to_bytes(context()));
    one->add(context(), rows.view().slice(400, 11'600));
  }
  EXPECT_EQ(tuned.tuning(), chosen);
  EXPECT_NE(index.tuning(), first);
  EXPECT_GE(recall(index, 10), 0.945);
}

TEST_P(Tuned, DefaultsFollowRemovalsAndSmallGrowth) {
  const auto expect_recall = [&](const Index& index, std::int64_t kept) {
    const Index exact(context(), rows.view().slice(0, kept));
    EXPECT_GE(recall_of(search(context(), index, others, 10), search(context(), exact, others, 10)), 0.94)
        << kept;
  };
  Index shrinking(context(), rows, approximate(200, nullptr));
  shrinking.remove(context(), counting(400, 11'600));
  expect_recall(shrinking, 400);

  Index growing(context(), rows.view().slice(0, 10), approximate(0, "pq1x2"));
  growing.add(context(), rows.view().slice(10, 9));
  expect_recall(growing, 19);
}

TEST_P(Tuned, WithoutRowsItSaysWhatItMeasured) {
  Index index(context(), rows, approximate(100, "pq4x4", Metric::sqeuclidean, false));
  const Tuning tuning = index.tune(context(), sample, 0.9);
  EXPECT_TRUE(tuning.of_decoded_rows);
  EXPECT_EQ(tuning.rerank, 0);
  EXPECT_LT(tuning.probes, 50);
  EXPECT_EQ(tuning.recall, recall_of(search(context(), index, sample, 10),
                                     search(context(), index, sample, 10, {}, exhaustive(index))));
}

TEST_P(Tuned, Extremes) {
  Index index(context(), rows.view().slice(0, 500), approximate(30, "pq1x2"));
  EXPECT_EQ(index.tune(context(), sample, 1).recall, 1);
  EXPECT_EQ(index.tune(context(), sample.view().slice(0, 1), 0.5, 9000).k, 500);
  EXPECT_TRUE(throws<InvalidInput>([&] { index.tune(context(), sample, 99); }, {"recall is 99"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { index.tune(context(), filled(0, 16, 0)); }, {"no queries"}));
  index.remove(context(), index.ids());
  EXPECT_TRUE(throws<InvalidInput>([&] { index.tune(context(), sample); }, {"no rows"}));
  EXPECT_EQ(search(context(), index, filled(1, 16, 0), 1).ids, Ids{-1});
  EXPECT_EQ(Index(context(), sample).tune(context(), sample), Tuning());
}

NEARCODE_ON_BOTH_DEVICES(Tuned);

}  // namespace
}  // namespace nearcode::tests
