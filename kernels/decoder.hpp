// The rows that an index of codes searches, one value at a time. This defines them on every device.
//
// A row is its list's centroid plus what its code decodes to, added in float32. Under `opq` both lie in the
// rotated space.
#pragma once

#include <cmath>

#include "kernels/codecs/layout.hpp"

namespace nearcode::kernels {

struct Decoder {
  /// Tables and centroids are padded with zeros to a multiple of this many columns.
  static constexpr int padding = 64;

  codecs::CodeLayout layout = {};
  int width = 0;                 ///< the padded dimension
  int stages = 1;                ///< the codewords that are summed in a column
  bool is_scalar = false;        ///< the table holds each column's lowest level, and then its step
  bool has_fours = false;        ///< each four columns from a multiple of four share their indices
  const float* table = nullptr;  ///< (stages, codewords, width)
  const std::int32_t* indices =
      nullptr;  ///< for each column, the index of the code that its first stage reads

  [[nodiscard]] NEARCODE_SHARED int read(const std::uint8_t* code, int index) const {
    return layout.bits == 8 ? code[index] : layout.read(code, 1, index);
  }

  /// The row of the table that `index` of a code names in a stage.
  [[nodiscard]] NEARCODE_SHARED const float* codeword(const std::uint8_t* code, int index, int stage) const {
    return table + std::int64_t{(stage << layout.bits) + read(code, index + stage)} * width;
  }

  NEARCODE_SHARED float operator()(const std::uint8_t* code, const float* centroid, int column) const {
    const int index = indices[column];
    if (is_scalar)
      return centroid[column] +
             std::fma(static_cast<float>(read(code, index)), table[width + column], table[column]);
    float sum = codeword(code, index, 0)[column];
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int stage = 1; stage < stages; ++stage) sum += codeword(code, index, stage)[column];
    return centroid[column] + sum;
  }
};

}  // namespace nearcode::kernels
