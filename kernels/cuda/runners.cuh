// The hits of a running best, for kernels that verify them themselves.
#pragma once

#include "kernels/cuda/epilogues.cuh"

namespace nearcode::kernels::cuda {

/// The earlier hits of a lane that were still in the running when a later one came. There are seldom any, so
/// they are in local memory.
struct Runners {
  static constexpr int capacity = 6;
  Hit (&hits)[2][capacity];
  int counts[2] = {0, 0};

  __device__ void keep(int side, const Hit& hit) { hits[side][min(counts[side]++, capacity - 1)] = hit; }
};

/// A query that had more hits than there is room for gets a threshold that none passes.
__device__ inline void drop_overflowed(RunningBest<Runners>& running) {
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const unsigned overflows = __ballot_sync(whole_warp, running.keeper.counts[side] > Runners::capacity);
    if ((overflows >> (warp_lane() & 28U) & 0xfU) == 0) continue;
    running.keeper.counts[side] = 0;
    running.thresholds[side] = HUGE_VALF;
  }
}

/// Whether the lane holds a row that is still in the running. If so, it is the last of `running.hits[side]`.
__device__ inline bool has_own_name(RunningBest<Runners>& running, int side) {
  Hit& hit = running.hits[side];
  Runners& runners = running.keeper;
  const auto is_live = [&] { return hit.members != 0 && hit.upper > running.thresholds[side]; };
  while (!is_live() && runners.counts[side] > 0) hit = runners.hits[side][--runners.counts[side]];
  return is_live();
}

/// Takes that row's name, or gives -1.
__device__ inline std::int32_t take_own_name(RunningBest<Runners>& running, int side) {
  if (!has_own_name(running, side)) return -1;
  const std::int32_t name = running.hits[side].last();
  running.hits[side].drop_last();
  return name;
}

}  // namespace nearcode::kernels::cuda
