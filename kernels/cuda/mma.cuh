// The product of two swizzled slabs in shared memory, on the `mma.sync` of sm_80 and later.
#pragma once

#include "kernels/cuda/epilogues.cuh"

namespace nearcode::kernels::cuda::mma {

// clang-format off
#define NEARCODE_MMA(form, kind) \
  asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3]) \
      : "r"(queries.x), "r"(queries.y), "r"(queries.z), "r"(queries.w), "r"(low), "r"(high))
// clang-format on

// Each does sums += 16 queries x 8 rows over 32 bytes of each.

/// float16 or int8, by the type of the sums.
struct OfCodes {
  __device__ static void multiply(float* sums, uint4 queries, unsigned low, unsigned high) {
    NEARCODE_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  }
  __device__ static void multiply(int* sums, uint4 queries, unsigned low, unsigned high) {
    NEARCODE_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  }
};

/// Counts the bits that are set in both.
struct OfBits {
  __device__ static void multiply(int* sums, uint4 queries, unsigned low, unsigned high) {
    NEARCODE_MMA("m16n8k256.row.col.s32.b1.b1.s32.and.popc", "+r");
  }
};

struct Tf32 {
  __device__ static void multiply(float* sums, uint4 queries, unsigned low, unsigned high) {
    NEARCODE_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  }
};

/// Loads four matrices of 8 vectors by 16 bytes. Each lane names one vector's chunk.
__device__ inline uint4 load_matrices(const std::byte* slab, int vector, int chunk) {
  uint4 words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "r"(static_cast<unsigned>(__cvta_generic_to_shared(slab + swizzled(vector, chunk * 16)))));
  return words;
}

/// Adds the products of the warp's 16 queries and a tile's rows.
template <class Instruction, class Score>
__device__ void multiply_slab(Scores<Score>& scores, const std::byte* query_slab, const std::byte* row_slab,
                              int steps = slab_bytes / step_bytes) {
#if __CUDA_ARCH__ >= 800
  const int lane = warp_lane();
  const int first_query = static_cast<int>(threadIdx.x / warp_size) * warp_queries;
#pragma unroll
  for (int step = 0; step < slab_bytes / step_bytes; ++step) {
    if (step >= steps) break;
    const uint4 queries = load_matrices(query_slab, first_query + lane % 16, 2 * step + lane / 16);
#pragma unroll
    for (int first = 0; first < tile_rows; first += 16) {
      const uint4 rows = load_matrices(row_slab, first + lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2);
      Instruction::multiply(scores.values + first / 2, queries, rows.x, rows.y);
      Instruction::multiply(scores.values + first / 2 + 4, queries, rows.z, rows.w);
    }
  }
#else
  __trap();
#endif
}

}  // namespace nearcode::kernels::cuda::mma
