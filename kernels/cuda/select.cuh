// Finds the k-th largest of some floats with one warp, by narrowing histograms over their range.
#pragma once

#include <cub/warp/warp_scan.cuh>

#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {

class WarpSelect {
 public:
  /// One of `value(0)` to `value(count - 1)` that at least `rank` of them reach, and, ties aside, at most
  /// `rank + spare`. Minus infinity if there are fewer than `rank`. None may be NaN.
  template <class Value>
  __device__ float largest(Value value, int count, int rank, int spare) {
    if (rank > count) return -HUGE_VALF;
    const auto for_each_key = [&](auto function) {
#pragma unroll 4
      for (int i = warp_lane(); i < count; i += warp_size) function(to_ordered(value(i)));
    };
    unsigned low = ~0U;
    unsigned high = 0;
    for_each_key([&](unsigned key) { low = min(low, key), high = max(high, key); });
    low = fold<warp_size>(whole_warp, low, Smaller());
    high = fold<warp_size>(whole_warp, high, Larger());

    for (int in_range = count; low < high && in_range - rank > spare;) {
      const int shift = max(0, 32 - bin_bits - __clz(static_cast<int>(high - low)));
      for (int i = 0; i < bins_per_lane; ++i) histogram_[i * warp_size + warp_lane()] = 0;
      __syncwarp();
      for_each_key([&](unsigned key) {
        if (key - low <= high - low) atomicAdd(&histogram_[(key - low) >> shift], 1);
      });
      __syncwarp();
      const int bin = bin_of_rank(rank);
      in_range = histogram_[bin];
      __syncwarp();
      low += static_cast<unsigned>(bin) << shift;
      high = low + min(high - low, (1U << shift) - 1);
    }

    unsigned least = high;
    for_each_key([&](unsigned key) { least = key >= low ? min(least, key) : least; });
    return from_ordered(fold<warp_size>(whole_warp, least, Smaller()));
  }

 private:
  static constexpr int bin_bits = 8;
  static constexpr int bins = 1 << bin_bits;
  static constexpr int bins_per_lane = bins / warp_size;

  /// The bin that holds the `rank`-th largest. `rank` becomes its rank within that bin.
  __device__ int bin_of_rank(int& rank) {
    int bin = bins - 1 - warp_lane() * bins_per_lane;
    int own = 0;
    for (int i = 0; i < bins_per_lane; ++i) own += histogram_[bin - i];
    int above = 0;
    cub::WarpScan<int>(scan_space_).ExclusiveSum(own, above);
    const bool is_here = above < rank && rank <= above + own;
    if (is_here) {
      for (; above + histogram_[bin] < rank; --bin) above += histogram_[bin];
    }
    const int owner = __ffs(static_cast<int>(__ballot_sync(whole_warp, is_here))) - 1;
    rank -= __shfl_sync(whole_warp, above, owner);
    return __shfl_sync(whole_warp, bin, owner);
  }

  int histogram_[bins];
  cub::WarpScan<int>::TempStorage scan_space_;
};

}  // namespace nearcode::kernels::cuda
