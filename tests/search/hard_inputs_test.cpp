// Inputs that a screen cannot separate or a sample misjudges. They overflow the lists of candidates.
#include <cmath>

#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

// Enough for a GPU to choose int8, and several times the longest list of candidates.
constexpr std::int64_t row_count = 33'000;
constexpr std::int64_t dimension = 36;

class HardInputs : public RouteTest {
 public:
  static const Table& noise() {
    static const Table& table = normal(row_count, dimension, 1);
    return table;
  }

  static void expect_exact(const Vectors& rows, const Vectors& queries) {
    for (const Metric metric : metrics()) {
      if (metric == Metric::euclidean) continue;  // the same passes as sqeuclidean
      const Index index(context(), rows, options(metric));
      const Answer& expected = oracle(rows, queries, 100, metric);
      for (const std::int64_t k : {1, 10, 100}) {
        ASSERT_TRUE(same(search(context(), index, queries, k), expected.first(queries.rows, k)))
            << to_string(metric);
      }
    }
  }
};

TEST_P(HardInputs, LargeCountOfIdenticalRows) {
  const Table rows(1'000'000, 4, [](auto, auto column) { return 0.3 + column; });
  const Table queries = table_of({{0.3, 1.3, 2.3, 3.3}, {1, 2, 3, 5}});
  for (const Metric metric : metrics()) {
    const Index index(context(), rows, options(metric));
    EXPECT_EQ(search(context(), index, queries, 1).ids, (Ids{0, 0})) << to_string(metric);
    EXPECT_EQ(search(context(), index, queries, 3).ids, (Ids{0, 1, 2, 0, 1, 2})) << to_string(metric);
  }
}

TEST_P(HardInputs, EveryQueryEqualsARowWith50000Copies) {
  const Table rows(60'000, 12,
                   [](auto row, auto column) { return noise().at(row % 6 == 0 ? row / 6 + 1 : 0, column); });
  const Table queries(9, 12, [](auto, auto column) { return noise().at(0, column); });
  expect_exact(rows, queries);
  const Answer found = find(rows, queries, 7);
  EXPECT_EQ(found.first(1, 7).ids, (Ids{1, 2, 3, 4, 5, 7, 8}));
  EXPECT_EQ(found.report.passes.size() > 1, screens()) << describe(found.report);
}

TEST_P(HardInputs, OnlySomeQueriesNeedLaterPasses) {
  // A third of the rows are copies of row 0, and so is every seventh query.
  const Table rows(row_count, dimension,
                   [](auto row, auto column) { return noise().at(row % 3 == 0 ? 0 : row, column); });
  const Table& others = normal(140, dimension, 2);
  const Table queries(140, dimension, [&](auto query, auto column) {
    return query % 7 == 3 ? rows.at(0, column) : others.at(query, column);
  });
  const Index index(context(), rows, options());
  for (const std::int64_t k : {1, 10}) {
    const Answer found = search(context(), index, queries, k);
    EXPECT_TRUE(same(found, oracle(rows, queries, k)));
    if (screens() && k == 10) {
      ASSERT_GT(found.report.passes.size(), 1) << describe(found.report);
      EXPECT_GE(found.report.passes.back().queries, 20) << describe(found.report);
      EXPECT_LT(found.report.passes.back().queries, 40) << describe(found.report);
    }
  }
}

TEST_P(HardInputs, ASampleMissesTheCluster) {
  // Each run of 110 rows is a cluster, so a strided sample holds either none of a query's or most of it.
  const Table& centres = normal(row_count / 110, dimension, 3);
  const Table rows(row_count, dimension, [&](auto row, auto column) {
    return centres.at(row / 110, column) + 0.05 * noise().at(row, column);
  });
  expect_exact(rows, centres.view().slice(0, 24));
}

TEST_P(HardInputs, EachRowIsNearerThanTheLast) {
  // A running best improves at every row.
  const Table rows(12'000, dimension, [](auto row, auto column) {
    return column == 0 ? 0.01 * row : 1 + 0.001 * noise().at(row, column);
  });
  const Table queries(9, dimension, [](auto query, auto column) { return column == 0 ? 500 + query : 1; });
  expect_exact(rows, queries);
}

TEST_P(HardInputs, QueriesDwarfTheRows) {
  const Table& directions = normal(12, dimension, 2);
  const Table queries(12, dimension, [&](auto query, auto column) {
    return directions.at(query, column) * std::array{1e6, 1e13, 1e15, 1e17, 1e30, 1.0}.at(query % 6);
  });
  expect_exact(noise(), queries);
}

TEST_P(HardInputs, RowsDwarfTheQueries) {
  const Table& directions = normal(9, dimension, 2);
  const Table queries(9, dimension, [&](auto query, auto column) {
    return directions.at(query, column) * std::array{1e-6, 1e-30, 0.0}.at(query % 3);
  });
  expect_exact(noise(), queries);
}

TEST_P(HardInputs, OneLongRowDoesNotSpoilTheRest) {
  const Table& queries = normal(40, dimension, 2);
  // Row 0 is in every sample.
  for (const std::int64_t outlier : {0, 12'345}) {
    const Table rows(row_count, dimension, [&](auto row, auto column) {
      return noise().at(row, column) * (row == outlier ? 1e6 : 1);
    });
    expect_exact(rows, queries.view().slice(0, 8));
    EXPECT_TRUE(first_pass_sufficed(find(rows, queries, 10))) << "row " << outlier;
  }
}

TEST_P(HardInputs, RowsTooLongForTheScreenAreStillFound) {
  const Table rows(row_count, dimension, [&](auto row, auto column) {
    return noise().at(row, column) * (row % 5000 == 77 ? 1e30 : 1);
  });
  expect_exact(rows, rows.view().slice(5073, 8));
}

TEST_P(HardInputs, TightClustersFarApart) {
  const Table& centres = normal(3, dimension, 3);
  for (const double apart : {100.0, 1e5}) {
    const Table points(row_count, dimension, [&](auto row, auto column) {
      return apart * centres.at(row % 3, column) + noise().at(row, column);
    });
    expect_exact(points.view().slice(9, row_count - 9), points.view().slice(0, 9));
  }
}

TEST_P(HardInputs, LengthsFrom1eMinus30To1e30) {
  const Table points(row_count, dimension, [&](auto row, auto column) {
    return std::ldexp(noise().at(row, column), static_cast<int>(row * 37 % 200) - 100);
  });
  expect_exact(points.view().slice(12, row_count - 12), points.view().slice(0, 12));
}

TEST_P(HardInputs, RowsDifferInTheLastBitsOfFloat64) {
  const Table points(
      12'000, 12, [&](auto row, auto column) { return 1 + column + 1e-14 * noise().at(row, column); },
      ElementType::float64);
  expect_exact(points.view().slice(9, points.rows() - 9), points.view().slice(0, 9));
}

TEST_P(HardInputs, AFewRowsAreNotBytes) {
  // The index takes these for bytes, which int8 holds exactly, unless its sample has one of the others.
  const Table& bytes = normal(row_count, dimension, 4, ElementType::uint8);
  const Table rows(row_count, dimension, [&](auto row, auto column) {
    return bytes.at(row, column) * (row % 4001 == 7 ? 3.7 : 1) + (row % 4001 == 8 ? 0.49 : 0);
  });
  expect_exact(rows, rows.view().slice(4005, 8));
}

NEARCODE_ON_EVERY_ROUTE(HardInputs);

}  // namespace
}  // namespace nearcode::tests
