// Vectors of packed bits, whose values are bytes in any element type.
//
// The tensor cores count the bits that two vectors share, and the number that differ is
// |query| + |row| - 2 shared. So `score = shared - |row| / 2`, with an offset of |query| and a span of 2.
#pragma once

#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {

/// Bytes `4 * word` and on, with zeros past the dimension.
template <class T>
__device__ unsigned word_of_bits(const T* values, int word, int dimension) {
  unsigned bits = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (4 * word + i < dimension) bits |= static_cast<unsigned>(values[4 * word + i]) << (8 * i);
  }
  return bits;
}

/// `Lanes` lanes write the first `dimension` values as vector `index` of `codes`, and count their set bits.
template <int Lanes, class T>
__device__ int encode_bits(const T* values, int dimension, const Codes& codes, int index) {
  int count = 0;
  for (int byte = 4 * (warp_lane() % Lanes); byte < codes.vector_bytes(); byte += 4 * Lanes) {
    const unsigned bits = word_of_bits(values, byte / 4, dimension);
    *reinterpret_cast<unsigned*>(codes.slab(index / codes.block_vectors, byte / slab_bytes) +
                                 swizzled(index % codes.block_vectors, byte % slab_bytes)) = bits;
    count += __popc(bits);
  }
  return fold<Lanes>(count, Sum());
}

}  // namespace nearcode::kernels::cuda
