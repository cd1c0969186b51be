// A back end of lists gives the oracle's answer over the rows of the lists that the oracle would probe.
#include "engine/lists.hpp"

#include <fmt/format.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>

#include "engine/filter.hpp"
#include "engine/pipeline.hpp"
#include "tests/support/routes.hpp"
#include "tests/support/targets.hpp"

namespace nearcode::tests {
namespace {

using Passes = std::function<bool(std::int64_t row)>;

/// Rows in lists, as they are or as codes.
struct Listed {
  Table rows;
  Table centroids;
  Metric metric = Metric::sqeuclidean;
  std::vector<std::int32_t> of_rows = {};
  std::optional<CodecParts> parts = {};
  std::vector<std::uint8_t> codes = {};
};

Listed by_nearest(const Table& rows, const Table& centroids, Metric metric = Metric::sqeuclidean) {
  const Ids& nearest = oracle(centroids, rows, 1).ids;
  return {rows, centroids, metric, {nearest.begin(), nearest.end()}};
}

/// Random codebooks and codes. The rows are what the codec itself decodes, plus their centroids.
Listed coded(const char* spec, std::int64_t rows, const Table& centroids, Metric metric, double size = 1) {
  Random random(rows);
  const std::int64_t dimension = centroids.dimension();
  CodecParts parts{parse_codec(spec), dimension};
  const std::vector<std::int64_t> shape = codebooks_shape(parts.spec, dimension);
  parts.codebooks.resize(shape[0] * shape[1] * (shape.size() == 3 ? shape[2] : 1));
  for (std::int64_t i = 0; i < std::ssize(parts.codebooks); ++i) {
    const bool is_padding = parts.spec.kind == CodecKind::pq && dimension % shape[0] != 0 &&
                            i / shape[2] / shape[1] >= dimension % shape[0] && i % shape[2] == shape[2] - 1;
    const bool is_step = parts.spec.kind == CodecKind::sq && i >= dimension;
    const double value = is_step ? std::ldexp(2 + random.below(9) / 9.0, -parts.spec.bits) : random.normal();
    parts.codebooks[i] = is_padding ? 0 : static_cast<float>(size * value);
  }
  const Codec codec(parts);
  std::vector<std::uint8_t> codes(rows * codec.code_bytes());
  for (std::uint8_t& byte : codes) byte = static_cast<std::uint8_t>(random.below(256));
  std::vector<float> decoded(rows * dimension);
  codec.decode(shared_context(Device::cpu()), {codes.data(), ElementType::uint8, rows, codec.code_bytes()},
               {decoded.data(), rows, dimension});
  std::vector<std::int32_t> of_rows(rows);
  for (std::int32_t& list : of_rows)
    list = static_cast<std::int32_t>(random.below(1 + random.below(centroids.rows())));
  const Table table(rows, dimension, [&](auto row, auto column) {
    return static_cast<float>(centroids.at(of_rows[row], column)) + decoded[row * dimension + column];
  });
  return {table, centroids, metric, of_rows, parts, codes};
}

class Lists : public RouteTest {
 protected:
  static std::unique_ptr<engine::Backend> build(const Listed& listed, const Context& in = context()) {
    const engine::IndexShape shape =
        engine::choose_route(listed.rows.rows(), listed.rows.dimension(), options(listed.metric),
                             machine().devices.at(device().is_cuda() ? 1 : 0));
    const engine::Partition partition{listed.centroids, listed.of_rows};
    if (listed.parts)
      return engine::make_list_backend(in, device(), {*listed.parts, listed.codes.data()}, shape, partition);
    return engine::make_list_backend(in, device(), listed.rows, shape, false, partition);
  }

  static Answer probe(const engine::Backend& backend, const Vectors& queries, std::int64_t k,
                      std::int64_t probes, const Passes& passes = {}, const Context& in = context()) {
    const engine::Site site(in, device());
    std::vector<std::uint32_t> bits(passes ? engine::mask_words(backend.shape().rows) : 0);
    engine::Mask mask;
    for (std::int64_t row = 0; passes && row < backend.shape().rows; ++row) {
      bits[row / 32] |= passes(row) ? 1U << row % 32 : 0;
      mask.count += passes(row) ? 1 : 0;
    }
    const auto on_site = site.array<std::uint32_t>(std::ssize(bits), "a test");
    if (passes) site.copy(bits.data(), Device::cpu(), on_site.data(), device(), on_site.size());
    mask.bits = on_site.data();
    engine::Scope scope = engine::scope_of(mask, false);
    scope.probes = probes;
    Answer answer(queries.rows, k);
    answer.report = engine::search_view(in, backend, queries, answer.results(), scope);
    return answer;
  }

  static Answer expected(const Listed& listed, const Vectors& queries, std::int64_t k, std::int64_t probes,
                         const Passes& passes = {}) {
    const std::int64_t rows = listed.rows.rows();
    const Answer& lists = oracle(listed.centroids, queries, probes, listed.metric);
    const Answer& all = oracle(listed.rows, queries, rows + 1, listed.metric);
    Answer answer(queries.rows, k);
    for (std::int64_t query = 0; query < queries.rows; ++query) {
      std::vector<bool> is_probed(listed.centroids.rows());
      for (std::int64_t i = 0; i < std::min(probes, listed.centroids.rows()); ++i)
        is_probed[lists.ids[query * probes + i]] = true;
      std::int64_t place = query * (rows + 1);
      const auto is_left_out = [&](std::int64_t row) {
        return row >= 0 && (!is_probed[listed.of_rows[row]] || (passes && !passes(row)));
      };
      for (std::int64_t rank = query * k; rank < (query + 1) * k; ++rank) {
        while (is_left_out(all.ids[place])) ++place;
        answer.ids[rank] = all.ids[place];
        answer.distances[rank] = all.distances[place];
        if (all.ids[place] >= 0) ++place;
      }
    }
    return answer;
  }

  static testing::AssertionResult is_right(const Listed& listed, const Vectors& queries, std::int64_t k,
                                           std::int64_t probes, const Passes& passes = {}) {
    return same(probe(*build(listed), queries, k, probes, passes),
                expected(listed, queries, k, probes, passes))
           << fmt::format("\n  {} x {} in {} lists, {}, {} queries, k = {}, {} probes, {}",
                          listed.rows.rows(), listed.rows.dimension(), listed.centroids.rows(),
                          listed.parts ? to_string(listed.parts->spec) : "rows", queries.rows, k, probes,
                          to_string(listed.metric));
  }
};

TEST_P(Lists, RandomShapesTypesAndMetrics) {
  Random random(1);
  for (int trial = 0; trial < 40; ++trial) {
    const std::int64_t dimension = random.pick({1, 3, 16, 64, 100, 128, 192, 300});
    const std::int64_t lists = random.pick({1, 2, 7, 40, 130, 300});
    const ElementType type = random.pick(all_types);
    const Table& near_rows = normal(lists, dimension, 100 + trial, type);
    const Table centroids(lists, dimension, [&](auto row, auto column) {
      return near_rows.at(row, column) + random.normal() / 8;
    });
    // In one dimension every cosine is 0 or 2.
    const Metric metric = dimension == 1 ? Metric::euclidean : random.pick(all_metrics);
    const Listed listed =
        by_nearest(normal(random.pick({1, 100, 129, 2000}), dimension, trial, type), centroids, metric);
    const Table& queries = normal(random.pick({1, 17, 140}), dimension, 200 + trial,
                                  random.one_in(2) ? type : random.pick(all_types));
    EXPECT_TRUE(is_right(listed, queries, random.pick({1, 10, 100, 1500}), 1 + random.below(lists + 1)));
  }
}

TEST_P(Lists, TheFirstPassSettlesNearlyAll) {
  const Listed listed = by_nearest(normal(30'000, 24, 1), normal(64, 24, 2));
  const Table& queries = normal(100, 24, 3);
  const auto backend = build(listed);
  for (const std::int64_t k : {1, 10, 100}) {
    const Answer answer = probe(*backend, queries, k, 24);
    EXPECT_TRUE(same(answer, expected(listed, queries, k, 24)));
    EXPECT_LE(answer.report.passes.size() > 1 ? answer.report.passes[1].queries : 0, 10)
        << describe(answer.report);
  }
  EXPECT_TRUE(same(probe(*backend, queries, 10, 0), oracle(listed.rows, queries, 10)));
}

TEST_P(Lists, ManyQueriesShareAList) {
  EXPECT_TRUE(is_right(by_nearest(normal(700, 32, 1), normal(5, 32, 2)), normal(13'000, 32, 3), 5, 2));
  EXPECT_TRUE(
      is_right(coded("pq8", 700, normal(5, 32, 2), Metric::sqeuclidean), normal(13'000, 32, 3), 5, 2));
}

TEST_P(Lists, MoreResultsThanABlockHolds) {
  for (const Listed& listed : {by_nearest(normal(6000, 32, 1), normal(20, 32, 2)),
                               coded("pq8", 6000, normal(20, 32, 2), Metric::sqeuclidean)})
    EXPECT_TRUE(is_right(listed, normal(3, 32, 3), 3400, 15));
}

TEST_P(Lists, Masks) {
  const Table& queries = normal(40, 32, 3);
  for (const Listed& listed : {by_nearest(normal(6000, 32, 1), normal(20, 32, 2)),
                               coded("pq8", 6000, normal(20, 32, 2), Metric::sqeuclidean)}) {
    EXPECT_TRUE(is_right(listed, queries, 10, 8, [](auto row) { return row % 2 == 0; }));
    EXPECT_TRUE(is_right(listed, queries, 10, 8, [](auto row) { return row % 500 == 0; }));
    EXPECT_TRUE(is_right(listed, queries, 10, 8, [&](auto row) { return listed.of_rows[row] % 3 == 0; }));
    EXPECT_TRUE(is_right(listed, queries, 10, 8, [](auto) { return false; }));
  }
}

TEST_P(Lists, Codes) {
  Random random(2);
  for (const char* spec : {"pq8", "pq16x4", "pq7", "pq4x10", "rq3", "rq2x5", "sq8", "sq4"}) {
    for (const std::int64_t dimension : {25, 64, 224}) {
      const std::int64_t lists = random.pick({1, 9, 60});
      const Listed listed = coded(spec, 2500, normal(lists, dimension, 2),
                                  random.pick({Metric::sqeuclidean, Metric::inner_product}));
      EXPECT_TRUE(is_right(listed, normal(random.pick({1, 3, 135}), dimension, 3),
                           random.pick({1, 10, 200, 1200}), 1 + random.below(lists)));
    }
  }
}

TEST_P(Lists, ScalesAndOutliers) {
  const auto times = [](const Table& table, double factor) {
    return Table(table.rows(), table.dimension(),
                 [&](auto row, auto column) { return table.at(row, column) * factor; });
  };
  for (const double size : {1e-30, 1e30}) {
    const Table centroids = times(normal(12, 16, 2), size);
    const Table queries = times(normal(20, 16, 3), size);
    EXPECT_TRUE(is_right(by_nearest(times(normal(1000, 16, 1), size), centroids), queries, 10, 3));
    EXPECT_TRUE(is_right(coded("pq4", 1000, centroids, Metric::sqeuclidean, size), queries, 10, 3));
  }
  Table centroids = normal(12, 16, 2);
  Table queries = normal(20, 16, 3);
  centroids.set(11, 0, 1e12), centroids.set(10, 1, 1e5), queries.set(0, 0, 1e12), queries.set(1, 5, 1e9);
  Table rows = normal(3000, 16, 1);
  rows.set(5, 0, 1e12), rows.set(6, 1, 1e5);
  EXPECT_TRUE(is_right(by_nearest(rows, centroids), queries, 10, 3));
  EXPECT_TRUE(is_right(coded("pq4", 3000, centroids, Metric::sqeuclidean), queries, 10, 3));
}

TEST_P(Lists, CentroidsThatTheScreenCannotTellApart) {
  // Two tight clusters far apart; then one cluster with an outlier.
  for (const std::int64_t period : {2, 1500}) {
    const auto clustered = [&](const Table& table) {
      return Table(table.rows(), 16, [&](auto row, auto column) {
        return table.at(row, column) + (row % period == 1 ? 1e4 : 0);
      });
    };
    const Listed listed = by_nearest(clustered(normal(3000, 16, 1)), clustered(normal(1400, 16, 2)));
    for (const std::int64_t probes : {3, 600})
      EXPECT_TRUE(is_right(listed, clustered(normal(30, 16, 3)), 1100, probes));
  }
}

TEST_P(Lists, DuplicatesAndEqualCentroids) {
  const Table rows(40'000, 4, [](auto row, auto) { return row % 1000 == 999 ? row : 1; });
  Listed listed{rows, filled(3, 4, 0), Metric::sqeuclidean, std::vector<std::int32_t>(40'000)};
  for (std::size_t row = 0; row < listed.of_rows.size(); ++row)
    listed.of_rows[row] = static_cast<std::int32_t>(row % 3);
  EXPECT_TRUE(is_right(listed, normal(9, 4, 1), 10, 2));
  EXPECT_TRUE(is_right(by_nearest(normal(300, 4, 1), filled(700, 4, 0)), normal(9, 4, 1), 10, 2));
}

TEST_P(Lists, NoRowsAndBadQueries) {
  EXPECT_TRUE(is_right(by_nearest(filled(0, 8, 0), normal(4, 8, 2)), normal(3, 8, 3), 2, 2));
  EXPECT_TRUE(is_right(coded("pq2", 0, normal(4, 8, 2), Metric::sqeuclidean), normal(3, 8, 3), 2, 2));
  const Listed listed = by_nearest(normal(500, 8, 1), normal(4, 8, 2));
  Table queries = normal(50, 8, 3);
  queries.set(31, 2, std::nan(""));
  EXPECT_TRUE(throws<InvalidInput>([&] { probe(*build(listed), queries, 3, 2); }, {"row 31 of the queries"}));
}

TEST_P(Lists, ASmallBudgetChangesNothing) {
  const Table& queries = normal(300, 128, 3);
  for (const Listed& listed : {by_nearest(normal(12'000, 128, 1), normal(30, 128, 2)),
                               coded("sq8", 12'000, normal(30, 128, 2), Metric::sqeuclidean)}) {
    const Context small({.device = device(), .memory_budget = 5 << 20});
    EXPECT_TRUE(
        same(probe(*build(listed, small), queries, 10, 6, {}, small), probe(*build(listed), queries, 10, 6)));
    EXPECT_LE(small.peak_memory(device()), 5U << 20U);
  }
}

/// The CPU's tiles differ with the instruction set, and codes have several ways to become them.
class ListKernels : public Lists {
 protected:
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  /// A screen that cannot separate the rows still gives right answers, from later passes.
  static void expect_first_pass_suffices(const Listed& listed, const Table& queries, std::int64_t probes) {
    const Answer right = expected(listed, queries, 10, probes);
    for (const std::int64_t target : TargetTest::targets()) {
      SCOPED_TRACE(hwy::TargetName(target));
      hwy::SetSupportedTargetsForTest(target);
      const Answer answer = probe(*build(listed), queries, 10, probes);
      EXPECT_TRUE(same(answer, right));
      EXPECT_LE(answer.report.passes.size() > 1 ? answer.report.passes[1].queries : 0, 1)
          << describe(answer.report);
    }
  }

  static Table moved(const Table& table, double factor, double offset) {
    return {table.rows(), table.dimension(),
            [&](auto row, auto column) { return table.at(row, column) * factor + offset; }};
  }
};

TEST_P(ListKernels, ScreenRows) {
  for (const Metric metric : all_metrics) {
    SCOPED_TRACE(to_string(metric));
    expect_first_pass_suffices(
        by_nearest(moved(normal(3000, 44, 1), 1, 3), moved(normal(7, 44, 2), 0.3, 3), metric),
        moved(normal(15, 44, 3), 1, 3), 3);
  }
}

TEST_P(ListKernels, ScreenCodes) {
  const std::vector<std::pair<const char*, std::int64_t>> cases = {
      {"pq16", 64},    {"pq9", 36},     {"pq5", 70},    {"pq3", 100},   {"pq8x4", 16}, {"pq32x4", 64},
      {"pq41x4", 100}, {"pq70x4", 270}, {"pq5x4", 270}, {"pq12x2", 40}, {"pq6x7", 30}, {"rq3", 70},
      {"rq4x4", 20},   {"sq8", 70},     {"sq4", 21},    {"sq4", 261}};
  Metric metric = Metric::sqeuclidean;
  for (const auto& [spec, dimension] : cases) {
    SCOPED_TRACE(fmt::format("{} in {} dimensions", spec, dimension));
    metric = metric == Metric::sqeuclidean ? Metric::inner_product : Metric::sqeuclidean;
    expect_first_pass_suffices(coded(spec, 1500, moved(normal(3, dimension, 2), 0.3, 1), metric),
                               normal(8, dimension, 3), 2);
  }
}

/// Nearly all of a score is then the shift, whose roundings outweigh those of the codes.
TEST_P(ListKernels, TightClustersFarApart) {
  for (const double spread : {1e-2, 1e-5, 1e-8}) {
    const Table& centroids = normal(5, 24, 2);
    const auto about_centroids = [&](const Table& noise) {
      return Table(
          noise.rows(), 24,
          [&](auto row, auto column) {
            return centroids.at(row % 5, column) + spread * noise.at(row, column);
          },
          ElementType::float64);
    };
    const Table rows = about_centroids(normal(1000, 24, 1));
    for (const Metric metric : all_metrics) {
      EXPECT_TRUE(is_right(by_nearest(rows, centroids, metric), about_centroids(normal(30, 24, 3)), 5, 2));
      EXPECT_TRUE(is_right(by_nearest(rows, centroids, metric), normal(30, 24, 3), 5, 2));
    }
    for (const Metric metric : {Metric::sqeuclidean, Metric::inner_product})
      EXPECT_TRUE(is_right(coded("pq6", 1000, centroids, metric, spread), normal(30, 24, 3), 5, 2));
  }
}

TEST_P(ListKernels, ThreadsShareQueries) {
  const Context crowded({.device = device(), .threads = 7});
  const Table& queries = normal(200, 64, 3);
  for (const Listed& listed : {by_nearest(normal(4000, 64, 1), normal(300, 64, 2)),
                               coded("pq32x4", 4000, normal(300, 64, 2), Metric::sqeuclidean)}) {
    EXPECT_TRUE(same(probe(*build(listed, crowded), queries, 10, 140, {}, crowded),
                     expected(listed, queries, 10, 140)));
  }
}

NEARCODE_ON_ROUTES(Cpu, ListKernels, std::vector<Forcing>{{Device::cpu()}});
NEARCODE_ON_ROUTES(Cpu, Lists,
                   (std::vector<Forcing>{{Device::cpu()},
                                         {Device::cpu(), Route::highway, Precision::float64}}));
NEARCODE_ON_ROUTES(Gpu, Lists,
                   (std::vector<Forcing>{{Device::cuda(), Route::wgmma, Precision::float16},
                                         {Device::cuda(), Route::mma, Precision::float16}}));

}  // namespace
}  // namespace nearcode::tests
