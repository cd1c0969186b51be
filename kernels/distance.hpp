// The float64 arithmetic that defines every answer, on the host and on the device.
//
// A sum over the dimensions has eight partial sums. Element i goes to partial sum i mod 8, in rising order,
// with one rounded addition. They are then folded in halves: 0..3 += 4..7, 0..1 += 2..3, 0 += 1. Eight
// lanes of a warp and one or two SIMD registers both follow that order at full speed. Padding with zeros
// changes no result. Nothing here has a product beside a sum that a compiler could contract.
//
// Rows are ordered by a *key*, of which smaller is nearer, and then by id.
#pragma once

#include <bit>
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

struct AddAbsoluteDifference {
  NEARCODE_SHARED double operator()(double sum, double left, double right) const {
    return sum + std::fabs(left - right);
  }
};

NEARCODE_SHARED int count_bits(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __popc(bits);
#else
  return std::popcount(bits);
#endif
}

/// The values are bytes. The sum is exact, so a kernel may count the bits in any order.
struct AddDifferingBits {
  NEARCODE_SHARED double operator()(double sum, double left, double right) const {
    return sum + count_bits(static_cast<std::uint32_t>(static_cast<int>(left) ^ static_cast<int>(right)));
  }
};

/// Calls `function` with the one of the four above whose sum is behind the key of `metric`.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Function>
NEARCODE_SHARED auto with_sum_of(Metric metric, Function&& function) {
  if (is_euclidean(metric)) return function(AddSquaredDifference());
  if (metric == Metric::manhattan) return function(AddAbsoluteDifference());
  if (metric == Metric::hamming) return function(AddDifferingBits());
  return function(AddProduct());
}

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

/// The key from the metric's ordered sum. The vectors' own ordered sums of squares matter under cosine alone.
NEARCODE_SHARED double key_of(Metric metric, double sum, double query_squares, double row_squares) {
  if (metric == Metric::cosine) return cosine_distance(sum, query_squares, row_squares);
  return metric == Metric::inner_product ? 0 - sum : sum;  // 0 - x is never -0
}

NEARCODE_SHARED double distance_of(Metric metric, double key) {
  if (metric == Metric::euclidean) return std::sqrt(key);
  return metric == Metric::inner_product ? 0 - key : key;
}

/// The metric with the same keys whose distances round nothing. Its `distance_of` is its own inverse.
NEARCODE_SHARED constexpr Metric without_root(Metric metric) {
  return metric == Metric::euclidean ? Metric::sqeuclidean : metric;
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
