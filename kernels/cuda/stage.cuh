// Copies parts of vectors of any element type into shared memory, for the kernels that take differences.
#pragma once

#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {

/// Calls `store(place, column, value)` for `1 << width_bits` columns from `first_column` of the vectors that
/// `numbers` names. A column past the dimension is 0. All `Threads` of the block call it.
template <int Threads, int Count, class Store>
__device__ void stage_vectors(const Vectors& vectors, const int (&numbers)[Count], int first_column,
                              int width_bits, Store store) {
  const int column = static_cast<int>(threadIdx.x) & ((1 << width_bits) - 1);
  const bool is_inside = first_column + column < vectors.dimension;
  with_elements(vectors.data, vectors.type, [&](const auto* values) {
#pragma unroll 4
    for (int place = static_cast<int>(threadIdx.x) >> width_bits; place < Count;
         place += Threads >> width_bits) {
      store(place, column,
            is_inside ? widen(values[numbers[place] * vectors.row_stride + first_column + column]) : 0);
    }
  });
}

}  // namespace nearcode::kernels::cuda
