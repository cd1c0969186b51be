#pragma once

#include "kernels/cuda/layout.hpp"

namespace nearcode::kernels::cuda {

/// Headers are copied whole, so their padding is written too.
__device__ inline void write_terms(TileTerms& terms, const RowTerms& worst, float scale) {
  memset(&terms, 0, sizeof terms);
  terms.rows = worst;
  terms.scale = scale;
  terms.inverse_scale = 1 / scale;
}

}  // namespace nearcode::kernels::cuda
