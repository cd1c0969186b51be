// Too few rows would leave most of the chip idle in lookup_tiles.cu. On Hopper a cluster of blocks then takes
// the same rows, each block with a *part* of the codebook, and they meet through distributed shared memory.
#pragma once

#include <cooperative_groups.h>

#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {

class Parts {
 public:
  /// The largest cluster that every Hopper card can run.
  static constexpr int most = 8;

  /// `room` is shared memory for two values of each thread, which nothing else needs once they meet.
  __device__ explicit Parts(void* room) : room_(room) {}

  __device__ static int count() { return static_cast<int>(gridDim.y); }
  __device__ static int own() { return static_cast<int>(blockIdx.y); }

  /// Combines each of two values with those that the same thread of the other blocks has. All threads call
  /// it.
  template <class T, class Combine>
  __device__ void fold([[maybe_unused]] T (&values)[2], [[maybe_unused]] Combine combine) const {
#if __CUDA_ARCH__ >= 900
    if (count() == 1) return;
    const auto cluster = cooperative_groups::this_cluster();
    T* const place = static_cast<T*>(room_) + 2 * threadIdx.x;
    __syncthreads();
    place[0] = values[0], place[1] = values[1];
    cluster.sync();
#pragma unroll
    for (int part = 0; part < most; ++part) {
      if (part >= count() || part == own()) continue;
      const T* const theirs = cluster.map_shared_rank(place, part);
      values[0] = combine(values[0], theirs[0]), values[1] = combine(values[1], theirs[1]);
    }
    cluster.sync();  // before a block writes again, or exits
#endif
  }

 private:
  void* room_;
};

}  // namespace nearcode::kernels::cuda
