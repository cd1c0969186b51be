// The CPU's screen for `assign`: float32 products under the bound of kernels/assign_bound.hpp.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/assign_bound.hpp"

namespace nearcode::kernels::cpu {

/// A codebook as the screen reads it: for each group of codewords their biases, their first values, and so
/// on.
struct ScreenedCodebook {
  static constexpr int group = 4;

  ScreenedCodebook(const Vectors& codebook, Metric metric);

  AssignBound bound;
  std::int64_t groups;
  float reach = 0;
  std::vector<float> centre;
  std::vector<float> values;
};

/// Marks a row that the screen cannot settle.
inline constexpr std::int32_t in_doubt = -2;

/// Writes each row's nearest codeword, or `in_doubt`.
void screen_nearest(const ScreenedCodebook& codebook, const Vectors& rows, std::int32_t* codes);

}  // namespace nearcode::kernels::cpu
