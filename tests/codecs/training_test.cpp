#include <algorithm>
#include <cfloat>
#include <cmath>

#include "tests/codecs/support.hpp"

namespace nearcode::tests {
namespace {

class Training : public CodecTest {
 protected:
  static double error_of(const Table& rows, std::string_view spec, const Table& unseen,
                         const CodecOptions& options = {}) {
    return mean_error(context(), train(rows, spec, options), unseen);
  }
};

TEST_P(Training, DecodesFewRowsExactly) {
  for (const std::int64_t count : {90, 1}) {
    const Table& rows = normal(count, 16, 1);
    EXPECT_EQ(error_of(rows, "pq4", rows), 0);
    EXPECT_EQ(error_of(rows, "pq4", rows, {.metric = Metric::inner_product}), 0);
    EXPECT_LT(error_of(rows, "rq3", rows), 1e-9);
    EXPECT_EQ(error_of(rows, "opq4", rows), 0);
  }
}

TEST_P(Training, TakesAnyDimensionWithAnyCount) {
  const Table& rows = normal(1000, 25, 2);
  const Codec codec = train(rows, "pq8");
  EXPECT_EQ(codec.code_bytes(), 8);
  EXPECT_EQ(decoded(context(), codec, encoded(context(), codec, rows)).size(), 1000 * 25);
  EXPECT_LT(mean_error(context(), codec, rows), 0.1 * 25);
  // 16 levels leave about 1% of a normal value's variance.
  for (const char* spec : {"pq40x4", "opq40x4"}) EXPECT_LT(error_of(rows, spec, rows), 0.015 * 25) << spec;
  EXPECT_LT(error_of(rows, "pq40x4", rows, {.parallel_weight = 3}), 0.02 * 25);
  for (const char* spec : {"pq1x4", "opq2x4", "rq2x2", "sq4"})
    EXPECT_LT(error_of(normal(500, 1, 3), spec, normal(500, 1, 3)), 0.03) << spec;
}

TEST_P(Training, TakesRowsThatAreAllAlike) {
  for (const char* spec : {"pq2x3", "opq2x3", "rq2x3", "sq8"}) {
    for (const double value : {0.0, -7.5}) {
      const Table rows = filled(300, 6, value);
      EXPECT_EQ(error_of(rows, spec, rows, {.metric = Metric::inner_product}), 0) << spec;
    }
  }
}

TEST_P(Training, SamplesAllOfSortedRows) {
  const Table rows(40'000, 2, [](std::int64_t row, std::int64_t) { return row / 10'000; });
  EXPECT_EQ(error_of(rows, "pq1x2", rows, {.sample = 8}), 0);
}

TEST_P(Training, ScalarLevelsSpanEveryRow) {
  Table rows = normal(70'001, 3, 4);
  rows.set(70'000, 0, 245);
  rows.set(4099, 0, -10);
  rows.set(5, 1, FLT_MAX);
  rows.set(6, 1, -FLT_MAX);
  const Codec codec = train(rows, "sq8");
  EXPECT_EQ(codec.parts().codebooks[0], -10);
  EXPECT_EQ(codec.parts().codebooks[3], 1);
  EXPECT_EQ(encoded(context(), codec, table_of({{-11, FLT_MAX, 1e30}, {0.51, -FLT_MAX, -1e30}})),
            (Bytes{0, 255, 255, 11, 0, 0}));
}

TEST_P(Training, RotationFindsStructureAcrossColumns) {
  const Table rows = correlated(2000, 16, 5);
  const Table unseen = correlated(500, 16, 6);
  // With one of the four factors to each codebook, 16 levels leave about 1% of the variance, which is 64.
  const double error = error_of(rows, "opq4x4", unseen);
  EXPECT_LT(error, 0.3 * error_of(rows, "pq4x4", unseen));
  EXPECT_LT(error, 0.03 * 64);
}

TEST_P(Training, RotationKeepsWhatColumnsAlreadyOffer) {
  Random random(7);
  const Table rows(2000, 12,
                   [&](std::int64_t, std::int64_t) { return random.below(2) + 0.01 * random.normal(); });
  EXPECT_LT(error_of(rows, "opq4x5", rows), 2 * 12 * 0.01 * 0.01);
}

TEST_P(Training, EachStageAndAWiderBeamLowerTheError) {
  const Table& rows = normal(4000, 12, 8);
  const Table& unseen = normal(1000, 12, 9);
  const Codec codec = train(rows, "rq4x4");
  double before = 12;
  for (int stages = 1; stages <= 4; ++stages) {
    const double error = mean_error(context(), codec, unseen, stages);
    EXPECT_LT(error, 0.85 * before);
    before = error;
  }
  EXPECT_LT(before, 0.95 * error_of(rows, "rq4x4", unseen, {.beam = 1}));
}

TEST_P(Training, ResidualCodebooksAreRefitTogether) {
  // Greedy stages give the first codewords the means of their clusters, which include some of the second.
  Random random(10);
  double first = 0;
  double second = 0;
  const Table rows(2000, 2, [&](std::int64_t, std::int64_t column) {
    if (column == 1) return second;
    first = 100 * static_cast<double>(random.below(2));
    second = random.one_in(3) == (first == 0) ? 10 : 0;
    return first;
  });
  EXPECT_LT(error_of(rows, "rq2x1", rows, {.beam = 1}), 0.01);
}

TEST_P(Training, ScoreAwareTrainingShrinksTheErrorAlongRows) {
  const Table& rows = normal(3000, 24, 11);
  const Table& unseen = normal(500, 24, 12);
  const auto weighted_loss = [&](const Codec& codec) {
    const std::vector<float> restored = decoded(context(), codec, encoded(context(), codec, unseen));
    double sum = 500 * mean_error(context(), codec, unseen);
    for (std::int64_t row = 0; row < 500; ++row) {
      double along = 0;
      double squares = 0;
      for (std::int64_t i = 0; i < 24; ++i) {
        along += (unseen.at(row, i) - restored[row * 24 + i]) * unseen.at(row, i);
        squares += unseen.at(row, i) * unseen.at(row, i);
      }
      sum += 7 * along * along / squares;
    }
    return sum;
  };
  for (const char* spec : {"pq6x4", "opq6x4"}) {
    CodecParts parts = train(rows, spec).parts();
    parts.parallel_weight = 8;
    EXPECT_LT(weighted_loss(train(rows, spec, {.parallel_weight = 8})), 0.8 * weighted_loss(Codec(parts)))
        << spec;
  }
}

TEST_P(Training, IsAsGoodAtAnyScaleAndFarFromTheOrigin) {
  const Table rows = correlated(1000, 24, 13);
  for (const char* spec : {"pq4x4", "opq4x4", "rq3x4", "sq4"}) {
    const double usual = error_of(rows, spec, rows);
    for (const auto& change : {std::pair(1e-30, 0.0), std::pair(1e30, 0.0), std::pair(1.0, 30'000.0)}) {
      const Table moved(1000, 24, [&](std::int64_t row, std::int64_t i) {
        return rows.at(row, i) * change.first + change.second;
      });
      EXPECT_NEAR(error_of(moved, spec, moved) / (change.first * change.first), usual, 0.25 * usual) << spec;
    }
  }
}

TEST_P(Training, FollowsTheSeedAndTellsItsProgress) {
  const Table& rows = normal(600, 8, 14);
  for (const char* spec : {"pq3x3", "opq3x3", "rq2x3"}) {
    std::vector<double> shares;
    const CodecOptions options{.seed = 5, .metric = Metric::inner_product, .progress = [&](double share) {
                                 shares.push_back(share);
                               }};
    const Codec codec = train(rows, spec, options);
    EXPECT_TRUE(std::ranges::is_sorted(shares)) << spec;
    EXPECT_GT(shares.size(), 1);
    EXPECT_EQ(shares.back(), 1);
    EXPECT_TRUE(codec.to_bytes(context()) == train(rows, spec, options).to_bytes(context()));
    EXPECT_TRUE(codec.to_bytes(context()) !=
                train(rows, spec, {.metric = options.metric}).to_bytes(context()));
  }
}

NEARCODE_ON_BOTH_DEVICES(Training);

}  // namespace
}  // namespace nearcode::tests
