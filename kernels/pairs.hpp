// The arithmetic of `pairwise` that host and device share.
//
// A Euclidean or cosine distance is first estimated from a product. Its error is a few roundings of the two
// squared lengths, so it has a small relative error unless most of those lengths cancel. An entry where they
// do, or where a square leaves the type's range, is *doubtful*, and is computed again from float64
// differences.
#pragma once

#include <limits>

#include "kernels/distance.hpp"

namespace nearcode::kernels {

/// What is summed over the dimensions.
enum class Term { product, squared_difference, absolute_difference, differing_bits };

NEARCODE_SHARED Term term_for(Metric metric, std::int64_t dimension) {
  // In few dimensions many pairs cancel, and writing the matrix takes longer than any sum.
  constexpr std::int64_t few_dimensions = 16;
  if (metric == Metric::manhattan) return Term::absolute_difference;
  if (metric == Metric::hamming) return Term::differing_bits;
  return is_euclidean(metric) && dimension <= few_dimensions ? Term::squared_difference : Term::product;
}

inline bool is_transposed(const Vectors& view) { return view.row_stride == 1 && view.column_stride != 1; }

/// Part of the result, in the memory of the device that computes it. Pitches count elements.
struct Tile {
  void* data;
  ElementType type;
  std::int64_t row_pitch;
  std::int64_t pair_pitch;

  [[nodiscard]] Tile from(std::int64_t pair, std::int64_t row, std::int64_t column) const {
    const std::int64_t offset = pair * pair_pitch + row * row_pitch + column;
    return {static_cast<char*>(data) + offset * static_cast<std::int64_t>(size_of(type)), type, row_pitch,
            pair_pitch};
  }
};

/// Euclidean products are taken about a centre, so that an offset common to all rows does not cancel. It is
/// the median of five values `step` apart, which ignores an outlier and keeps whole numbers whole.
template <class T>
NEARCODE_SHARED auto centre_of(const T* values, std::int64_t step) {
  using Value = decltype(widen(*values));
  const auto low = [](Value left, Value right) { return left < right ? left : right; };
  const auto high = [](Value left, Value right) { return left < right ? right : left; };
  Value five[5];
  for (int i = 0; i < 5; ++i) five[i] = widen(values[i * step]);
  const Value lower = high(low(five[0], five[1]), low(five[2], five[3]));
  const Value upper = low(high(five[0], five[1]), high(five[2], five[3]));
  return high(low(lower, upper), low(high(lower, upper), five[4]));
}

NEARCODE_SHARED std::int64_t centre_step(const Vectors& rows) {
  return (rows.rows - 1) / 4 * rows.row_stride;
}

/// Each returns a distance, or `doubtful`.
template <class T>
struct Estimates {
  static constexpr T doubtful = -1;
  static constexpr T least_share = T{1} / 16;  ///< of the squared lengths, that must be left
  static constexpr T least_squares = sizeof(T) == sizeof(float) ? T(0x1p-90) : T(0x1p-900);
  static constexpr T most_squares = std::numeric_limits<T>::max() / 4;

  /// What `from_product` needs to know of a row. NaN makes all of its entries doubtful.
  NEARCODE_SHARED static T measure(Metric metric, double squares) {
    if (!(squares <= most_squares)) return std::numeric_limits<T>::quiet_NaN();
    if (metric != Metric::cosine) return static_cast<T>(squares);
    return squares > least_squares ? static_cast<T>(1 / std::sqrt(squares))
                                   : std::numeric_limits<T>::quiet_NaN();
  }

  NEARCODE_SHARED static T from_squares(Metric metric, T squares, T least = least_squares) {
    const T distance = metric == Metric::euclidean ? std::sqrt(std::fabs(squares)) : squares;
    const T checked = squares <= most_squares ? distance : doubtful;
    return squares > least ? checked : doubtful;
  }

  NEARCODE_SHARED static T from_product(Metric metric, T product, T left, T right) {
    if (metric == Metric::cosine) {
      const T distance = 1 - product * (left * right);
      return distance > least_share ? (distance < 2 ? distance : 2) : doubtful;
    }
    const T lengths = left + right;
    return from_squares(metric, lengths - 2 * product, lengths * least_share + least_squares);
  }
};

/// The distance of a doubtful entry. Under cosine, `differences` is summed over the unit vectors, and half of
/// it is 1 - cos without the cancellation. The squares, of the vectors as given, matter under cosine alone.
NEARCODE_SHARED double careful_distance(Metric metric, double differences, double left_squares,
                                        double right_squares) {
  if (metric != Metric::cosine) return distance_of(metric, differences);
  if (left_squares < least_squares_for_cosine || right_squares < least_squares_for_cosine) return 1;
  return differences < 4 ? differences / 2 : 2;
}

}  // namespace nearcode::kernels
