// Whole searches on every instruction set, against plain sums.
#include <algorithm>

#include "engine/cpu/backend.hpp"
#include "engine/filter.hpp"
#include "kernels/distance.hpp"
#include "tests/support/routes.hpp"
#include "tests/support/targets.hpp"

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
      if (precision == Precision::int8 && (metric == Metric::manhattan || metric == Metric::hamming))
        continue;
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

// Around the words that a byte can count the bits of.
TEST_P(TargetSearch, ManhattanAndHamming) {
  for (const std::int64_t dimension : {5, 124, 125, 257}) {
    SCOPED_TRACE(dimension);
    expect_exact(normal(301, dimension, 1), normal(13, dimension, 2), Metric::manhattan);
    const Table rows(
        301, dimension,
        [&](std::int64_t row, std::int64_t column) {
          return row % 50 == 0 ? 0 : normal(301, dimension, 1, ElementType::uint8).at(row, column);
        },
        ElementType::uint8);
    // Every bit of the first query differs from every bit of some rows.
    const Table queries(
        13, dimension,
        [&](std::int64_t query, std::int64_t column) { return query == 0 ? 255 : rows.at(query, column); },
        ElementType::uint8);
    expect_exact(rows, queries, Metric::hamming);
  }
}

TEST_P(TargetSearch, UnderAMask) {
  const Context context({.device = Device::cpu(), .threads = 3});
  const Table& rows = normal(1001, 20, 1);
  const Table& queries = normal(13, 20, 2);
  const Table thirds(334, 20,
                     [&](std::int64_t row, std::int64_t column) { return rows.at(3 * row, column); });
  std::vector<std::uint32_t> mask(engine::mask_words(rows.rows()));
  for (std::int64_t row = 0; row < rows.rows(); row += 3) mask[row / 32] |= 1U << row % 32;
  Answer expected = brute_force(thirds, queries, 7, Metric::sqeuclidean);
  for (std::int64_t& id : expected.ids) id *= 3;
  for (const Precision precision : {Precision::int8, Precision::float32}) {
    const auto backend = engine::cpu::make_backend(
        context, rows, {rows.rows(), 20, Metric::sqeuclidean, Route::highway, precision}, true);
    for (const std::int64_t k : {1, 7}) {
      Answer found(queries.rows(), k);
      found.report = engine::search_filtered(
          context, *backend, queries, found.results(),
          {.filter = {{mask.data(), thirds.rows()}}, .narrowing = engine::Narrowing::masked});
      EXPECT_TRUE(same(found, expected.first(queries.rows(), k)));
      EXPECT_EQ(found.report.passes.back().precision, precision);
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
