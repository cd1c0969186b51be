// Finds the k-th largest of some floats with a warp or a whole block, by narrowing histograms over their
// range.
#pragma once

#include <cub/warp/warp_scan.cuh>

#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {

template <int Threads>
class Select {
 public:
  /// One of `value(0)` to `value(count - 1)` that at least `rank` of them reach, and, ties aside, at most
  /// `rank + spare`. NaN does not count. Minus infinity if there are fewer than `rank`.
  template <class Value>
  __device__ float largest(Value value, int count, int rank, int spare) {
    const auto for_each_key = [&](auto function) {
      constexpr int in_flight = 8;
#pragma unroll 1
      for (int first = thread(); first < count; first += in_flight * Threads) {
        float values[in_flight];
#pragma unroll
        for (int i = 0; i < in_flight; ++i) values[i] = value(min(first + i * Threads, count - 1));
#pragma unroll
        for (int i = 0; i < in_flight; ++i) {
          if (first + i * Threads < count && !isnan(values[i])) function(to_ordered(values[i]));
        }
      }
    };
    unsigned low = ~0U;
    unsigned high = 0;
    int in_range = 0;
    for_each_key([&](unsigned key) {
      low = min(low, key);
      high = max(high, key);
      ++in_range;
    });
    low = reduce(low, Smaller());
    high = reduce(high, Larger());
    in_range = static_cast<int>(reduce(in_range, Sum()));
    if (rank > in_range) return -HUGE_VALF;

    while (low < high && in_range - rank > spare) {
      const int shift = max(0, 32 - bin_bits - __clz(static_cast<int>(high - low)));
      for (int bin = thread(); bin < bins; bin += Threads) histogram_[bin] = 0;
      synchronize();
      for_each_key([&](unsigned key) {
        if (key - low <= high - low) atomicAdd(&histogram_[(key - low) >> shift], 1);
      });
      synchronize();
      const int bin = bin_of_rank(rank);
      in_range = histogram_[bin];
      synchronize();
      low += static_cast<unsigned>(bin) << shift;
      high = low + min(high - low, (1U << shift) - 1);
    }

    unsigned least = high;
    for_each_key([&](unsigned key) { least = key >= low ? min(least, key) : least; });
    return from_ordered(reduce(least, Smaller()));
  }

 private:
  static constexpr int bin_bits = 8;
  static constexpr int bins = 1 << bin_bits;
  static constexpr int bins_per_lane = bins / warp_size;

  __device__ static int thread() { return static_cast<int>(threadIdx.x % Threads); }
  __device__ static void synchronize() { Threads == warp_size ? __syncwarp() : __syncthreads(); }

  /// Gives every thread the result.
  template <class Combine>
  __device__ unsigned reduce(unsigned value, Combine combine) {
    value = fold<warp_size>(value, combine);
    if constexpr (Threads > warp_size) {
      synchronize();
      if (warp_lane() == 0) of_warps_[thread() / warp_size] = value;
      synchronize();
      value = of_warps_[0];
#pragma unroll
      for (int warp = 1; warp < Threads / warp_size; ++warp) value = combine(value, of_warps_[warp]);
    }
    return value;
  }

  /// Each warp finds it for itself: the bin that holds the `rank`-th largest. `rank` becomes its rank within
  /// that bin.
  __device__ int bin_of_rank(int& rank) {
    int bin = bins - 1 - warp_lane() * bins_per_lane;
    int own = 0;
    for (int i = 0; i < bins_per_lane; ++i) own += histogram_[bin - i];
    int above = 0;
    cub::WarpScan<int>::TempStorage shuffles_need_none;
    cub::WarpScan<int>(shuffles_need_none).ExclusiveSum(own, above);
    const bool is_here = above < rank && rank <= above + own;
    if (is_here) {
      for (; above + histogram_[bin] < rank; --bin) above += histogram_[bin];
    }
    const int owner = __ffs(static_cast<int>(__ballot_sync(whole_warp, is_here))) - 1;
    rank -= __shfl_sync(whole_warp, above, owner);
    return __shfl_sync(whole_warp, bin, owner);
  }

  int histogram_[bins];
  unsigned of_warps_[Threads / warp_size];
};

}  // namespace nearcode::kernels::cuda
