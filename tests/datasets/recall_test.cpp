#include "datasets/recall.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "datasets/generate.hpp"
#include "datasets/oracle.hpp"
#include "tests/support/errors.hpp"

namespace nearcode::tests {
namespace {

using datasets::Judge;
using datasets::NeighborLists;
using Ids = std::vector<std::int64_t>;

NeighborLists one_list(const Ids& ids, std::vector<double> distances = {}) {
  return {"lists", {0, std::ssize(ids)}, ids, std::move(distances)};
}

/// Points on a line, and one query at 0. Rows 1 and 2 tie, and row 3 is within 0.001 of them.
class OnALine : public testing::Test {
 protected:
  [[nodiscard]] Judge judge(const NeighborLists& truth, std::int64_t k) const {
    return {{rows.data(), ElementType::float32, std::ssize(rows), 1},
            {&query, ElementType::float32, 1, 1},
            Metric::euclidean,
            truth,
            k};
  }

  void expect_refusal(const Ids& truth, std::int64_t k,
                      std::initializer_list<std::string_view> phrases) const {
    EXPECT_TRUE(throws<InvalidInput>(
        [&] {
          judge(one_list(truth), k).refuse_omissions(one_list({0, 1, 2}));
        },
        phrases));
  }

  std::vector<float> rows = {1, 2, -2, 2.0005F, 5, 9};
  float query = 0;
};

TEST_F(OnALine, AHitIsARowNoFartherThanTheKthAndCountsOnce) {
  const NeighborLists truth = one_list({0, 1, 2, 3});
  const auto recall = [&](const Ids& found) { return judge(truth, 2).recall(one_list(found)); };
  EXPECT_EQ(recall({0, 1}).strict, 1);
  EXPECT_EQ(recall({2, 0}).strict, 1);
  EXPECT_EQ(recall({0, 0}).strict, 0.5);
  EXPECT_EQ(recall({0, -1}).strict, 0.5);
  EXPECT_EQ(recall({4, 5, 0, 1}).strict, 0);
  EXPECT_EQ(recall({0, 3}).strict, 0.5);
  EXPECT_EQ(recall({0, 3}).lenient, 1);
  EXPECT_EQ(recall({0, 4}).lenient, 0.5);
  EXPECT_TRUE(throws<InvalidInput>([&] { std::ignore = recall({0, 6}); }, {"id 6", "6 rows"}));
}

TEST_F(OnALine, ABadTruthIsRefused) {
  expect_refusal({0, 4, 1}, 1, {"lists: for query 0", "row 4 (euclidean 5) before row 1 (euclidean 2)"});
  expect_refusal({0, 1, 3}, 3, {"omits row 2"});
  expect_refusal({1, 2}, 1, {"omits row 0"});
  expect_refusal({0, 1, 1}, 2, {"id 1 twice"});
  expect_refusal({0, 1, 6}, 2, {"id 6", "another base"});
  expect_refusal({0, -2}, 1, {"id -2"});
  expect_refusal({0, -1}, 2, {"1 neighbours", "k is 2"});
  rows[1] = NAN;
  expect_refusal({0, 1}, 1, {"row 1", "NaN"});
}

TEST_F(OnALine, PaddingIsRightOnlyWhenTheRowsRunOut) {
  const NeighborLists truth = one_list({0, 2, 1, 3, 4, 5, -1, -1});
  EXPECT_EQ(judge(truth, 8).recall(truth).strict, 1);
}

TEST_F(OnALine, ARangeIsInAnyOrderAndAsksForNoMoreThanItHas) {
  NeighborLists truth = one_list({2, 0, 1});
  truth.is_range = true;
  EXPECT_EQ(judge(truth, 1).recall(one_list({1})).strict, 0);
  EXPECT_EQ(judge(truth, 5).recall(one_list({0, 1, 2, 3, 4})).strict, 1);
  EXPECT_EQ(judge(truth, 5).recall(one_list({0, 1, 3, 4, 5})).strict, 2.0 / 3);
  truth.ids = {3, 0, 1};
  EXPECT_TRUE(throws<InvalidInput>(
      [&] {
        judge(truth, 5).refuse_omissions(one_list({0, 1, 2}));
      },
      {"omits"}));
}

TEST_F(OnALine, StoredDistancesMayBeSquaredOrNot) {
  const auto fault = [&](const std::vector<double>& distances) {
    return judge(one_list({0, 1, 4}, distances), 1).stored_distance_fault();
  };
  EXPECT_EQ(fault({1, 2, 5}), "");
  EXPECT_EQ(fault({1, 4, 25}), "");
  EXPECT_TRUE(mentions(fault({1, 4, 26}), {"1 of its distances", "stores 26 for row 4"}));
  EXPECT_TRUE(mentions(fault({1, NAN, 5}), {"stores nan for row 1"}));
}

/// Truth as it is published, from float32 sums of products, on data far enough from 0 that they misorder it.
TEST(Judge, AcceptsFloat32TruthAndGivesExactSearchFullMarks) {
  constexpr std::int64_t count = 400;
  constexpr std::int64_t asked = 20;
  constexpr std::int64_t dimension = 96;
  constexpr std::int64_t k = 50;
  std::vector<float> values = datasets::gauss(count + asked, dimension, 1);
  for (float& value : values) value += 200;
  const Vectors all(values.data(), ElementType::float32, count + asked, dimension);
  const auto dot = [&](std::int64_t left, std::int64_t right) {
    return std::inner_product(&values[left * dimension], &values[left * dimension] + dimension,
                              &values[right * dimension], 0.0F);
  };
  for (const Metric metric : {Metric::sqeuclidean, Metric::cosine, Metric::inner_product}) {
    Ids ids;
    std::vector<double> stored;
    for (std::int64_t query = count; query < count + asked; ++query) {
      std::vector<std::pair<float, std::int64_t>> keys;
      for (std::int64_t row = 0; row < count; ++row) {
        const float product = dot(query, row);
        const float squared = dot(query, query) + dot(row, row) - 2 * product;
        const float cosine = 2 - 2 * product / std::sqrt(dot(query, query) * dot(row, row));
        keys.emplace_back(metric == Metric::sqeuclidean ? squared
                          : metric == Metric::cosine    ? cosine
                                                        : -product,
                          row);
      }
      std::ranges::sort(keys);
      for (const auto& [key, row] : std::span(keys).first(k)) stored.push_back(key), ids.push_back(row);
    }
    NeighborLists truth = datasets::lists_of(ids, k);
    truth.distances = stored;
    datasets::oracle_search(all.slice(0, count), all.slice(count, asked), metric,
                            {stored.data(), ids.data(), asked, k});
    ASSERT_NE(ids, truth.ids) << to_string(metric);

    const Judge judge(all.slice(0, count), all.slice(count, asked), metric, truth, k);
    judge.refuse_omissions(datasets::lists_of(ids, k));
    EXPECT_EQ(judge.recall(datasets::lists_of(ids, k)).strict, 1) << to_string(metric);
    EXPECT_EQ(judge.stored_distance_fault(), "");
  }
}

}  // namespace
}  // namespace nearcode::tests
