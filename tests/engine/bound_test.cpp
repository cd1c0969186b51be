// The screen's true error against its bound, on inputs built to make each term of the bound matter.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "tests/engine/screen_model.hpp"
#include "tests/support/random.hpp"
#include "tests/support/table.hpp"

namespace nearcode::tests {
namespace {

constexpr std::array screens = {Precision::int8, Precision::float16};

/// What correctness needs: the upper end is above the exact score, so that no threshold which drops this row
/// can be proven by a neighbour that is no nearer.
testing::AssertionResult holds(const Screened& pair) {
  const bool is_above = std::min<long double>(pair.exact, kernels::largest_score) < pair.upper;
  if (is_above && !kernels::is_proven(pair.scale, pair.key, pair.upper)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << fmt::format("key {}, exact score {}, estimate {}, upper end {}",
                                                    pair.key, pair.exact, pair.estimate, pair.upper);
}

engine::CentredFrame about_origin(Metric metric, int dimension, double unit) {
  return {{.metric = metric, .dimension = dimension, .unit = unit}, Vector(dimension)};
}

/// A peak that makes one code worth `scale`, then `dimension - 1` elements of `codes` codes each.
Vector level(Precision precision, int dimension, double codes, double scale) {
  Vector vector(dimension, codes * scale);
  vector[0] = (precision == Precision::int8 ? 127 : 128) * scale;
  return vector;
}

/// Just under half the gap between the codes near 100.
double nearly_half(Precision precision) { return precision == Precision::int8 ? 0.499 : 0.499 / 16; }

/// Every element is rounded down by nearly half a code, so what is lost points along the other vector.
void expect_tight_when_aligned(bool query_loses, bool row_loses) {
  for (const Precision precision : screens) {
    for (const Metric metric : {Metric::sqeuclidean, Metric::euclidean, Metric::inner_product}) {
      for (const double scale : {0x1p-300, 0x1p-100, 1.0, 0x1p100}) {
        const double lost = nearly_half(precision);
        const Screened pair = screen(about_origin(metric, 64, 1024 * scale), precision,
                                     level(precision, 64, 100 + (query_loses ? lost : 0), scale),
                                     level(precision, 64, 100 + (row_loses ? lost : 0), scale));
        SCOPED_TRACE(fmt::format("{} {} at scale {}", to_string(precision), to_string(metric), scale));
        ASSERT_TRUE(holds(pair));
        ASSERT_GT(pair.used(), 0.9);
      }
    }
  }
}

TEST(Bound, IsTightWhenTheQueryLosesAlongTheRow) { expect_tight_when_aligned(true, false); }
TEST(Bound, IsTightWhenTheRowLosesAlongTheQuery) { expect_tight_when_aligned(false, true); }
TEST(Bound, IsTightWhenBothLose) { expect_tight_when_aligned(true, true); }

TEST(Bound, IsTightForEveryMetricAboutACentre) {
  // Normalising and centring hide the codes, so the worst case is found by climbing towards it.
  constexpr int dimension = 6;
  for (const Precision precision : screens) {
    for (const Metric metric : all_metrics) {
      Random random(1);
      const Table sample(31, dimension, [&](auto, auto) { return 1 + random.normal(); });
      const engine::CentredFrame frame = engine::choose_frame(sample, metric);
      std::array<Vector, 2> worst = {Vector(dimension, 2), Vector(dimension, 2)};
      double most_used = -1;
      for (int step = 0; step < 20'000; ++step) {
        std::array<Vector, 2> trial = worst;
        Vector& moved = trial.at(random.below(2));
        const double stride = random.pick({1.0, 1e-2, 1e-4});
        for (double& value : moved) value += random.one_in(3) ? stride * random.normal() : 0;
        const Screened pair = screen(frame, precision, trial[0], trial[1]);
        ASSERT_TRUE(holds(pair)) << to_string(precision) << ' ' << to_string(metric);
        if (pair.used() > most_used) worst = trial;
        most_used = std::max(most_used, pair.used());
      }
      EXPECT_GT(most_used, 0.9) << to_string(precision) << ' ' << to_string(metric);
    }
  }
}

TEST(Bound, CoversATensorCoreThatDropsEverySmallProduct) {
  // The codes are exact. The first product is 2^14, and each other is just under its last place, 2^-9.
  for (const int dimension : {1024, 8192}) {
    const Screened pair = screen(about_origin(Metric::inner_product, dimension, 128), Precision::float16,
                                 level(Precision::float16, dimension, 0x1p-4, 1),
                                 level(Precision::float16, dimension, 0x1.ffcp-6, 1));
    EXPECT_TRUE(holds(pair));
    EXPECT_GT(pair.used(), 0.6);
  }
}

TEST(Bound, CoversTheRoundingOfTheKeyWhenTheQueryDwarfsTheRow) {
  // The row is lost in the subtraction, so its exact score is 0 while its estimate is far below that.
  for (const Precision precision : screens) {
    for (const double length : {1e17, 1e25, 1e38}) {
      const Screened pair =
          screen(about_origin(Metric::sqeuclidean, 64, 8), precision, Vector(64, length), Vector(64, -1));
      EXPECT_EQ(pair.exact, 0);
      EXPECT_LT(pair.estimate, -100);
      EXPECT_TRUE(holds(pair));
    }
  }
}

TEST(Bound, CoversTheCentreThatALongRowLosesInCentring) {
  engine::CentredFrame frame = about_origin(Metric::inner_product, 2, 0x1p53);
  frame.centre = {3, 4};
  frame.frame.centre_length = 5;
  const Screened pair = screen(frame, Precision::float16, {-3, -4}, {4 * 0x1p58, -3 * 0x1p58});
  EXPECT_GT(pair.exact, pair.estimate);
  EXPECT_TRUE(holds(pair));
}

TEST(Bound, IsNarrowForBytes) {
  const Table& bytes = normal(100, 128, 1, ElementType::uint8);
  const auto row = [&](std::int64_t index) {
    Vector values(128);
    for (std::int64_t i = 0; i < 128; ++i) values[i] = bytes.at(index, i);
    return values;
  };
  const engine::CentredFrame frame = engine::choose_frame(bytes, Metric::sqeuclidean);
  for (std::int64_t index = 1; index < 100; ++index) {
    const Screened pair = screen(frame, Precision::int8, row(0), row(index));
    ASSERT_TRUE(holds(pair));
    ASSERT_LT((pair.upper - pair.estimate) * pair.scale.span, 2)
        << "in units of the key, whose values are whole";
  }
}

TEST(Bound, NeverDropsARowTooLongToScreen) {
  for (const Precision precision : screens) {
    const Screened pair =
        screen(about_origin(Metric::inner_product, 4, 1), precision, Vector(4, 1), Vector(4, FLT_MAX));
    EXPECT_GT(pair.upper, kernels::largest_score);
    EXPECT_TRUE(holds(pair));
  }
}

TEST(Bound, HoldsAtAnyScaleOfCentreRowAndQuery) {
  constexpr std::array scales = {0.0,   1e-320, 1e-300, 1e-162, 1e-155, 1e-144, 1e-120, 1e-60, 1e-40,
                                 1e-15, 1e-7,   1.0,    40.0,   1e7,    1e15,   1e30,   1e38};
  for (int seed = 0; seed < 3000; ++seed) {
    Random random(seed);
    const int dimension = random.pick({1, 2, 3, 8, 33});
    const double spread = random.pick(scales);
    const double offset =
        random.one_in(2) ? random.pick(scales) : spread * random.pick({0.0, 1.0, 1e6, 1e14});
    const bool whole = random.one_in(5);
    const auto value = [&](double shift, double scale) {
      const double drawn = std::clamp<double>(shift + scale * random.normal(), -FLT_MAX, FLT_MAX);
      return whole ? std::rint(drawn) : drawn;
    };
    const auto vector = [&] {
      const double shift =
          random.pick({offset, offset, offset, 0.0, -offset, 3 * offset, random.pick(scales)});
      const double scale = random.pick({spread, spread, spread * 1e8, random.pick(scales)});
      Vector values(dimension);
      for (double& element : values) element = value(shift, scale);
      return values;
    };
    const Table sample(
        9, dimension, [&](auto, auto) { return value(offset, spread); }, ElementType::float64);
    for (const Metric metric : {Metric::sqeuclidean, Metric::cosine, Metric::inner_product}) {
      const engine::CentredFrame frame = engine::choose_frame(sample, metric);
      for (int trial = 0; trial < 20; ++trial) {
        const Vector row = vector();
        const Vector query = random.one_in(8) ? row : vector();
        for (const Precision precision : {Precision::int8, Precision::float16, Precision::float32}) {
          if (precision == Precision::float32 && metric == Metric::inner_product) continue;
          ASSERT_TRUE(holds(screen(frame, precision, query, row)))
              << fmt::format("seed {}, {} {}\nquery {}\nrow {}\ncentre {}, unit {}", seed,
                             to_string(precision), to_string(metric), fmt::join(query, " "),
                             fmt::join(row, " "), fmt::join(frame.centre, " "), frame.frame.unit);
        }
      }
    }
  }
}

TEST(DifferenceBound, CoversASumThatRoundsUpAtEveryStep) {
  // Each square is just over half the last place of the sum, which is near 1.
  Vector row(4096, 0x1.002p-12);
  row[0] = 1;
  const Screened pair =
      screen(about_origin(Metric::sqeuclidean, 4096, 1), Precision::float32, Vector(4096), row);
  EXPECT_TRUE(holds(pair));
  EXPECT_GT(pair.used(), 0.45);
}

TEST(DifferenceBound, CoversFloat64ValuesThatRoundApart) {
  for (const double steps : {1, 10, 100, 1000, 10'000}) {
    const Screened pair = screen(about_origin(Metric::sqeuclidean, 8, 1), Precision::float32,
                                 Vector(8, 1 + 0x1.ffp-25), Vector(8, 1 + steps * 0x1p-23 - 0x1.ffp-25));
    EXPECT_TRUE(holds(pair));
    EXPECT_TRUE(steps != 1000 || pair.used() > 0.6) << pair.used();
  }
}

TEST(DifferenceBound, CoversSquaresThatUnderflow) {
  // Each is just over half of the least float32, and rounds up to it.
  const Screened pair =
      screen(about_origin(Metric::sqeuclidean, 64, 1), Precision::float32, Vector(64), Vector(64, 0x1.1p-75));
  EXPECT_GT(pair.exact, pair.estimate);
  EXPECT_TRUE(holds(pair));
}

TEST(Certificate, NeedsTheKthScoreToReachTheThreshold) {
  const kernels::ScoreScale scale{.offset = 10, .span = 2};  // the key 4 has the score 3
  EXPECT_TRUE(kernels::is_proven(scale, 4, 2.99999F));
  EXPECT_FALSE(kernels::is_proven(scale, 4, std::nextafter(3.0F, 4.0F)));
  EXPECT_FALSE(kernels::is_proven(scale, HUGE_VAL, -FLT_MAX));
  EXPECT_TRUE(kernels::is_proven(scale, HUGE_VAL, -HUGE_VALF));
  EXPECT_FALSE(kernels::is_proven(scale, -1e300, kernels::unbounded / 2));
}

}  // namespace
}  // namespace nearcode::tests
