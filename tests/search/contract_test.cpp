// Exact and repeatable answers for every metric, element type and layout.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

class Contract : public RouteTest {};

TEST_P(Contract, EveryMetricEqualsTheOracle) {
  const Table& rows = normal(5000, 40, 1);
  const Table& queries = normal(70, 40, 2);
  for (const Metric metric : metrics()) {
    for (const std::int64_t k : {1, 10}) EXPECT_TRUE(is_exact(rows, queries, k, metric));
  }
}

TEST_P(Contract, ElementTypesMixFreely) {
  for (const ElementType row_type : all_types) {
    const Table& rows = normal(700, 37, 1, row_type);
    for (const Metric metric : metrics()) {
      const Index index(context(), rows, options(metric));
      for (const ElementType query_type : all_types) {
        const Table& queries = normal(9, 37, 2, query_type);
        for (const std::int64_t k : {1, 5}) {
          ASSERT_TRUE(same(search(context(), index, queries, k), oracle(rows, queries, k, metric)))
              << to_string(row_type) << " rows, " << to_string(query_type) << " queries, "
              << to_string(metric);
        }
      }
    }
  }
}

TEST_P(Contract, TheExtremesOfEachTypeAreAccepted) {
  for (const ElementType type : all_types) {
    Random random(3);
    const auto extreme = [&](auto, auto) {
      return random.pick<double>({-FLT_MAX, FLT_MAX, 0.0, -0.0, 1, 0x1p-24, 0x1p-133, 0x1p-149, 0x1p-1074});
    };
    const Table rows(600, 9, extreme, type);
    const Table queries(20, 9, extreme, type);
    for (const Metric metric : metrics()) {
      for (const std::int64_t k : {1, 5}) ASSERT_TRUE(is_exact(rows, queries, k, metric));
    }
  }
}

TEST_P(Contract, AnyStridesGiveThePlainAnswerAndTheInputIsUntouched) {
  for (const ElementType type :
       {ElementType::float32, ElementType::float64, ElementType::float16, ElementType::uint8}) {
    Table row_storage = normal(2 * 600, 2 * 24 + 3, 1, type);
    Table query_storage = normal(2 * 11, 2 * 24 + 3, 2, type);
    const std::vector<Layout> rows = strided_layouts(row_storage);
    const std::vector<Layout> queries = strided_layouts(query_storage);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      for (const bool borrow : {false, true}) {
        IndexOptions chosen = options();
        chosen.borrow = borrow;
        ASSERT_TRUE(same(search(context(), Index(context(), rows[i].view, chosen), queries[i].view, 5),
                         oracle(rows[i].view, queries[i].view, 5)))
            << rows[i].name << ", " << to_string(type) << (borrow ? ", borrowed" : ", copied");
      }
    }
    EXPECT_TRUE(row_storage == normal(2 * 600, 2 * 24 + 3, 1, type));
    EXPECT_TRUE(query_storage == normal(2 * 11, 2 * 24 + 3, 2, type));
  }
}

TEST_P(Contract, Float32DistancesAreTheFloat64OnesRounded) {
  const Table& rows = normal(900, 20, 1);
  const Table& queries = normal(33, 20, 2);
  for (const Metric metric : metrics()) {
    const Index index(context(), rows, options(metric));
    for (const std::int64_t k : {1, 7, 901}) {
      ASSERT_TRUE(same(search(context(), index, queries, k, ElementType::float32),
                       oracle(rows, queries, k, metric).in_float32()))
          << to_string(metric);
    }
  }
}

TEST_P(Contract, ADistanceBeyondFloat32KeepsItsId) {
  const Index index(context(), table_of({{3e30}, {2e30}}), options());
  const Answer found = search(context(), index, filled(1, 1, 0), 3, ElementType::float32);
  EXPECT_EQ(found.ids, (Ids{1, 0, -1}));
  EXPECT_EQ(found.distances, Distances(3, HUGE_VAL));
}

TEST_P(Contract, NothingIsWrittenBesideTheResults) {
  const Table& rows = normal(500, 20, 1);
  const Table& queries = normal(67, 20, 2);
  for (const std::int64_t k : {1, 3}) {
    Answer found(69, k);
    Answer expected = found;
    const Answer& inner = oracle(rows, queries, k);
    std::ranges::copy(inner.ids, expected.ids.begin() + k);
    std::ranges::copy(inner.distances, expected.distances.begin() + k);
    Index(context(), rows, options()).search(context(), queries, found.results().slice(1, 67));
    EXPECT_TRUE(same(found, expected));
  }
}

TEST_P(Contract, AnyBatchSizeGivesTheSameBits) {
  const Table& rows = normal(5000, 40, 1);
  const Table& queries = normal(400, 40, 3);
  const Index index(context(), rows, options());
  for (const std::int64_t k : {1, 10}) {
    Answer found(400, k);
    std::int64_t first = 0;
    for (const std::int64_t count : {1, 2, 7, 8, 9, 16, 33, 64, 260}) {
      index.search(context(), queries.view().slice(first, count), found.results().slice(first, count));
      first += count;
    }
    EXPECT_TRUE(same(found, oracle(rows, queries, k)));
    EXPECT_TRUE(same(search(context(), index, queries, k), found));
  }
}

TEST_P(Contract, TheTop10IsTheStartOfTheTop500) {
  const Table& rows = normal(9000, 33, 1);
  const Table& queries = normal(20, 33, 2);
  for (const Metric metric : metrics()) {
    const Index index(context(), rows, options(metric));
    const Answer many = search(context(), index, queries, 500);
    EXPECT_TRUE(same(many, oracle(rows, queries, 500, metric))) << to_string(metric);
    EXPECT_TRUE(same(search(context(), index, queries, 10), many.first(20, 10))) << to_string(metric);
  }
}

TEST_P(Contract, TheWidestVectorsAreExact) {
  // Signs alone make every code the largest, and so the sums of their products too.
  const std::int64_t dimension = GetParam().precision == Precision::int8 ? 32'768 : max_dimension;
  Random random(4);
  const Table rows(
      24, dimension, [&](auto, auto) { return random.one_in(2) ? 127 : -128; }, ElementType::int8);
  for (const Metric metric : metrics()) {
    for (const std::int64_t k : {1, 3}) ASSERT_TRUE(is_exact(rows, rows.view().slice(5, 2), k, metric));
  }
}

TEST_P(Contract, AnIndexKeepsItsOwnCopyOfTheRows) {
  Table rows = normal(900, 20, 1);
  const Table& queries = normal(33, 20, 2);
  const Answer& expected = oracle(rows, queries, 7);
  const Index index(context(), rows, options());
  for (std::int64_t row = 0; row < rows.rows(); ++row) rows.set(row, 0, NAN);
  EXPECT_TRUE(same(search(context(), index, queries, 7), expected));
}

TEST_P(Contract, AnIndexDescribesItselfAndSurvivesAMove) {
  const Table& rows = normal(900, 20, 1);
  Index first(context(), rows, options(Metric::cosine));
  const Index index = std::move(first);
  EXPECT_EQ(index.size(), 900);
  EXPECT_EQ(index.dimension(), 20);
  EXPECT_EQ(index.metric(), Metric::cosine);
  EXPECT_EQ(index.device(), device());
  const Table& queries = normal(33, 20, 2);
  EXPECT_TRUE(same(search(context(), index, queries, 7), oracle(rows, queries, 7, Metric::cosine)));
}

TEST_P(Contract, ASearchWithoutAnIndexIsExact) {
  const Table& rows = normal(900, 20, 1);
  const Table& queries = normal(33, 20, 2);
  for (const Metric metric : all_metrics) {
    Answer found(33, 7);
    found.report = nearcode::search(context(), rows, queries, found.results(), metric);
    EXPECT_TRUE(same(found, oracle(rows, queries, 7, metric))) << to_string(metric);
  }
}

TEST_P(Contract, ExplainNamesThePassThatRunsFirst) {
  const PassReport first = find(normal(5000, 40, 1), normal(70, 40, 2), 10).report.passes.at(0);
  const std::string text =
      explain(context(), {.rows = 5000, .dimension = 40, .queries = 70, .k = 10}, options());
  EXPECT_TRUE(mentions(text, {"device: " + to_string(device()),
                              "pass 1: " + to_string(first.route) + " " + to_string(first.precision)}));
  EXPECT_TRUE(throws<InvalidInput>(
      [] {
        explain(context(), {5000, 40, 70, 10}, {.lists = 16});
      },
      {"lists", "exact search"}));
}

NEARCODE_ON_EVERY_ROUTE(Contract);

}  // namespace
}  // namespace nearcode::tests
