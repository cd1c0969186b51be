// The oracle judges every route, so it is checked here by means that share none of its arithmetic.
#include <algorithm>
#include <cmath>

#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

long double plain_distance(const Table& rows, std::int64_t row, const Table& queries, std::int64_t query,
                           Metric metric) {
  long double differences = 0;
  long double product = 0;
  long double row_squares = 0;
  long double query_squares = 0;
  for (std::int64_t i = 0; i < rows.dimension(); ++i) {
    const long double of_row = rows.at(row, i);
    const long double of_query = queries.at(query, i);
    differences += (of_row - of_query) * (of_row - of_query);
    product += of_row * of_query;
    row_squares += of_row * of_row;
    query_squares += of_query * of_query;
  }
  switch (metric) {
    case Metric::sqeuclidean: return differences;
    case Metric::euclidean: return std::sqrt(differences);
    case Metric::cosine: return 1 - product / std::sqrt(row_squares * query_squares);
    default: return product;
  }
}

TEST(Oracle, GivesWorkedValues) {
  const Table rows = table_of({{0, 5}, {3, 4}, {-6, -8}, {6, 8}});
  const Table query = table_of({{3, 4}});
  const auto check = [&](Metric metric, const Ids& ids, const Distances& distances) {
    EXPECT_EQ(oracle(rows, query, 5, metric).ids, ids) << to_string(metric);
    EXPECT_EQ(oracle(rows, query, 5, metric).distances, distances) << to_string(metric);
  };
  check(Metric::sqeuclidean, {1, 0, 3, 2, -1}, {0, 10, 25, 225, HUGE_VAL});
  check(Metric::euclidean, {1, 0, 3, 2, -1}, {0, std::sqrt(10.0), 5, 15, HUGE_VAL});
  check(Metric::cosine, {1, 3, 0, 2, -1}, {0, 0, 1 - 0.8, 2, HUGE_VAL});
  check(Metric::inner_product, {3, 1, 0, 2, -1}, {50, 25, 20, -50, -HUGE_VAL});
}

TEST(Oracle, AgreesWithLongDouble) {
  for (const ElementType type : all_types) {
    const Table& rows = normal(200, 43, 1, type);
    const Table& queries = normal(18, 43, 2, ElementType::float64);
    for (const Metric metric : all_metrics) {
      const Answer& found = oracle(rows, queries, 20, metric);
      const int sign = metric == Metric::inner_product ? -1 : 1;
      for (std::int64_t query = 0; query < queries.rows(); ++query) {
        std::vector<std::pair<long double, std::int64_t>> all(rows.rows());
        for (std::int64_t row = 0; row < rows.rows(); ++row) {
          all[row] = {sign * plain_distance(rows, row, queries, query, metric), row};
        }
        std::ranges::sort(all);
        for (std::int64_t rank = 0; rank < 20; ++rank) {
          const auto distance = static_cast<double>(sign * all[rank].first);
          ASSERT_EQ(found.ids[query * 20 + rank], all[rank].second) << to_string(type) << to_string(metric);
          ASSERT_NEAR(found.distances[query * 20 + rank], distance, 1e-12 * (1 + std::fabs(distance)));
        }
      }
    }
  }
}

TEST(Oracle, SumsInTheDocumentedOrder) {
  // 2^53 + 1 rounds to 2^53, so the 1 survives only if the two large values have cancelled first.
  const auto sum = [](std::int64_t cancelling, std::int64_t one) {
    Table row = filled(1, 9, 0);
    row.set(0, 0, 0x1p53);
    row.set(0, cancelling, -0x1p53);
    row.set(0, one, 1);
    return oracle(row, filled(1, 9, 1), 1, Metric::inner_product).distances[0];
  };
  EXPECT_EQ(sum(8, 4), 1);
  EXPECT_EQ(sum(4, 8), 0);
  EXPECT_EQ(sum(4, 2), 1);
  EXPECT_EQ(sum(2, 4), 0);
  EXPECT_EQ(sum(2, 1), 1);
  EXPECT_EQ(sum(1, 2), 0);
}

TEST(Oracle, FusesEachMultiplyAndAdd) {
  const Table row = table_of({{-1, 0, 0, 0, 0, 0, 0, 0, 1 + 0x1p-30}}, ElementType::float64);
  const Table query = table_of({{1, 0, 0, 0, 0, 0, 0, 0, 1 - 0x1p-30}}, ElementType::float64);
  EXPECT_EQ(oracle(row, query, 1, Metric::inner_product).distances, Distances{-0x1p-60});
}

TEST(Oracle, ReadsSixteenBitTypes) {
  const auto values = [](const std::vector<std::uint16_t>& bits, ElementType type) {
    return oracle({bits.data(), type, std::ssize(bits), 1}, filled(1, 1, 1), std::ssize(bits),
                  Metric::inner_product)
        .distances;
  };
  EXPECT_EQ(values({0x7bff, 0x3c01, 0x0400, 0x03ff, 0x0001, 0xc000}, ElementType::float16),
            (Distances{65504, 1 + 0x1p-10, 0x1p-14, 1023 * 0x1p-24, 0x1p-24, -2}));
  EXPECT_EQ(values({0x7f7f, 0x3f81, 0x0001, 0xc000}, ElementType::bfloat16),
            (Distances{0x1.fep127, 1 + 0x1p-7, 0x1p-133, -2}));
}

TEST(Oracle, FollowsStrides) {
  const Table storage = table_of({{1, 2, 3}, {10, 20, 30}});
  Vectors columns(storage.view().data, ElementType::float32, 3, 2);
  columns.row_stride = 1;
  columns.column_stride = 3;
  EXPECT_EQ(oracle(columns, columns.slice(2, 1), 3).distances, (Distances{0, 101, 404}));
}

TEST(Comparison, SeesOneWrongIdOrBit) {
  const Answer& right = oracle(normal(20, 3, 1), normal(4, 3, 2), 5);
  Answer wrong = right;
  wrong.ids[7] += 1;
  wrong.distances[19] = std::nextafter(wrong.distances[19], 0);
  EXPECT_TRUE(mentions(same(wrong, right).message(), {"2 of 4 queries", "query 1 rank 2", "query 3 rank 4"}));
}

}  // namespace
}  // namespace nearcode::tests
