// The search of a set against itself.
#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

class Self : public RouteTest {
 protected:
  static Answer graph_of(const Vectors& rows, std::int64_t k, Metric metric = Metric::sqeuclidean) {
    Answer answer(rows.rows, k);
    answer.report = Index(context(), rows, options(metric)).search_self(context(), rows, answer.results());
    return answer;
  }
};

TEST_P(Self, LeavesOutEachRowByIdAmongDuplicates) {
  Random random(1);
  const Table rows(300, 3, [&](auto, auto) { return random.pick<double>({0, 1, 3}); });
  for (const Metric metric : metrics()) {
    for (const std::int64_t k : {1, 4, 40, 302}) {
      ASSERT_TRUE(same(graph_of(rows, k, metric), oracle_graph(rows, k, metric))) << to_string(metric);
    }
  }
}

TEST_P(Self, NoOtherRows) {
  EXPECT_EQ(graph_of(filled(1, 2, 5), 2).ids, (Ids{-1, -1}));
  EXPECT_EQ(graph_of(filled(0, 2, 5), 2).ids, Ids{});
}

TEST_P(Self, RefusesOtherRowsThanTheIndexHolds) {
  const Index index(context(), filled(3, 2, 0), options());
  Answer answer(2, 1);
  EXPECT_TRUE(throws<InvalidInput>([&] { index.search_self(context(), filled(2, 2, 0), answer.results()); },
                                   {"2 x 2", "3 x 2"}));
}

NEARCODE_ON_EVERY_ROUTE(Self);

TEST(SelfInBatches, IdsCountOnFromBatchToBatch) {
  constexpr std::int64_t count = 33'000;
  const Table rows = equal_pairs(count);
  std::vector<float> distances(count, -1);
  Ids ids(count);
  const SearchReport report =
      search_self(shared_context(Device::cpu()), rows, {distances.data(), ids.data(), count, 1});
  for (std::int64_t row = 0; row < count; ++row) ASSERT_EQ(ids[row], row ^ 1);
  EXPECT_EQ(distances, std::vector<float>(count, 0));
  EXPECT_EQ(report.passes.at(0).queries, count);
}

TEST(SelfInBatches, ABadRowIsCountedFromTheFirstBatch) {
  const Context& context = shared_context(Device::cpu());
  Table rows = equal_pairs(33'000);
  const Index index(context, rows);
  rows.set(32'900, 0, NAN);
  Answer answer(rows.rows(), 1);
  EXPECT_TRUE(
      throws<InvalidInput>([&] { index.search_self(context, rows, answer.results()); }, {"row 32900 "}));
}

}  // namespace
}  // namespace nearcode::tests
