// Chooses each query's threshold from its sample, a warp to a query.
#include "kernels/cuda/select.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int warps = 4;

__global__ __launch_bounds__(warps* warp_size) void threshold_kernel(Slots slots, int rank) {
  __shared__ Select<warp_size> selects[warps];
  follow_previous_kernel();
  const std::int64_t slot = grid_thread() / warp_size;
  if (slot >= slots.count) return;
  const float* bins = slots.bins + slot * slots.bin_count;
  const float sampled = selects[threadIdx.x / warp_size].largest([&](int bin) { return bins[bin]; },
                                                                 slots.bin_count, rank, rank / 32);
  if (warp_lane() == 0) slots.thresholds[slot] = fmaxf(slots.thresholds[slot], sampled);
}

}  // namespace

void raise_thresholds(Queue queue, const Slots& slots, int rank) {
  launch_chained(threshold_kernel, queue, blocks_for(slots.count, warps), warps * warp_size, 0, slots, rank);
}

}  // namespace nearcode::kernels::cuda
