// The bound of `assign`, whose screens take float32 vectors as they come, with no scale to choose.
// docs/assign.md derives it.
//
// With x and c a row and a codeword less a common centre, and X and C their sums of squares,
//
//     value = x.c + bias(C)      for the Euclidean metrics and, with no centre or bias, the inner product
//     value = x.c / sqrt(C)      for cosine, with no centre
//
// The larger value is the nearer, up to the error that `ends` gives.
#pragma once

#include "kernels/distance.hpp"

namespace nearcode::kernels {

/// `sets[head]`, for kernels too.
NEARCODE_SHARED Vectors head_of(const VectorSets& sets, std::int64_t head) {
  Vectors chosen = sets.first;
  chosen.data = static_cast<const char*>(chosen.data) +
                head * sets.stride * static_cast<std::int64_t>(size_of(chosen.type));
  return chosen;
}

/// One element of the centre: the mean of three medians of three, which a stray codeword does not move.
NEARCODE_SHARED float assign_centre(Metric metric, const Vectors& codebook, std::int64_t column) {
  if (!is_euclidean(metric)) return 0;
  float sample[9];
  with_elements(codebook.data, codebook.type, [&](const auto* values) {
    values += column * codebook.column_stride;
    const auto step =
        static_cast<std::int64_t>(static_cast<std::uint32_t>(codebook.rows) / 9) * codebook.row_stride;
    for (int i = 0; i < 9; ++i) sample[i] = static_cast<float>(widen(values[i * step]));
  });
  float sum = 0;
  for (int i = 0; i < 3; ++i) {
    const float low = std::fmin(sample[i], sample[i + 3]);
    sum += std::fmin(std::fmax(low, sample[i + 6]), std::fmax(sample[i], sample[i + 3]));
  }
  return std::fabs(sum) < 0x1p100F ? sum / 3 : 0;
}

/// A codeword's exact score is below `value + upper_shift` and above `value * lower_scale + lower_shift`.
struct AssignEnds {
  float upper_shift;
  float lower_scale;
  float lower_shift;

  /// A codeword with this value or less loses to one with `best`.
  [[nodiscard]] NEARCODE_SHARED float cut(float best) const {
    return best * lower_scale + lower_shift - upper_shift;
  }
};

class AssignBound {
 public:
  /// `is_tf32`: the factors are rounded to 11 bits and summed by tensor cores.
  NEARCODE_SHARED AssignBound(Metric metric, std::int64_t dimension, bool is_tf32)
      : metric_(metric),
        fine_(static_cast<float>(dimension + 16) * 0x1p-23F),
        product_((is_tf32 ? 0x1.004p-10F + 3 * fine_ : fine_) * (1 + 4 * fine_)),
        shrink_(product_ + 2 * fine_),
        scale_(1 / (1 - 4 * shrink_)) {}

  [[nodiscard]] NEARCODE_SHARED float bias(float squares) const {
    return is_euclidean(metric_) ? (shrink_ - 1) / 2 * squares : 0;
  }

  /// Infinite if float32 cannot screen the vector.
  [[nodiscard]] NEARCODE_SHARED static float length(float squares) {
    return squares <= most_squares ? std::sqrt(squares + least_squares) : HUGE_VALF;
  }

  /// The length of a codeword as it is multiplied.
  [[nodiscard]] NEARCODE_SHARED float reach(float squares) const {
    if (metric_ != Metric::cosine) return length(squares);
    return squares >= 0x1p-40F && squares <= most_squares ? 1 : HUGE_VALF;
  }

  /// For a row and the largest reach of some codewords. The shifts are NaN if either is infinite.
  [[nodiscard]] NEARCODE_SHARED AssignEnds ends(float row_length, float reach) const {
    const float floor = row_length + reach < HUGE_VALF ? least_squares : NAN;
    const float error = product_ * row_length * reach + floor;
    if (!is_euclidean(metric_)) return {error, 1, -error};
    // Among short codewords their longest bounds the error. Otherwise each one's own distance does.
    const bool are_short = reach <= 1.5F * row_length;
    const float squares = row_length * row_length;
    const float upper = are_short ? error + 0x1p-30F * squares : shrink_ / 2 * squares + floor;
    const float lower =
        are_short ? upper + shrink_ * reach * reach : (5 * shrink_ * squares + floor) * scale_;
    return {upper, are_short ? 1 : scale_, -lower};
  }

 private:
  static constexpr float most_squares = 0x1p100F;
  static constexpr float least_squares = 0x1p-100F;  ///< more than all that underflow can lose

  Metric metric_;
  float fine_;  ///< the relative error of a float32 sum over the dimensions, with room for 16 more roundings
  float product_;  ///< that of x.c, relative to |x| |c|
  float shrink_;
  float scale_;
};

/// The arguments of one call, all in the memory of the device that runs it. There is a codeword and a row.
struct Lookup {
  VectorSets codebooks;
  VectorSets rows;
  MatrixView<std::int64_t> codes;
  Metric metric;

  NEARCODE_SHARED void write(std::int64_t head, std::int64_t row, std::int64_t code) const {
    codes.data[head * codes.row_stride + row * codes.column_stride] = code;
  }
};

}  // namespace nearcode::kernels
