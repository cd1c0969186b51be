// The bound of the float32 screen, which sums squared differences and so keeps its relative accuracy however
// near two vectors are. It serves the Euclidean metrics and, on normalised vectors, cosine. Under manhattan
// it sums absolute differences instead, and under hamming it counts the bits that differ.
//
// The screen rounds `gain * value` of each element to float32 (see `place_row`), sums the squared differences
// in any order, and takes as its *value* minus that sum, or -FLT_MAX if the sum overflowed.
#pragma once

#include "kernels/bound.hpp"

namespace nearcode::kernels {

NEARCODE_SHARED ScoreScale difference_scale(Metric metric) {
  return {0, metric == Metric::cosine ? 0.5 : 1.0};
}

/// Whether rounding to float32 can change the vectors.
NEARCODE_SHARED bool differences_are_rounded(Metric metric, ElementType rows, ElementType queries) {
  return metric == Metric::cosine || rows == ElementType::float64 || queries == ElementType::float64;
}

/// The exact score is strictly below `value * shrink + slack`. It is above `value * grow - slack`, except
/// after an overflow and for a zero vector under cosine.
struct DifferenceTerms {
  float shrink;
  float grow;
  float slack;
};

/// Counts of bits are exact. This keeps their ends strictly apart, and covers `score_floor` up to 2^19 bits.
inline constexpr float bit_count_slack = 0.25F;

/// `squares` is the query's own sum of squares.
NEARCODE_SHARED DifferenceTerms difference_terms(Metric metric, int dimension, bool rounded, double squares) {
  if (metric == Metric::hamming) return {1, 1, bit_count_slack};
  double relative = (dimension + 16) * 0x1p-23;
  double slack = 0x1p-120;  // underflow
  if (rounded && metric == Metric::manhattan) {
    // Rounding moves the sum by up to 2^-24 of both vectors' magnitudes: twice the query's, and the sum
    // itself.
    relative += 0x1p-23;
    slack += 0x1p-22 * std::sqrt(dimension * squares);
  } else if (rounded) {
    // Rounding moves the distance d by up to e = 2^-23 |query| and a share of d, and 2de <= t d^2 + e^2 / t.
    constexpr double share = 0x1p-10;
    relative += share + 0x1p-21;
    slack += metric == Metric::cosine ? 0x1p-45 / share + 16 * float64_rounding(dimension)
                                      : 0x1p-45 / share * squares;
  }
  return {static_cast<float>(1 - relative), static_cast<float>(1 + 2 * relative),
          slack > FLT_MAX ? HUGE_VALF : static_cast<float>(slack)};
}

}  // namespace nearcode::kernels
