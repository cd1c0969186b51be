// One least-squares fit, by a crew: a core of the CPU, or a block of a GPU.
//
// Householder reflections fold the samples, a block at a time, into a triangle [R | Z] that has the same
// solutions as [X | Y]. If |R| |R^-1| proves that no singular value is near the cutoff, back substitution
// ends the fit. Otherwise Jacobi rotations make R's rows orthogonal, which turns row i into s_i v_i', and the
// shortest solution is the sum of v_i z_i / s_i over the singular values that count. A model with fewer
// samples than features starts at the rotations.
//
// A crew has `member()` of `size()`, the barriers `meet()` and `any(flag)`, `dot` and `add_multiple`
// for one member's vectors, and `did(operations)`, which may throw to cancel. Its members all take the same
// branches around barriers.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "kernels/elements.hpp"
#include "nearcode/views.hpp"

namespace nearcode::kernels {

/// The rank of a model that holds an unacceptable value.
inline constexpr std::int64_t refused_rank = -1;

/// Models, and where their results go, all in the memory of the device that fits them.
struct Models {
  VectorSets x;
  VectorSets y;
  double cutoff;
  double* coefficients;
  std::int64_t* ranks;
};

/// The workspace of one fit, in float64 values. Odd pitches keep a GPU's lanes in different banks.
struct FitLayout {
  std::int64_t samples;
  int features;
  int targets;
  int block_samples;
  int block_pitch;

  [[nodiscard]] NEARCODE_SHARED bool is_wide() const { return samples < features; }
  [[nodiscard]] NEARCODE_SHARED int columns() const { return features + targets; }
  [[nodiscard]] NEARCODE_SHARED int rows() const { return is_wide() ? static_cast<int>(samples) : features; }
  [[nodiscard]] NEARCODE_SHARED int pitch() const { return columns() | 1; }
  [[nodiscard]] NEARCODE_SHARED int block_size() const { return is_wide() ? 0 : columns() * block_pitch; }
  [[nodiscard]] NEARCODE_SHARED int size() const { return block_size() + rows() * pitch() + 2 * columns(); }
};

template <class Crew>
class Fit {
 public:
  NEARCODE_SHARED Fit(Crew& crew, const FitLayout& layout, double* workspace)
      : crew_(crew),
        layout_(layout),
        block_(workspace),
        system_(block_ + layout.block_size()),
        sums_(system_ + layout.rows() * layout.pitch()) {}

  NEARCODE_SHARED void run(const Models& models, std::int64_t model) {
    Input x{models.x.first, model * models.x.stride};
    Input y{models.y.first, model * models.y.stride};
    std::int64_t rank = refused_rank;
    if (reduce(x, y)) {
      double* coefficients = models.coefficients + model * layout_.features * layout_.targets;
      const double gain = x.gain / y.gain;
      rank = !layout_.is_wide() && has_full_rank(models.cutoff) ? substitute(gain, coefficients)
                                                                : shortest(models.cutoff, gain, coefficients);
    }
    if (crew_.member() == 0) models.ranks[model] = rank;
    crew_.meet();
  }

 private:
  struct Input {
    const Vectors& vectors;
    std::int64_t offset;
    double gain = 1;
    bool is_sizeable = false;
    bool is_refused = false;
  };

  [[nodiscard]] NEARCODE_SHARED double* row(int number) const { return system_ + number * layout_.pitch(); }

  /// Fills the system. Values so small that their squares would underflow are read again, magnified.
  NEARCODE_SHARED bool reduce(Input& x, Input& y) {
    for (;;) {
      const int size = layout_.rows() * layout_.pitch();
      for (int i = crew_.member(); i < size; i += crew_.size()) system_[i] = 0;
      crew_.meet();
      const bool is_wide = layout_.is_wide();
      const int step = is_wide ? layout_.rows() : layout_.block_samples;
      const int sample_pitch = is_wide ? layout_.pitch() : 1;
      const int column_pitch = is_wide ? 1 : layout_.block_pitch;
      double* to = is_wide ? system_ : block_;
      for (std::int64_t first = 0; first < layout_.samples; first += step) {
        const auto count = static_cast<int>(layout_.samples - first < step ? layout_.samples - first : step);
        load(x, first, count, to, sample_pitch, column_pitch);
        load(y, first, count, to + layout_.features * column_pitch, sample_pitch, column_pitch);
        crew_.meet();
        if (!is_wide) fold_block(count);
      }
      if (crew_.any(x.is_refused || y.is_refused)) return false;
      const bool x_grew = magnify(x);
      if (!magnify(y) && !x_grew) return true;
    }
  }

  NEARCODE_SHARED bool magnify(Input& input) {
    if (crew_.any(input.is_sizeable) || input.gain >= 0x1p800) return false;
    input.gain *= 0x1p400;
    return true;
  }

  NEARCODE_SHARED void load(Input& input, std::int64_t first, int count, double* to, int sample_pitch,
                            int column_pitch) {
    const Vectors& from = input.vectors;
    const double gain = input.gain;
    const auto columns = static_cast<int>(from.dimension);
    bool is_sizeable = false;
    bool is_refused = false;
    with_elements(from.data, from.type, [&](const auto* values) {
      for (int sample = crew_.member(); sample < count; sample += crew_.size()) {
        const auto* own = values + input.offset + (first + sample) * from.row_stride;
        for (int column = 0; column < columns; ++column) {
          const double value = gain * widen(own[column * from.column_stride]);
          is_sizeable |= std::fabs(value) >= 0x1p-300;
          is_refused |= !is_acceptable(value);
          to[sample * sample_pitch + column * column_pitch] = value;
        }
      }
    });
    input.is_sizeable |= is_sizeable;
    input.is_refused |= is_refused;
  }

  /// Reflection j mixes row j of the triangle with the block, and empties the block's column j.
  NEARCODE_SHARED void fold_block(int count) {
    const int columns = layout_.columns();
    for (int j = 0; j < layout_.features; ++j) {
      const double* pivot = block_ + j * layout_.block_pitch;
      for (int column = j + crew_.member(); column < columns; column += crew_.size())
        sums_[column] = crew_.dot(pivot, block_ + column * layout_.block_pitch, count);
      crew_.meet();
      double* top = row(j);
      double diagonal = top[j];
      if (sums_[j] > 0x1p-900) {
        const double length = std::sqrt(std::fma(diagonal, diagonal, sums_[j]));
        const double reflected = diagonal > 0 ? -length : length;
        const double head = diagonal - reflected;
        const double scale = 1 / (reflected * head);
        for (int column = j + 1 + crew_.member(); column < columns; column += crew_.size()) {
          const double share = std::fma(head, top[column], sums_[column]) * scale;
          top[column] = std::fma(share, head, top[column]);
          crew_.add_multiple(share, pivot, block_ + column * layout_.block_pitch, count);
        }
        diagonal = reflected;
      }
      crew_.meet();
      if (crew_.member() == 0) top[j] = diagonal;
      crew_.did(count * (columns - j));
    }
    crew_.meet();
  }

  /// The Frobenius norms of R and its inverse bound the condition number from above. Column c of the inverse
  /// borrows the zeros of row c.
  NEARCODE_SHARED bool has_full_rank(double cutoff) {
    const int features = layout_.features;
    for (int c = crew_.member(); c < features; c += crew_.size()) {
      double* inverse = row(c);
      const double last = 1 / inverse[c];
      for (int i = c - 1; i >= 0; --i) {
        const double* above = row(i);
        inverse[i] =
            -std::fma(above[c], last, crew_.dot(above + i + 1, inverse + i + 1, c - i - 1)) / above[i];
      }
      sums_[c] = std::fma(last, last, crew_.dot(inverse, inverse, c));
      sums_[features + c] = crew_.dot(inverse + c, inverse + c, features - c);
      for (int i = 0; i < c; ++i) inverse[i] = 0;
      crew_.did(c * c / 2);
    }
    crew_.meet();
    const double condition = std::sqrt(total(sums_, features) * total(sums_ + features, features));
    return crew_.any(condition * std::fmax(cutoff, DBL_EPSILON) < 0.5);
  }

  NEARCODE_SHARED static double total(const double* values, int count) {
    double sum = 0;
    for (int i = 0; i < count; ++i) sum += values[i];
    return sum;
  }

  /// A target belongs to one member throughout.
  NEARCODE_SHARED int substitute(double gain, double* coefficients) {
    const int features = layout_.features;
    const int targets = layout_.targets;
    for (int i = features - 1; i >= 0; --i) {
      double* own = row(i);
      for (int k = i + 1; k < features; ++k) {
        const double weight = -own[k];
        const double* solved = row(k) + features;
        for (int t = crew_.member(); t < targets; t += crew_.size())
          own[features + t] = std::fma(weight, solved[t], own[features + t]);
      }
      for (int t = crew_.member(); t < targets; t += crew_.size()) {
        own[features + t] /= own[i];
        coefficients[std::int64_t{i} * targets + t] = own[features + t] * gain;
      }
      crew_.did((features - i) * targets);
    }
    return features;
  }

  NEARCODE_SHARED void measure_rows() {
    for (int i = crew_.member(); i < layout_.rows(); i += crew_.size())
      sums_[i] = crew_.dot(row(i), row(i), layout_.features);
    crew_.meet();
  }

  /// Makes two rows orthogonal, and returns whether they were not yet. `sums_` has their squared lengths.
  NEARCODE_SHARED bool rotate(int first, int second, double negligible) {
    if (sums_[first] <= negligible || sums_[second] <= negligible) return false;
    const int features = layout_.features;
    double* left = row(first);
    double* right = row(second);
    const double product = crew_.dot(left, right, features);
    if (std::fabs(product) <= DBL_EPSILON * std::sqrt(features * sums_[first]) * std::sqrt(sums_[second]))
      return false;
    const double ratio = (sums_[second] - sums_[first]) / (2 * product);
    const double tangent =
        std::copysign(1 / (std::fabs(ratio) + std::sqrt(std::fma(ratio, ratio, 1.0))), ratio);
    const double cosine = 1 / std::sqrt(std::fma(tangent, tangent, 1.0));
    for (int i = 0, columns = layout_.columns(); i < columns; ++i) {
      const double old_left = left[i];
      left[i] = cosine * std::fma(-tangent, right[i], old_left);
      right[i] = cosine * std::fma(tangent, old_left, right[i]);
    }
    sums_[first] = crew_.dot(left, left, features);
    sums_[second] = crew_.dot(right, right, features);
    return true;
  }

  /// Every two rows meet once in a sweep, in rounds of disjoint pairs as in a tournament.
  NEARCODE_SHARED void orthogonalize() {
    constexpr int most_sweeps = 100;  // convergence is quadratic, and takes about ten
    const int rows = layout_.rows();
    measure_rows();
    const double negligible = total(sums_, rows) * (DBL_EPSILON * DBL_EPSILON / 4) / (rows + 1);
    const int rounds = (rows - 1) | 1;
    bool has_rotated = rows > 1;
    for (int sweep = 0; crew_.any(has_rotated) && sweep < most_sweeps; ++sweep) {
      has_rotated = false;
      for (int round = 0; round < rounds; ++round) {
        for (int pair = crew_.member(); pair <= rounds / 2; pair += crew_.size()) {
          const int second = pair == 0 ? rounds : (round + rounds - pair) % rounds;
          if (second < rows) has_rotated |= rotate((round + pair) % rounds, second, negligible);
        }
        crew_.meet();
        crew_.did(rows * layout_.columns());
      }
    }
  }

  NEARCODE_SHARED int shortest(double cutoff, double gain, double* coefficients) {
    orthogonalize();
    const int rows = layout_.rows();
    const int features = layout_.features;
    const int targets = layout_.targets;
    double largest = 0;
    for (int i = 0; i < rows; ++i) largest = std::fmax(largest, sums_[i]);
    const double share = std::fmax(cutoff, DBL_EPSILON);
    const double least = largest * share * share;
    for (std::int64_t place = crew_.member(); place < std::int64_t{features} * targets;
         place += crew_.size()) {
      const auto feature = static_cast<int>(place / targets);
      const auto target = static_cast<int>(features + place % targets);
      double sum = 0;
      for (int i = 0; i < rows; ++i) {
        if (sums_[i] > least) sum = std::fma(row(i)[feature] / sums_[i], row(i)[target], sum);
      }
      coefficients[place] = sum * gain;
      crew_.did(rows);
    }
    int rank = 0;
    for (int i = 0; i < rows; ++i) rank += sums_[i] > least ? 1 : 0;
    return rank;
  }

  Crew& crew_;
  FitLayout layout_;
  double* block_;   ///< [column][sample]
  double* system_;  ///< [R | Z], or all of a wide model
  double* sums_;
};

}  // namespace nearcode::kernels
