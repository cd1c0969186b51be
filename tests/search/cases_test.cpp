// Small inputs of the kinds that break other libraries, each with its right answer written out.
#include <cmath>
#include <numeric>

#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

class Cases : public RouteTest {};

/// The same results for each of `queries`.
Answer repeated(std::int64_t queries, const Ids& ids, const Distances& distances) {
  Answer answer(queries, std::ssize(ids));
  for (std::size_t place = 0; place < answer.ids.size(); ++place) {
    answer.ids[place] = ids[place % ids.size()];
    answer.distances[place] = distances[place % ids.size()];
  }
  return answer;
}

TEST_P(Cases, ACommonOffsetDoesNotCancelTheDifferences) {
  const Table rows(8, 16, [](auto row, auto column) { return 30'000 + (column == 3 ? 7 - row : 0); });
  EXPECT_TRUE(same(find(rows, filled(8192, 16, 30'000), 4), repeated(8192, {7, 6, 5, 4}, {0, 1, 4, 9})));
}

TEST_P(Cases, ARowIsAtExactlyZeroFromItself) {
  Random random(2);
  const Table rows(200, 24, [&](auto, auto column) { return random.normal() * (column == 0 ? 3000 : 1); });
  Answer expected = repeated(200, {0}, {0});
  std::iota(expected.ids.begin(), expected.ids.end(), 0);
  for (const Metric metric : {Metric::sqeuclidean, Metric::euclidean, Metric::cosine}) {
    EXPECT_TRUE(same(find(rows, rows, 1, metric), expected)) << to_string(metric);
  }
}

TEST_P(Cases, DifferencesBelowTheScreensPrecisionCount) {
  const Table rows(4, 64, [](auto row, auto column) { return 1 + (column == 0 ? (3 - row) * 0x1p-13 : 0); });
  EXPECT_TRUE(same(find(rows, filled(1, 64, 1), 4),
                   repeated(1, {3, 2, 1, 0}, {0, 0x1p-26, 4 * 0x1p-26, 9 * 0x1p-26})));
}

TEST_P(Cases, CosineOfZeroAndTinyRows) {
  Answer found = find(table_of({{0, 0}, {3, 4}, {-3, -4}, {4e-25, 3e-25}}), table_of({{3, 4}, {0, 0}}), 4,
                      Metric::cosine);
  EXPECT_EQ(found.ids, (Ids{1, 3, 0, 2, 0, 1, 2, 3}));
  EXPECT_NEAR(found.distances[1], 0.04, 1e-7);
  found.distances.erase(found.distances.begin() + 1);
  EXPECT_EQ(found.distances, (Distances{0, 1, 2, 1, 1, 1, 1}));
}

TEST_P(Cases, TiesGoToTheLowerId) {
  Random random(8);
  const Table rows(2000, 6, [&](auto, auto) { return random.below(2); });
  const Vectors queries = rows.view().slice(0, 64);
  const Answer many = find(rows, queries, 500);
  for (std::size_t place = 1; place < many.ids.size(); ++place) {
    if (place % 500 != 0 && many.distances[place - 1] == many.distances[place]) {
      ASSERT_LT(many.ids[place - 1], many.ids[place]) << "at place " << place;
    }
  }
  EXPECT_TRUE(same(many, oracle(rows, queries, 500)));
  EXPECT_TRUE(same(find(rows, queries, 10), many.first(64, 10)));
  EXPECT_TRUE(same(find(rows, queries, 1), many.first(64, 1)));
}

TEST_P(Cases, KInTheThousands) {
  const auto permuted = [](std::int64_t row, std::int64_t) { return row * 2711 % 6000; };
  Answer expected(1, 6000);
  for (std::int64_t row = 0; row < 6000; ++row) {
    expected.ids[permuted(row, 0)] = row;
    expected.distances[row] = static_cast<double>(row * row);
  }
  for (const std::int64_t k : {2049, 6000}) {
    EXPECT_TRUE(same(find(Table(6000, 1, permuted), filled(1, 1, 0), k), expected.first(1, k)));
  }
}

TEST_P(Cases, KAboveTheRowCountIsPadded) {
  const Table rows = table_of({{5, 0}, {2, 0}});
  EXPECT_TRUE(
      same(find(rows, filled(64, 2, 0), 4), repeated(64, {1, 0, -1, -1}, {4, 25, HUGE_VAL, HUGE_VAL})));
  EXPECT_TRUE(same(find(rows, filled(64, 2, 1), 4, Metric::inner_product),
                   repeated(64, {0, 1, -1, -1}, {5, 2, -HUGE_VAL, -HUGE_VAL})));
}

TEST_P(Cases, NoRowsGiveOnlyPadding) {
  for (const Metric metric : metrics()) {
    const double worst = metric == Metric::inner_product ? -HUGE_VAL : HUGE_VAL;
    EXPECT_TRUE(same(find(filled(0, 2, 0), filled(64, 2, 0), 4, metric),
                     repeated(64, Ids(4, -1), Distances(4, worst))))
        << to_string(metric);
  }
}

TEST_P(Cases, NoQueriesTakeNoPass) {
  EXPECT_TRUE(find(table_of({{5, 0}, {2, 0}}), filled(0, 2, 0), 4).report.passes.empty());
  EXPECT_TRUE(find(filled(0, 2, 0), filled(0, 2, 0), 4).report.passes.empty());
}

TEST_P(Cases, OddDimensions) {
  for (const std::int64_t dimension : {1, 3, 65, 300, 1537, 5120, 20'011}) {
    const Table rows(3, dimension,
                     [&](auto row, auto column) { return column == dimension - 1 ? (row + 2) % 3 + 1 : 0; });
    ASSERT_TRUE(same(find(rows, filled(1, dimension, 0), 3), repeated(1, {1, 2, 0}, {1, 4, 9})))
        << dimension << " dimensions";
  }
}

TEST_P(Cases, EuclideanTakesTheRoot) {
  const Table rows = table_of({{0, 2}, {6, 8}, {0, 7}});
  EXPECT_TRUE(same(find(rows, filled(1, 2, 0), 3, Metric::euclidean), repeated(1, {0, 2, 1}, {2, 7, 10})));
}

TEST_P(Cases, TheOrderIsSettledBeforeTheRoot) {
  // The squares are 1 + 2^-52 and 1, and both have the root 1.
  const Table rows = table_of({{1, 0x1p-26}, {1, 0}});
  EXPECT_TRUE(same(find(rows, filled(1, 2, 0), 2, Metric::euclidean), repeated(1, {1, 0}, {1, 1})));
}

/// Row i is at (i, i, i, i), and each query is a quarter beyond a random row in every dimension.
class PointsOnALine : public RouteTest {
 public:
  static void check(std::int64_t row_count, std::int64_t query_count) {
    constexpr std::size_t budget = 256U << 20U;
    Random random(5);
    Answer expected = repeated(query_count, {0}, {0.25});
    for (std::int64_t& id : expected.ids) id = random.below(row_count);
    const Table rows(row_count, 4, [](auto row, auto) { return row; });
    const Table queries(query_count, 4, [&](auto query, auto) { return expected.ids[query] + 0.25; });

    const Context limited({.device = device(), .memory_budget = budget});
    EXPECT_TRUE(same(search(limited, Index(limited, rows, options()), queries, 1), expected));
    EXPECT_LE(limited.peak_memory(device()), budget);
  }
};

TEST_P(PointsOnALine, ManyRows) { check(100'000, 300); }

TEST_P(PointsOnALine, LargeQuerySet) {
  // 10^11 pairs are quick only on a GPU's best route.
  const bool is_quickest = device().is_cuda() && GetParam().route == Route::automatic;
  const std::int64_t few_rows = device().is_cuda() ? 2000 : 100;
  check(is_quickest ? 100'000 : few_rows, 1'000'000);
}

NEARCODE_ON_EVERY_ROUTE(Cases);
NEARCODE_ON_EVERY_ROUTE(PointsOnALine);

}  // namespace
}  // namespace nearcode::tests
