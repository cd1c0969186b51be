// Options, progress, cancellation and bad input.
#include <algorithm>
#include <cmath>

#include "tests/kmeans/fitting.hpp"

namespace nearcode::tests {
namespace {

using Usage = KMeansTest;
NEARCODE_IN_EVERY_PLACE(Usage);

TEST_P(Usage, NoIterationsLeaveTheGivenCentroids) {
  const Table& initial = normal(5, 3, 1);
  EXPECT_TRUE(fit({normal(100, 3, 2), 5, {.iterations = 0}, &initial}).centroids == initial);
}

TEST_P(Usage, TheOutputMayHoldTheFirstCentroidsAndNeedsNoLabels) {
  const Table& rows = normal(300, 3, 2);
  const Table& initial = normal(5, 3, 1);
  const Copy centroids(initial);
  const KMeansOptions options{.initial = centroids.view(initial.view()), .measure = false};
  const Clusters clusters(static_cast<float*>(centroids.data()), 5, nullptr, GetParam().memory);
  EXPECT_TRUE(kmeans(context(), rows.view(), clusters, options).empty());
  Table found = initial;
  centroids.copy_to(const_cast<void*>(found.view().data));
  EXPECT_TRUE(found == fit({rows, 5, {}, &initial}).centroids);
}

TEST_P(Usage, ProgressRisesToOne) {
  for (const KMeansMethod method : both_methods) {
    std::vector<double> shares;
    fit({normal(2000, 3, 1), 10, {.method = method, .progress = [&](double share) {
                                    shares.push_back(share);
                                  }}});
    EXPECT_GT(shares.size(), 10);
    EXPECT_EQ(std::ranges::adjacent_find(shares, std::greater_equal()), shares.end());
    EXPECT_EQ(shares.back(), 1);
  }
}

TEST_P(Usage, LloydsIterationStopsWhenNothingChanges) {
  int steps = 0;
  const auto count = [&](double /*share*/) { ++steps; };
  fit({blobs(500, 2, 4, 100),
       4,
       {.method = KMeansMethod::lloyd, .iterations = INT64_MAX, .progress = count}});
  EXPECT_LT(steps, 30);
}

TEST_P(Usage, StopsWhenCancelled) {
  double reached = 0;
  const Context stopping = context().with_cancellation([&] { return reached > 0.2; });
  const Problem problem{normal(2000, 3, 1), 10, {.progress = [&](double share) { reached = share; }}};
  EXPECT_TRUE(throws<Cancelled>([&] { fit(problem, stopping); }));
  EXPECT_LT(reached, 0.3);
}

TEST_P(Usage, NamesTheFirstBadRow) {
  for (const double bad : {double{NAN}, -HUGE_VAL, 1e39}) {
    Table rows = normal(900, 11, 1, ElementType::float64);
    rows.set(700, 10, bad);
    rows.set(801, 0, bad);
    EXPECT_TRUE(throws<InvalidInput>([&] { fit({rows, 3}); }, {"row 700 of the rows holds NaN"}));
    EXPECT_TRUE(throws<InvalidInput>(
        [&] {
          fit({rows, 3, {}, nullptr, nullptr, in_sets(rows, 3)});
        },
        {"row 100 of the rows of problem 2"}));
    EXPECT_TRUE(throws<InvalidInput>(
        [&] {
          fit({normal(50, 11, 1), 900, {}, &rows});
        },
        {"row 700 of the initial centroids"}));
  }
}

TEST_P(Usage, RefusesBadWeightsAndRowsWithNoDirection) {
  const Table& rows = normal(40, 2, 1);
  const auto with_weights = [&](const Table& weights) { fit({rows, 3, {}, nullptr, &weights}); };
  const Table negative(
      40, 1, [](auto row, auto) { return row == 17 ? -1 : 1; }, ElementType::int8);
  EXPECT_TRUE(throws<InvalidInput>([&] { with_weights(negative); }, {"row 17 of the weights", "negative"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { with_weights(filled(40, 1, 0)); }, {"every row has weight 0"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { with_weights(filled(39, 1, 1)); }, {"39 x 1", "40 x 1"}));
  EXPECT_TRUE(throws<InvalidInput>(
      [&] {
        fit({filled(9, 2, 0), 3, {.spherical = true}});
      },
      {"every row is zero"}));
}

TEST_P(Usage, RefusesBadShapes) {
  const Table& rows = normal(40, 2, 1);
  std::vector<float> centroids(6);
  EXPECT_TRUE(throws<InvalidInput>(
      [&] {
        kmeans(context(), rows.view(), {centroids.data(), 0});
      },
      {"k is 0"}));
  EXPECT_TRUE(throws<InvalidInput>(
      [&] {
        kmeans(context(), rows.view().slice(0, 0), {centroids.data(), 3});
      },
      {"0 rows"}));
  EXPECT_TRUE(throws<InvalidInput>(
      [&] {
        kmeans(context(), rows.view(), {static_cast<float*>(nullptr), 3});
      },
      {"the centroids", "null"}));
  EXPECT_TRUE(throws<InvalidInput>(
      [&] {
        fit({rows, 3, {}, &normal(3, 5, 1)});
      },
      {"1 x 3 x 5", "1 x 3 x 2"}));
  EXPECT_TRUE(kmeans(context(), {rows, 0, 0}, {centroids.data(), 3}).empty());
}

TEST_P(Usage, RefusesTooManyRowsOrCentroids) {
  Vectors rows = normal(1, 2, 1);
  float centroid = 0;
  const auto refuses = [&](const VectorSets& sets, std::int64_t k, std::string_view phrase) {
    return throws<InvalidInput>([&] { kmeans(context(), sets, {&centroid, k}); }, {phrase});
  };
  EXPECT_TRUE(refuses({rows, 2, 0}, max_rows / 2 + 1, "expected 1 to 1000000000"));
  rows.rows = max_rows + 1;
  rows.row_stride = 0;
  EXPECT_TRUE(refuses(rows, 1, "2000000001 rows"));
}

TEST_P(Usage, SaysHowMuchMemoryItNeeds) {
  EXPECT_TRUE(throws<OutOfMemory>([&] { fit({normal(400, 100, 1), 200}, with_budget(1000)); }, {"budget"}));
}

}  // namespace
}  // namespace nearcode::tests
