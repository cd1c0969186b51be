// Range search against the oracle's ranking.
#include <cmath>

#include "tests/backend/fixture.hpp"

namespace nearcode::tests {
namespace {

struct Outcome {
  std::vector<Subject::Within> found;  ///< for each subject
  SearchReport report;
  int deliveries = 0;
};

class Ranges : public RouteTest {
 protected:
  /// It also checks that batches come in order and within `most_results`.
  static Outcome search(const std::vector<const Subject*>& subjects, const Vectors& queries, double radius,
                        std::int64_t most_results = 1 << 22, const Context& in = context()) {
    const Metric metric = subjects[0]->backend().shape().metric;
    std::vector<engine::RangeTarget> targets;
    targets.reserve(subjects.size());
    for (const Subject* subject : subjects) targets.push_back({&subject->backend(), subject->filter()});
    Outcome outcome{std::vector<Subject::Within>(subjects.size()), {}};
    const auto deliver = [&](std::int64_t first_query, std::span<engine::RangeBatch> batches) {
      ++outcome.deliveries;
      std::int64_t results = 0;
      for (std::size_t target = 0; target < batches.size(); ++target) {
        const auto& [offsets, neighbors, memory] = batches[target];
        auto& [ids, distances] = outcome.found[target];
        EXPECT_EQ(first_query, std::ssize(ids));
        for (std::size_t query = 0; query + 1 < offsets.size(); ++query) {
          ids.emplace_back();
          distances.emplace_back();
          for (std::int64_t i = offsets[query]; i < offsets[query + 1]; ++i) {
            ids.back().push_back(neighbors[i].row);
            distances.back().push_back(kernels::distance_of(metric, neighbors[i].key));
          }
        }
        results += std::ssize(neighbors);
      }
      EXPECT_TRUE(results <= most_results || batches[0].offsets.size() == 2) << results;
    };
    outcome.report = engine::search_range(in, targets, queries,
                                          {engine::key_limit(metric, radius), most_results}, deliver);
    return outcome;
  }

  static testing::AssertionResult same(const Subject::Within& found, const Subject::Within& expected) {
    if (found.ids.size() != expected.ids.size())
      return testing::AssertionFailure() << found.ids.size() << " queries were delivered";
    for (std::size_t query = 0; query < found.ids.size(); ++query) {
      if (found.ids[query] == expected.ids[query] && found.distances[query] == expected.distances[query])
        continue;
      return testing::AssertionFailure()
             << "query " << query << " has " << found.ids[query].size() << " results that differ from the "
             << expected.ids[query].size() << " expected";
    }
    return testing::AssertionSuccess();
  }

  static testing::AssertionResult is_exact(const Subject& subject, const Vectors& queries, double radius) {
    const Outcome outcome = search({&subject}, queries, radius);
    return same(outcome.found[0], subject.expected_within(queries, radius))
           << " within " << radius << "; " << describe(outcome.report);
  }
};

TEST_P(Ranges, TheBoundaryIsIncludedInTheMetricsOwnUnit) {
  const Table rows = table_of({{0, 2}, {6, 8}, {0, 7}});
  const Table query = filled(1, 2, 0);
  const Subject rooted(context(), rows, options(Metric::euclidean));
  const Subject squared(context(), rows, options());
  EXPECT_EQ(search({&rooted}, query, 7).found[0].ids[0], (Ids{0, 2}));
  EXPECT_EQ(search({&rooted}, query, std::nextafter(7.0, 0.0)).found[0].ids[0], (Ids{0}));
  EXPECT_EQ(search({&squared}, query, 7).found[0].ids[0], (Ids{0}));
}

TEST_P(Ranges, RadiiFromNoneToAllInEveryMetric) {
  for (const Metric metric : six_metrics) {
    SCOPED_TRACE(to_string(metric));
    const Table& rows = normal(9001, 37, 1, type_for(metric));
    const Table& queries = normal(35, 37, 2, type_for(metric));
    const Subject subject(context(), rows, options(metric));
    // Each radius is the distance of a row from the first query, which is so on the boundary.
    const Answer& ranking = oracle(rows, queries, rows.rows(), metric);
    for (const std::int64_t rank : {0, 10, 2000, 6000})
      EXPECT_TRUE(is_exact(subject, queries, ranking.distances[rank]));
    for (const double radius : {-HUGE_VAL, -1e300, 0.0, 1e300, HUGE_VAL})
      EXPECT_TRUE(is_exact(subject, queries.view().slice(0, 3), radius));
  }
}

TEST_P(Ranges, FewResultsNeedOnePass) {
  const Table& rows = normal(40'000, 48, 3);
  const Table& queries = normal(20, 48, 4);
  const Subject subject(context(), rows, options());
  const Outcome outcome = search({&subject}, queries, oracle(rows, queries, 10).distances[9] * 0.9);
  Answer answer(queries.rows(), 10);
  answer.report = outcome.report;
  EXPECT_TRUE(first_pass_sufficed(answer));
}

TEST_P(Ranges, RadiusZeroFindsTheDuplicates) {
  const Table rows = equal_pairs(2000);
  const Subject subject(context(), rows, options(Metric::euclidean));
  const Outcome outcome = search({&subject}, rows, 0);
  ASSERT_EQ(outcome.found[0].ids.size(), 2000);
  for (std::int64_t row = 0; row < rows.rows(); ++row)
    ASSERT_EQ(outcome.found[0].ids[row], (Ids{row / 2 * 2, row / 2 * 2 + 1}));
}

TEST_P(Ranges, RowsThatNoScreenSeparatesStepUp) {
  const Table rows(
      12'000, 8,
      [](std::int64_t row, std::int64_t column) {
        return column == 0 ? 1000.0 * static_cast<double>(row % 2) + 0x1p-40 * static_cast<double>(row) : 1;
      },
      ElementType::float64);
  const Table queries = filled(9, 8, 1);
  const Subject subject(context(), rows, options());
  EXPECT_TRUE(is_exact(subject, queries, oracle(rows, queries, rows.rows()).distances[5]));
}

TEST_P(Ranges, SeveralFilteredTargetsInSmallBatches) {
  const Table& queries = normal(35, 37, 2);
  const Table& rows = normal(9001, 37, 1);
  const Table none = filled(0, 37, 0);
  Subject masked(context(), rows, options());
  masked.set_mask([](std::int64_t row) { return row % 3 != 0; });
  Subject labelled(context(), rows, options());
  labelled.set_mask([](std::int64_t row) { return row % 5 != 0; });
  Ids labels;
  for (std::int64_t query = 0; query < queries.rows(); ++query) labels.push_back(query % 5);
  labelled.set_labels([](std::int64_t row) { return row % 4; }, labels);
  const Subject empty(context(), none, options());
  for (const std::int64_t rank : {100, 8000}) {
    const double radius = oracle(rows, queries, rows.rows()).distances[rank];
    const Outcome outcome = search({&masked, &empty, &labelled}, queries, radius, 5 * rank);
    EXPECT_GT(outcome.deliveries, 1);
    EXPECT_TRUE(same(outcome.found[0], masked.expected_within(queries, radius)));
    EXPECT_EQ(outcome.found[1].ids, std::vector<Ids>(35));
    EXPECT_TRUE(same(outcome.found[2], labelled.expected_within(queries, radius)));
  }
}

TEST_P(Ranges, ABadQueryInALaterBatchIsNamedByItsOwnRow) {
  Table queries = filled(16'400, 2, -5);
  queries.set(16'390, 1, HUGE_VAL);
  const Subject subject(context(), normal(700, 2, 12), options());
  EXPECT_TRUE(throws<InvalidInput>([&] { search({&subject}, queries, 1); }, {"row 16390 of the queries"}));
}

TEST_P(Ranges, MoreResultsThanTheBudgetHolds) {
  const Context tight({.device = device(), .memory_budget = device().is_cuda() ? 10U << 20U : 200U << 10U});
  const Table& rows = normal(30'000, 160, 10);
  const Table& queries = normal(9, 160, 11);
  const Subject subject(tight, rows, options());
  for (const double radius : {oracle(rows, queries, rows.rows()).distances[20], HUGE_VAL}) {
    EXPECT_TRUE(same(search({&subject}, queries, radius, 1 << 22, tight).found[0],
                     subject.expected_within(queries, radius)));
  }
}

NEARCODE_ON_EVERY_ROUTE(Ranges);

TEST(KeyLimit, IsTheLargestKeyWithinAEuclideanRadius) {
  for (const double radius : {0.0, 1e-200, 1e-160, 0.1, std::sqrt(2.0), 7.0, 1e154, 1e200}) {
    const double limit = engine::key_limit(Metric::euclidean, radius);
    EXPECT_LE(std::sqrt(limit), radius);
    EXPECT_GT(std::sqrt(std::nextafter(limit, HUGE_VAL)), radius);
  }
  EXPECT_LT(engine::key_limit(Metric::euclidean, -3), 0);
}

}  // namespace
}  // namespace nearcode::tests
