// Many small, independent linear fits in one call (docs/matrices.md).
#pragma once

#include <cstdint>
#include <optional>

#include "nearcode/context.hpp"
#include "nearcode/views.hpp"

namespace nearcode {

/// The most that a model may have of both samples and features. Either alone may be larger.
inline constexpr std::int64_t max_model_rank = 2048;

/// Where `least_squares` writes: dense arrays in one memory.
struct Fits {
  double* coefficients = nullptr;  ///< [model][feature][target]
  std::int64_t* ranks = nullptr;   ///< [model]; may be null
  Device device = Device::cpu();
};

struct LeastSquaresOptions {
  /// Singular values up to this share of a model's largest count as zero. Without one it is NumPy's: 2^-52
  /// times the larger of the numbers of samples and features.
  std::optional<double> cutoff = {};
};

/// For each model m, finds in float64 the coefficients B that minimise |x[m] B - y[m]|, and the shortest such
/// B if there are many. `x[m]` is samples by features and `y[m]` samples by targets. Rows of zeros change no
/// fit, so models with fewer samples can be padded with them.
///
/// Returns the number of models whose rank is below the number of features.
NEARCODE_API std::int64_t least_squares(const Context& context, const VectorSets& x, const VectorSets& y,
                                        const Fits& fits, const LeastSquaresOptions& options = {});

}  // namespace nearcode
