// A screen in plain C++, one pair at a time, made of the functions in kernels/bound.hpp and
// kernels/difference_bound.hpp.
#pragma once

#include <vector>

#include "engine/frame.hpp"

namespace nearcode::tests {

using Vector = std::vector<double>;

/// What the screen says of one query and one row, beside the truth.
struct Screened {
  double key;
  long double exact;  ///< the exact score
  float estimate;
  float upper;
  kernels::ScoreScale scale;

  /// The part of the bound that the true error takes up.
  [[nodiscard]] double used() const { return static_cast<double>((exact - estimate) / (upper - estimate)); }
};

/// int8 and float16 screen products of codes, and float32 screens differences. float16 products are summed as
/// the coarsest tensor core does: four at a time, truncating.
Screened screen(const engine::CentredFrame& centred_frame, Precision precision, const Vector& query,
                const Vector& row);

}  // namespace nearcode::tests
