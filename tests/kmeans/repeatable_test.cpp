// A seed gives the same bits wherever and however the work is done.
#include <algorithm>
#include <cmath>
#include <map>

#include "index/kmeans/feed.hpp"
#include "tests/kmeans/fitting.hpp"

namespace nearcode::tests {
namespace {

class Repeatable : public KMeansTest {
 protected:
  /// Compares this place, with each budget, with the CPU on the instruction set that asks first.
  static void expect_the_same(const std::string& name, const Problem& problem,
                              std::initializer_list<std::size_t> budgets, int threads = 1) {
    static std::map<std::string, Fitted> first_results;
    if (!first_results.contains(name))
      first_results.emplace(name, fit(problem, Context({.device = Device::cpu(), .threads = threads})));
    for (const std::size_t budget : budgets) {
      const Context limited = with_budget(budget);
      EXPECT_TRUE(fit(problem, limited) == first_results.at(name)) << name << " under a budget of " << budget;
      EXPECT_TRUE(budget == 0 || limited.peak_memory(GetParam().device) <= budget);
    }
  }

  /// On the CPU this cuts every batch into chunks. A GPU needs more for the centroids and their index.
  static std::size_t tight(std::size_t on_cpu, std::size_t on_gpu) {
    return GetParam().device.is_cuda() ? on_gpu : on_cpu;
  }
};
NEARCODE_IN_EVERY_PLACE(Repeatable);

TEST_P(Repeatable, OnNarrowRows) {
  const Table& rows = normal(9001, 5, 1, ElementType::float16);
  const Table weights(9001, 1, [](auto row, auto) { return std::sqrt(row % 7); });
  for (const KMeansMethod method : both_methods) {
    for (const bool is_spherical : {false, true}) {
      expect_the_same("narrow " + std::to_string(static_cast<int>(method)) + std::to_string(is_spherical),
                      {rows,
                       33,
                       {.seed = 3, .method = method, .iterations = 6, .spherical = is_spherical},
                       nullptr,
                       &weights},
                      {0, tight(8000, 60'000)});
    }
  }
}

TEST_P(Repeatable, OnRowsThatNeedAnIndex) {
  for (const ElementType type : {ElementType::uint8, ElementType::float64}) {
    const Table& rows = normal(2500, 100, 2, type);
    const KMeansOptions options{.iterations = 3, .spherical = type == ElementType::float64};
    const ElementType centroid_type = type == ElementType::float64 ? type : ElementType::float32;
    expect_the_same("wide " + to_string(type), {rows, 90, options, nullptr, nullptr, {}, centroid_type},
                    {0, tight(400'000, 3'000'000)});
  }
}

using LargeSteps = Repeatable;
INSTANTIATE_TEST_SUITE_P(Gpu, LargeSteps, testing::ValuesIn(gpu_places()), testing::PrintToStringParamName());

TEST_P(LargeSteps, TakeOtherKernelsToTheSameBits) {
  expect_the_same("large", {normal(400'000, 32, 3), 600, {.seed = 9}}, {0, 24U << 20U}, 0);
  expect_the_same("many centroids", {normal(70'000, 36, 3), 33'000, {.iterations = 5}}, {0}, 0);
}

TEST_P(Repeatable, AProblemInABatchEndsAsItDoesAlone) {
  // The first slice has few distinct rows and the second converges early.
  const Table separate = blobs(1500, 3, 20, 100);
  const Table& plain = normal(1500, 12, 4);
  const Table rows(1500, 12, [&](auto row, auto i) {
    return i < 3 ? row % 9 : i < 6 ? separate.at(row, i - 3) : plain.at(row, i);
  });
  Vectors slice = rows;
  slice.dimension = 3;
  const VectorSets slices(slice, 4, 3);
  for (const KMeansMethod method : both_methods) {
    const Problem batch{rows, 20, {.method = method}, nullptr, nullptr, slices};
    expect_the_same("batch " + std::to_string(static_cast<int>(method)), batch, {tight(30'000, 80'000)});
    const Fitted together = fit(batch);
    for (std::int64_t problem = 0; problem < 4; ++problem) {
      const Fitted alone = fit({rows, 20, {.method = method}, nullptr, nullptr, slices[problem]});
      EXPECT_TRUE(alone.centroids == Table(20, 3, [&](auto row, auto i) {
                    return together.centroids.at(problem * 20 + row, i);
                  }));
      EXPECT_TRUE(
          std::equal(alone.labels.begin(), alone.labels.end(), together.labels.begin() + problem * 1500));
      EXPECT_EQ(alone.inertias[0], together.inertias[problem]);
    }
  }
}

TEST_P(Repeatable, OnABatchOfWideProblems) {
  const Table& rows = normal(3 * 700, 90, 5);
  expect_the_same("wide batch", {rows, 100, {.iterations = 6}, nullptr, nullptr, in_sets(rows, 3)}, {0});
}

TEST_P(Repeatable, AnotherSeedGivesOtherCentroids) {
  const Table& rows = normal(500, 4, 5);
  EXPECT_FALSE(fit({rows, 20, {.seed = 1}}).centroids == fit({rows, 20, {.seed = 2}}).centroids);
}

TEST(Batches, ThePartsOfAPassHoldEveryRowOnce) {
  for (const std::int64_t rows : {1, 2, 97, 1000}) {
    for (std::int64_t parts = 1; parts <= rows; parts += 1 + parts / 2) {
      std::vector<int> times(rows);
      for (std::int64_t part = 0; part < parts; ++part) {
        const kernels::kmeans::Batch batch = training::deal(rows, parts, part, 12345);
        for (std::int64_t place = 0; place < batch.count; ++place) ++times.at(batch.row(place));
      }
      EXPECT_EQ(std::ranges::count(times, 1), rows) << parts;
    }
  }
}

}  // namespace
}  // namespace nearcode::tests
