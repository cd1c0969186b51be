// The float64 arithmetic that defines every answer, on the host and on the device.
//
// A sum over the dimensions has eight partial sums. Element i goes to partial sum i mod 8, in rising order,
// with one fused multiply-add. They are then folded in halves: 0..3 += 4..7, 0..1 += 2..3, 0 += 1. Eight
// lanes of a warp and one or two SIMD registers both follow that order at full speed. Padding with zeros
// changes no result. Nothing here has a product beside a sum that a compiler could contract.
//
// Rows are ordered by a *key*, of which smaller is nearer, and then by id.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/elements.hpp"
#include "nearcode/views.hpp"

namespace nearcode::kernels {

inline constexpr int partial_sums = 8;

NEARCODE_SHARED constexpr bool is_euclidean(Metric metric) {
  return metric == Metric::sqeuclidean || metric == Metric::euclidean;
}

struct AddSquaredDifference {
  NEARCODE_SHARED double operator()(double sum, double left, double right) const {
    const double difference = left - right;
    return std::fma(difference, difference, sum);
  }
};

struct AddProduct {
  NEARCODE_SHARED double operator()(double sum, double left, double right) const {
    return std::fma(left, right, sum);
  }
};

/// The whole sum on one thread.
template <class Add, class Left, class Right>
NEARCODE_SHARED double ordered_sum(Add add, const Left* left, const Right* right, std::int64_t dimension) {
  double sums[partial_sums] = {};
  std::int64_t first = 0;
  for (; first + partial_sums <= dimension; first += partial_sums) {
    for (int lane = 0; lane < partial_sums; ++lane) {
      sums[lane] = add(sums[lane], widen(left[first + lane]), widen(right[first + lane]));
    }
  }
  for (int lane = 0; first + lane < dimension; ++lane) {
    sums[lane] = add(sums[lane], widen(left[first + lane]), widen(right[first + lane]));
  }
  return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

/// Under cosine, a vector whose sum of squares is below this counts as zero. Only float64 can get so small.
inline constexpr double least_squares_for_cosine = 0x1p-960;

NEARCODE_SHARED double cosine_distance(double product, double left_squares, double right_squares) {
  if (left_squares < least_squares_for_cosine || right_squares < least_squares_for_cosine) return 1;
  // A power of two keeps the product of the squares from underflowing and changes no digit.
  const double lift = left_squares * right_squares < 0x1p-900 ? 0x1p500 : 1;
  const double cosine = product * lift / std::sqrt((left_squares * lift) * (right_squares * lift));
  return std::fmin(std::fmax(1 - cosine, 0.0), 2.0);
}

/// The key from the ordered sum: of squared differences for the Euclidean metrics, otherwise of products.
/// The vectors' own ordered sums of squares matter under cosine alone.
NEARCODE_SHARED double key_of(Metric metric, double sum, double query_squares, double row_squares) {
  if (metric == Metric::cosine) return cosine_distance(sum, query_squares, row_squares);
  return metric == Metric::inner_product ? 0 - sum : sum;  // 0 - x is never -0
}

NEARCODE_SHARED double distance_of(Metric metric, double key) {
  if (metric == Metric::euclidean) return std::sqrt(key);
  return metric == Metric::inner_product ? 0 - key : key;
}

struct Neighbor {
  double key;
  std::int32_t row;

  NEARCODE_SHARED friend bool operator<(const Neighbor& left, const Neighbor& right) {
    return left.key < right.key || (left.key == right.key && left.row < right.row);
  }
};

/// Pads a result. It sorts after every row.
NEARCODE_SHARED Neighbor no_neighbor() { return {HUGE_VAL, -1}; }

NEARCODE_SHARED void write_result(const Results& results, Metric metric, std::int64_t query,
                                  std::int64_t rank, Neighbor neighbor) {
  const std::int64_t place = query * results.k + rank;
  const double distance = distance_of(metric, neighbor.key);
  results.ids[place] = neighbor.row;
  if (results.distance_type == ElementType::float64) {
    static_cast<double*>(results.distances)[place] = distance;
  } else {
    static_cast<float*>(results.distances)[place] = static_cast<float>(distance);
  }
}

}  // namespace nearcode::kernels
