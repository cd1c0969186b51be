// Whole searches on every instruction set, against plain sums.
#include <algorithm>

#include "kernels/distance.hpp"
#include "tests/cpu/targets.hpp"
#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

Answer brute_force(const Vectors& rows, const Vectors& queries, std::int64_t k, Metric metric) {
  Answer answer(queries.rows, k);
  std::vector<kernels::Neighbor> all(rows.rows);
  for (std::int64_t query = 0; query < queries.rows; ++query) {
    for (std::int32_t row = 0; row < rows.rows; ++row)
      all[row] = {plain_key(metric, queries, query, rows, row), row};
    std::partial_sort(all.begin(), all.begin() + k, all.end());
    for (std::int64_t rank = 0; rank < k; ++rank)
      kernels::write_result(answer.results(), metric, query, rank, all[rank]);
  }
  return answer;
}

class TargetSearch : public TargetTest {
 protected:
  /// In every precision, with the first pass settling all but a few queries, for k = 1 and 7.
  static void expect_exact(const Vectors& rows, const Vectors& queries, Metric metric) {
    const Context context({.device = Device::cpu(), .threads = 3});
    const Answer expected = brute_force(rows, queries, 7, metric);
    for (const Precision precision : {Precision::int8, Precision::float32, Precision::float64}) {
      if (precision == Precision::float32 && metric == Metric::inner_product) continue;
      const Index index(context, rows, {.metric = metric, .precision = precision});
      for (const std::int64_t k : {1, 7}) {
        SCOPED_TRACE(to_string(metric) + " in " + to_string(precision) + ", k = " + std::to_string(k));
        const Answer found = search(context, index, queries, k);
        EXPECT_TRUE(same(found, expected.first(queries.rows, k)));
        EXPECT_EQ(found.report.passes.at(0).precision, precision);
        if (found.report.passes.size() > 1) {
          EXPECT_LE(found.report.passes[1].queries, queries.rows / 10) << describe(found.report);
        }
      }
    }
  }
};

// Around the lengths of a word, of the partial sums and of the segments. The counts fill no tile or panel.
TEST_P(TargetSearch, AnyDimension) {
  for (const std::int64_t dimension : {3, 8, 13, 100, 128, 129, 256, 257, 389}) {
    SCOPED_TRACE(dimension);
    const Table rows = normal(701, dimension, 1);
    const Table queries = normal(23, dimension, 2);
    for (const Metric metric : {Metric::sqeuclidean, Metric::cosine, Metric::inner_product}) {
      expect_exact(rows, queries, metric);
    }
  }
}

TEST_P(TargetSearch, AnyElementType) {
  for (const ElementType type : all_types) {
    SCOPED_TRACE(to_string(type));
    expect_exact(normal(500, 45, 3, type), normal(11, 45, 4, type), Metric::euclidean);
  }
}

TEST_P(TargetSearch, ThreadsShareTheRowsOfOneQuery) {
  expect_exact(normal(30'011, 24, 5), normal(1, 24, 6), Metric::sqeuclidean);
}

TEST_P(TargetSearch, ManyGroupsOfQueries) {
  expect_exact(normal(900, 20, 7), normal(433, 20, 8), Metric::sqeuclidean);
}

TEST_P(TargetSearch, NamesTheFirstBadValueWhereverItIsInAVector) {
  const Context context({.device = Device::cpu(), .threads = 3});
  for (const ElementType type : {ElementType::float32, ElementType::float64, ElementType::float16}) {
    for (std::int64_t column = 0; column < 37; ++column) {
      Table rows = normal(100, 37, 9, type);
      rows.set(41, column, column % 2 == 0 ? NAN : -INFINITY);
      rows.set(99, 0, NAN);
      EXPECT_TRUE(throws<InvalidInput>([&] { const Index index(context, rows); }, {"row 41 of the base"}))
          << column;
    }
  }
}

NEARCODE_ON_EVERY_TARGET(TargetSearch);

}  // namespace
}  // namespace nearcode::tests
