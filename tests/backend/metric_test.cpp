// The two metrics that are no product: manhattan, and hamming on packed bits.
#include <cmath>

#include "tests/backend/fixture.hpp"

namespace nearcode::tests {
namespace {

constexpr ElementType bytes = ElementType::uint8;

class OtherMetrics : public RouteTest {
 protected:
  void SetUp() override {
    RouteTest::SetUp();
    const Precision precision = GetParam().precision;
    if (precision == Precision::float16 && GetParam().route != Route::cublas)
      GTEST_SKIP() << "the same route is tested in int8";
  }

  static testing::AssertionResult screen_sufficed(const Answer& answer) {
    const std::vector<PassReport>& passes = answer.report.passes;
    const bool is_screened = !screens() || passes.back().precision != Precision::float64;
    if (is_screened && (passes.size() == 1 || 10 * passes[1].queries <= answer.queries))
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << describe(answer.report);
  }
};

TEST_P(OtherMetrics, SmallCasesByHand) {
  const Answer sums = find(table_of({{3, -4}, {0, 6}, {-1, 1}}), filled(1, 2, 0), 4, Metric::manhattan);
  EXPECT_EQ(sums.ids, (Ids{2, 1, 0, -1}));
  EXPECT_EQ(sums.distances, (Distances{2, 6, 7, HUGE_VAL}));
  const Answer bits = find(table_of({{255, 255}, {128, 1}, {7, 1}, {0, 3}}, bytes), table_of({{0, 1}}, bytes),
                           4, Metric::hamming);
  EXPECT_EQ(bits.ids, (Ids{1, 3, 2, 0}));
  EXPECT_EQ(bits.distances, (Distances{1, 1, 3, 15}));
}

TEST_P(OtherMetrics, HammingInEveryWidth) {
  for (const std::int64_t dimension : {1, 3, 8, 33, 64, 125, 129, 256, 300, 1030}) {
    const Table& rows = normal(dimension > 200 ? 1500 : 5000, dimension, 1, bytes);
    for (const std::int64_t k : {1, 20})
      EXPECT_TRUE(is_exact(rows, normal(19, dimension, 2, bytes), k, Metric::hamming));
  }
}

TEST_P(OtherMetrics, HammingCountsEveryBitOfTheWidestRows) {
  const Table rows(
      130, max_dimension, [](std::int64_t row, std::int64_t column) { return column < row ? 254 : 255; },
      bytes);
  const Table queries(
      2, max_dimension, [](std::int64_t row, std::int64_t) { return 255.0 * static_cast<double>(row); },
      bytes);
  const Answer answer = find(rows, queries, 2, Metric::hamming);
  EXPECT_EQ(answer.ids, (Ids{129, 128, 0, 1}));
  EXPECT_EQ(answer.distances, (Distances{8 * max_dimension - 129, 8 * max_dimension - 128, 0, 1}));
}

TEST_P(OtherMetrics, HammingRefusesOtherTypes) {
  const Table& packed = normal(5, 4, 1, bytes);
  EXPECT_TRUE(throws<InvalidInput>([&] { find(normal(5, 4, 1), packed, 1, Metric::hamming); },
                                   {"base", "float32", "uint8"}));
  EXPECT_TRUE(
      throws<InvalidInput>([&] { find(packed, normal(5, 4, 1, ElementType::int8), 1, Metric::hamming); },
                           {"queries is int8", "uint8"}));
}

TEST_P(OtherMetrics, ManhattanInEveryTypeAndOddDimensions) {
  for (const ElementType type : all_types) {
    for (const std::int64_t dimension : {1, 5, 132}) {
      const Table& rows = normal(2000, dimension, 1, type);
      EXPECT_TRUE(is_exact(rows, normal(19, dimension, 2, type), 1, Metric::manhattan));
      EXPECT_TRUE(is_exact(rows, normal(19, dimension, 2, ElementType::float64), 20, Metric::manhattan));
    }
  }
}

TEST_P(OtherMetrics, ManhattanWhereFloat32CannotTell) {
  const Table& noise = normal(3000, 24, 3, ElementType::float64);
  // Far from the origin, tiny, and so large that sums overflow.
  for (const auto& [centre, spread] : {std::pair(1e6, 0.05), {1e6, 1e-6}, {0.0, 1e-44}, {0.0, 5e37}}) {
    const Table rows(
        3000, 24,
        [&, centre = centre, spread = spread](std::int64_t row, std::int64_t column) {
          return centre + spread * noise.at(row, column);
        },
        ElementType::float64);
    for (const std::int64_t k : {1, 10})
      EXPECT_TRUE(is_exact(rows.view().slice(20, 2980), rows.view().slice(0, 20), k, Metric::manhattan))
          << spread;
  }
}

TEST_P(OtherMetrics, AScreenSettlesOrdinaryQueries) {
  for (const Metric metric : {Metric::manhattan, Metric::hamming}) {
    const Table& rows = normal(40'000, 32, 5, type_for(metric));
    const Table& queries = normal(70, 32, 6, type_for(metric));
    for (const std::int64_t k : {1, 10, 100}) {
      const Answer answer = find(rows, queries, k, metric);
      EXPECT_TRUE(same(answer, oracle(rows, queries, 100, metric).first(70, k)));
      EXPECT_TRUE(screen_sufficed(answer)) << to_string(metric) << ", k = " << k;
    }
  }
}

// On a GPU the rows and their codes then live in host memory.
TEST_P(OtherMetrics, UnderASmallBudget) {
  const Context tight({.device = device(), .memory_budget = device().is_cuda() ? 10U << 20U : 200U << 10U});
  const Table& rows = normal(30'000, 260, 7, bytes);
  const Table& queries = normal(9, 260, 8, bytes);
  for (const Metric metric : {Metric::manhattan, Metric::hamming}) {
    const Index index(tight, rows, options(metric));
    EXPECT_TRUE(same(search(tight, index, queries, 10), oracle(rows, queries, 10, metric)))
        << to_string(metric);
  }
}

NEARCODE_ON_EVERY_ROUTE(OtherMetrics);

}  // namespace
}  // namespace nearcode::tests
