// What k-means finds.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>

#include "tests/kmeans/fitting.hpp"
#include "tests/support/answer.hpp"

namespace nearcode::tests {
namespace {

using Quality = KMeansTest;
NEARCODE_IN_EVERY_PLACE(Quality);

std::set<std::vector<double>> distinct_rows(const Table& table) {
  std::set<std::vector<double>> rows;
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    std::vector<double> values(table.dimension());
    for (std::int64_t i = 0; i < table.dimension(); ++i) values[i] = table.at(row, i);
    rows.insert(values);
  }
  return rows;
}

/// Whether `centroids` are one step of Lloyd's iteration on from `initial`, to within `tolerance` of the
/// largest difference in each cluster, and the rounding to their type.
testing::AssertionResult are_means(const Table& centroids, const Table& initial, const Vectors& rows,
                                   const Table* weights, double tolerance = 1e-11) {
  const Answer& nearest = oracle(initial, rows, 1);
  const double rounding = centroids.view().type == ElementType::float32 ? 0x1p-24 : 0x1p-52;
  for (std::int64_t code = 0; code < initial.rows(); ++code) {
    for (std::int64_t i = 0; i < rows.dimension; ++i) {
      long double sum = 0;
      long double total = 0;
      double reach = 0;
      for (std::int64_t row = 0; row < rows.rows; ++row) {
        if (nearest.ids[row] != code) continue;
        const long double weight = weights == nullptr ? 1 : weights->at(row, 0);
        sum += weight * value_at(rows, row, i);
        total += weight;
        if (weight > 0) reach = std::max(reach, std::sqrt(nearest.distances[row]));
      }
      const double mean = total > 0 ? static_cast<double>(sum / total) : initial.at(code, i);
      if (!(std::abs(centroids.at(code, i) - mean) <= tolerance * reach + rounding * std::abs(mean))) {
        return testing::AssertionFailure() << "centroid " << code << " has " << centroids.at(code, i)
                                           << " in column " << i << "; the mean is " << mean;
      }
    }
  }
  return testing::AssertionSuccess();
}

const KMeansOptions one_step{.method = KMeansMethod::lloyd, .iterations = 1};

TEST_P(Quality, FindsThePointsAmongDuplicates) {
  const Table rows(504, 2,
                   [](auto row, auto column) { return row >= 500 && (row == 503) == (column == 1) ? 8 : 0; });
  for (const KMeansMethod method : both_methods) {
    for (const std::int64_t k : {3, 5}) {
      const Fitted fitted = fit({rows, k, {.method = method}});
      EXPECT_EQ(distinct_rows(fitted.centroids), distinct_rows(rows));
      EXPECT_EQ(fitted.inertias[0], 0);
      EXPECT_EQ(fitted.used[0], 3);
    }
  }
}

TEST_P(Quality, KeepsEveryRareRowIfThereAreCentroidsEnough) {
  const Table& points = normal(20, 3, 5, ElementType::float64);
  const auto value = [&](auto row, auto column) {
    return points.at(row % 3500 == 0 ? row / 3500 : 0, column);
  };
  const Table rows(70'000, 3, value, ElementType::float64);
  for (const std::int64_t k : {20, 300}) {
    const Fitted fitted = fit({rows, k});
    EXPECT_EQ(distinct_rows(fitted.centroids),
              distinct_rows(Table(20, 3, [&](auto row, auto i) { return points.at(row, i); })));
    EXPECT_EQ(fitted.used[0], 20);
  }
  for (const std::int64_t dimension : {8, 50}) {
    const Table& few = normal(90, dimension, 1);
    const Fitted fitted = fit({few, 256});
    EXPECT_EQ(distinct_rows(fitted.centroids), distinct_rows(few));
    EXPECT_EQ(fitted.labels, oracle(fitted.centroids, few, 1).ids);
  }
}

TEST_P(Quality, AStepOfLloydsGivesTheMeansForEveryTypeAndLayout) {
  const Table weights(150, 1, [](auto row, auto) { return static_cast<double>(row % 4) * 0.37; });
  for (const ElementType type : all_types) {
    const Table& storage = normal(300, 2 * 11 + 3, 3, type);
    const Table& initial = normal(7, 11, 4, type);
    for (const Layout& layout : strided_layouts(storage)) {
      SCOPED_TRACE(to_string(type) + " " + layout.name);
      const Table plain = fit({storage, 7, one_step, &initial, nullptr, layout.view}).centroids;
      EXPECT_TRUE(are_means(plain, initial, layout.view, nullptr));
      const Fitted weighted =
          fit({storage, 7, one_step, &initial, &weights, layout.view, ElementType::float64});
      EXPECT_TRUE(are_means(weighted.centroids, initial, layout.view, &weights));
    }
  }
}

TEST_P(Quality, MeansAreRightAtAnyScaleAndBesideAHugeRow) {
  for (const double scale : {1e-130, 1e-30, 1.0, 1e7}) {
    const Table& plain = normal(400, 5, 6);
    const auto value = [&](auto row, auto i) {
      return scale * (row == 0 ? 1e30 : 1) * (30'000 + plain.at(row, i));
    };
    const Table rows(
        400, 5, [&](auto row, auto i) { return std::min<double>(value(row, i), FLT_MAX); },
        ElementType::float64);
    const Table initial(
        6, 5, [&](auto row, auto i) { return rows.at(row, i) * (row == 0 ? 0.9 : 1); }, ElementType::float64);
    const Table weights(400, 1, [](auto row, auto) { return row % 3 == 1 ? 1e-20 : 1e20; });
    for (const Table* given : {static_cast<const Table*>(nullptr), &weights}) {
      const Fitted fitted = fit({rows, 6, one_step, &initial, given, {}, ElementType::float64});
      EXPECT_TRUE(are_means(fitted.centroids, initial, rows, given)) << scale;
    }
  }
}

TEST_P(Quality, AHugeRowTakesOneCentroidAndSpoilsNoOther) {
  Table rows = blobs(6000, 4, 8, 100);
  rows.set(1234, 2, 1e30);
  for (const KMeansMethod method : both_methods) {
    const Fitted fitted = fit({rows, 12, {.method = method}});
    EXPECT_EQ(std::ranges::count(fitted.labels, fitted.labels[1234]), 1);
    EXPECT_LT(fitted.inertias[0], 1.05 * 6000 * 4);
  }
}

TEST_P(Quality, ValuesAtTheEndsOfTheRangeGiveFiniteCentroids) {
  Random random(1);
  const Table rows(500, 6, [&](auto, auto) { return random.one_in(2) ? FLT_MAX : -FLT_MAX; });
  for (const KMeansMethod method : both_methods) {
    const Fitted fitted = fit({rows, 9, {.method = method}});
    EXPECT_EQ(fitted.used[0], 9);
    EXPECT_LT(fitted.inertias[0], 0.6 * 500 * 6 * FLT_MAX * FLT_MAX);
  }
}

TEST_P(Quality, FindsEveryBlobOfSortedOrPeriodicRows) {
  for (const KMeansMethod method : both_methods) {
    for (const std::int64_t dimension : {3, 40}) {
      for (const bool are_sorted : {false, true}) {
        const Fitted fitted = fit({blobs(3000, dimension, 30, 100, are_sorted), 30, {.method = method}});
        EXPECT_LT(fitted.inertias[0], 1.05 * 3000 * static_cast<double>(dimension))
            << dimension << " " << are_sorted;
      }
    }
  }
}

TEST_P(Quality, RevivesCentroidsThatAllStartInOnePlaceUnlessToldNotTo) {
  const Table rows = blobs(3000, 6, 12, 100);
  const Table initial = filled(12, 6, 5000);
  for (const KMeansMethod method : both_methods) {
    EXPECT_LT(fit({rows, 12, {.method = method}, &initial}).inertias[0], 1.05 * 3000 * 6);
    EXPECT_EQ(fit({rows, 12, {.method = method, .revive = false}, &initial}).used[0], 1);
  }
}

TEST_P(Quality, TheDefaultIsAsGoodAsManyOfLloydsSteps) {
  const Table& rows = normal(12'000, 4, 7);
  const double lloyds =
      fit({rows, 100, {.method = KMeansMethod::lloyd, .iterations = 25, .revive = false}}).inertias[0];
  EXPECT_LT(fit({rows, 100}).inertias[0], 1.003 * lloyds);
}

TEST_P(Quality, LabelsAndInertiaAreThoseOfAnExactSearch) {
  const Table weights(
      700, 1, [](auto row, auto) { return row % 5; }, ElementType::uint8);
  for (const std::int64_t dimension : {1, 7, 130}) {
    for (const bool is_spherical : {false, true}) {
      const Table& rows = normal(700, dimension, 8);
      const Fitted fitted = fit({rows, 70, {.iterations = 3, .spherical = is_spherical}, nullptr, &weights});
      const Answer& nearest =
          oracle(fitted.centroids, rows, 1, is_spherical ? Metric::cosine : Metric::sqeuclidean);
      EXPECT_EQ(fitted.labels, nearest.ids);
      double inertia = 0;
      std::set<std::int64_t> used;
      for (std::int64_t row = 0; row < 700; ++row) {
        inertia += weights.at(row, 0) * nearest.distances[row];
        if (weights.at(row, 0) > 0) used.insert(nearest.ids[row]);
      }
      EXPECT_NEAR(fitted.inertias[0], inertia, 1e-13 * inertia);
      EXPECT_EQ(fitted.used[0], std::ssize(used));
    }
  }
}

TEST_P(Quality, RowsOfNoWeightAttractNoCentroid) {
  const Table near = blobs(2000, 3, 5, 100);
  const Table rows(2000, 3, [&](auto row, auto i) { return near.at(row, i) * (row % 2 == 0 ? 1e25 : 1); });
  const Table weights(2000, 1, [](auto row, auto) { return row % 2 == 0 ? -0.0 : 2; });
  for (const KMeansMethod method : both_methods)
    EXPECT_LT(fit({rows, 5, {.method = method}, nullptr, &weights}).inertias[0], 1.05 * 2000 * 3);
}

TEST_P(Quality, SphericalCentroidsAreTheMeanDirectionsWhateverTheLengths) {
  const Table plain = blobs(1200, 16, 6, 50);
  const Table rows(1200, 16, [&](auto row, auto i) {
    return row == 7 ? 0 : std::ldexp(plain.at(row, i), static_cast<int>(row % 121) - 60);
  });
  for (const KMeansMethod method : both_methods) {
    const Fitted fitted = fit({rows, 6, {.method = method, .spherical = true}});
    for (std::int64_t blob = 0; blob < 6; ++blob) {
      std::vector<double> sum(16);
      for (std::int64_t row = blob; row < 1200; row += 6) {
        if (row == 7) continue;
        double squares = 0;
        for (std::int64_t i = 0; i < 16; ++i) squares += plain.at(row, i) * plain.at(row, i);
        for (std::int64_t i = 0; i < 16; ++i) sum[i] += plain.at(row, i) / std::sqrt(squares);
      }
      double squares = 0;
      for (const double value : sum) squares += value * value;
      for (std::int64_t i = 0; i < 16; ++i)
        EXPECT_NEAR(fitted.centroids.at(fitted.labels[blob], i), sum[i] / std::sqrt(squares), 1e-6);
    }
  }
}

}  // namespace
}  // namespace nearcode::tests
