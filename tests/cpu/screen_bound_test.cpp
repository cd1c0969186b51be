// The true error of the int8 kernels against their bound, on inputs built to maximise it.
#include <algorithm>
#include <cmath>

#include "engine/memory.hpp"
#include "kernels/cpu/kernels.hpp"
#include "tests/support/random.hpp"
#include "tests/support/targets.hpp"

namespace nearcode::tests {
namespace {

using Values = std::vector<double>;

constexpr std::array metrics = {Metric::sqeuclidean, Metric::cosine, Metric::inner_product};

/// The screen's error for one pair, as a share of its bound: negative if the estimate is too high.
/// It also checks that the row is listed when the threshold is its own score.
double share_of_bound(Metric metric, const Values& row, const Values& query, Values centre = {}) {
  using namespace kernels::cpu;
  const Kernels& kernels = best_kernels();
  const Screen& screen = kernels.products;
  const auto dimension = std::ssize(row);
  const std::int64_t length = widened_length(dimension);
  const auto widened = [&](Values values) {
    values.resize(length);
    return values;
  };
  centre = widened(centre);
  const Space space{{.metric = metric,
                     .dimension = static_cast<int>(dimension),
                     .centre_length = std::sqrt(kernels.squares(centre.data(), length))},
                    centre.data(),
                    ElementType::float64};

  const auto memory = std::make_shared<engine::MemoryPool>(engine::host_allocator(), 0,
                                                           engine::MemoryPool::unlimited, "host memory");
  const engine::Block tile = memory->allocate(screen.tile_bytes(dimension), "a tile");
  const engine::Block packed = memory->allocate(screen.query_bytes(dimension), "a query");
  for (int place = 0; place < kernels.tile_rows; ++place) {
    Values values = widened(row);
    screen.pack_row(space, values.data(), kernels.squares(values.data(), length), tile.data(), place);
  }
  const kernels::ScoreScale scale =
      screen.pack_query(space, widened(query).data(), ElementType::float64, packed.data());
  const double key = plain_key(metric, {query.data(), ElementType::float64, 1, dimension}, 0,
                               {row.data(), ElementType::float64, 1, dimension}, 0);

  const Scan scan{dimension, packed.data(), 1, tile.data(), 1, 1, 1};
  kernels::Candidate candidate = {};
  Shortlist list{&candidate, 1, kernels::score_floor(scale, key)};
  screen.list(scan, {.lists = &list, .rows = 1, .follows_best = false});
  EXPECT_EQ(list.size, 1) << "the screen dropped a row at its own score";
  std::vector<float> lowers(kernels.tile_rows, -HUGE_VALF);
  screen.sample(scan, lowers.data(), 0);
  const double lower = lowers[0];
  const double upper = candidate.upper;
  return (2 * (scale.offset - key) / scale.span - upper - lower) / (upper - lower);
}

using ScreenBound = TargetTest;

// One value of 127 makes the scale 1. The others lose nearly half a code each, along the other vector.
TEST_P(ScreenBound, IsNearlyReachedWhenRoundingErrorsLineUp) {
  for (const std::int64_t dimension : {256, 1000, 4099}) {
    for (const double fraction : {0.499, 0.501}) {
      Random random(dimension);
      Values values = {127, 0};
      while (std::ssize(values) < dimension) values.push_back(random.pick({-1, 1}) * (14 + fraction));
      for (const Metric metric : metrics) {
        SCOPED_TRACE(to_string(metric) + " in " + std::to_string(dimension));
        const double share = share_of_bound(metric, values, values) * (fraction < 0.5 ? 1 : -1);
        EXPECT_GT(share, dimension < 1000 ? 0.8 : 0.9);
        EXPECT_LT(share, 1);
      }
    }
  }
}

// Parallel vectors give the largest sums that the lengths of the codes allow. Large neighbours give the
// largest pairs of products.
TEST_P(ScreenBound, HoldsForTheLargestSums) {
  for (const std::int64_t dimension : {2, 4, 64, 128, 136, 256, 300, 32'768}) {
    for (const std::int64_t period : {1, 2, 3, 4, 8, 16, 64, 128}) {
      for (const std::int64_t run : {1, 2, 4}) {
        Values values(dimension);
        for (std::int64_t i = 0; i < dimension; ++i) values[i] = i % period < run ? 1 : 0;
        Values opposite = values;
        for (double& value : opposite) value = -value;
        SCOPED_TRACE(testing::Message() << run << " in " << period << " of " << dimension);
        EXPECT_LT(std::fabs(share_of_bound(Metric::inner_product, values, values)), 1);
        EXPECT_LT(std::fabs(share_of_bound(Metric::inner_product, values, opposite)), 1);
        EXPECT_LT(std::fabs(share_of_bound(Metric::inner_product, opposite, values)), 1);
      }
    }
  }
}

// Where codes lose nothing, or one vector dwarfs the other, the roundings of float32 and float64 decide.
TEST_P(ScreenBound, HoldsAtAnyMagnitudeAndCentre) {
  Random random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const std::int64_t dimension = random.pick({1, 2, 5, 32, 130});
    const auto draw = [&](double size, const Values& about) {
      Values values = about;
      for (double& value : values) value += size * random.normal();
      return values;
    };
    const Values centre = draw(random.pick({0.0, 1.0, 1e4}), Values(dimension));
    const Values row = draw(random.pick({1e-20, 1e-6, 1.0, 1e7}), centre);
    const Values query = draw(random.pick({1e-20, 1e-6, 1.0, 1e6, 1e15}), random.one_in(2) ? centre : row);
    for (const Metric metric : metrics) {
      SCOPED_TRACE(to_string(metric) + " in trial " + std::to_string(trial));
      EXPECT_LT(share_of_bound(metric, row, query, centre), 1);
    }
  }
}

NEARCODE_ON_EVERY_TARGET(ScreenBound);

}  // namespace
}  // namespace nearcode::tests
