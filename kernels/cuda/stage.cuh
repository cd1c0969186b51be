// Copies parts of vectors of any element type into shared memory, for the kernels that take differences.
#pragma once

#include <type_traits>

#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {

/// Calls `store(place, column, value)` for `1 << width_bits` columns from `first_column` of the vectors that
/// start at `offsets`. A column past the dimension is 0. All `Threads` of the block call it.
template <int Threads, int Count, class Store>
__device__ void stage_vectors(const Vectors& vectors, const std::int64_t (&offsets)[Count], int first_column,
                              int width_bits, Store store) {
  const int column = static_cast<int>(threadIdx.x) & ((1 << width_bits) - 1);
  const bool is_inside = first_column + column < vectors.dimension;
  with_elements(vectors.data, vectors.type, [&](const auto* values) {
    constexpr int in_flight = 8;
    const int step = Threads >> width_bits;
    values += first_column + (is_inside ? column : 0);
#pragma unroll 1
    for (int first = static_cast<int>(threadIdx.x) >> width_bits; first < Count; first += in_flight * step) {
      std::remove_cvref_t<decltype(*values)> loaded[in_flight];
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        loaded[i] = values[offsets[min(first + i * step, Count - 1)]];
      }
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        if (first + i * step < Count) store(first + i * step, column, is_inside ? widen(loaded[i]) : 0);
      }
    }
  });
}

}  // namespace nearcode::kernels::cuda
