// The product of two slabs of 128 vectors by a block of eight warps that fill the slabs themselves.
#pragma once

#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/mma.cuh"

namespace nearcode::kernels::cuda {

struct Slab {
  std::byte bytes[tile_rows * slab_bytes];
};

__device__ inline int block_warp() { return static_cast<int>(threadIdx.x / warp_size); }

/// Lets this thread's stores to shared memory be multiplied after the next barrier. It waits for loads too.
template <Route Multiplier>
__device__ void publish() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  if constexpr (Multiplier == Route::wgmma) ::cuda::ptx::fence_proxy_async(::cuda::ptx::space_shared);
#endif
}

/// `Instruction` names the type of the values, as in mma.cuh. Only `wgmma` leaves anything to finish.
template <Route Multiplier, class Instruction>
__device__ void start_multiplying(Scores<float>& scores, const Slab& queries, const Slab& rows, bool add) {
  if constexpr (Multiplier == Route::mma) {
    if (!add) scores = {};
    mma::multiply_slab<Instruction>(scores, queries.bytes, rows.bytes);
  } else {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    const unsigned left = hopper::matrix_address(queries.bytes + block_warp() / 4 * sizeof(Slab) / 2);
    const unsigned right = hopper::matrix_address(rows.bytes);
    hopper::begin_multiplying();
#pragma unroll
    for (int byte = 0; byte < slab_bytes; byte += step_bytes) {
      if constexpr (std::is_same_v<Instruction, mma::Tf32>) {
        hopper::multiply_tf32(scores.values, left + byte / 16, right + byte / 16, add || byte > 0 ? 1 : 0);
      } else {
        hopper::multiply(scores.values, left + byte / 16, right + byte / 16, add || byte > 0 ? 1 : 0);
      }
    }
    hopper::commit_multiplying();
#else
    __trap();
#endif
  }
}

template <Route Multiplier>
__device__ void finish_multiplying([[maybe_unused]] Scores<float>& scores) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  if constexpr (Multiplier == Route::wgmma) hopper::finish_multiplying(scores.values);
#endif
}

}  // namespace nearcode::kernels::cuda
