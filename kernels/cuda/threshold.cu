// Chooses each query's threshold from its sample, a warp to a query, or a block if they are few.
#include "kernels/cuda/select.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = 256;

template <int QueryThreads>
__global__ __launch_bounds__(threads) void threshold_kernel(Slots slots, int rank) {
  __shared__ Select<QueryThreads> selects[threads / QueryThreads];
  follow_previous_kernel();
  const std::int64_t slot = grid_thread() / QueryThreads;
  if (slot >= slots.count) return;
  const float* bins = slots.bins + slot * slots.bin_count;
  const float from_bar = slots.thresholds[slot];
  const float sampled = selects[threadIdx.x / QueryThreads].largest([&](int bin) { return bins[bin]; },
                                                                    slots.bin_count, rank, rank / 32);
  if (threadIdx.x % QueryThreads == 0) slots.thresholds[slot] = fmaxf(from_bar, sampled);
}

}  // namespace

void raise_thresholds(Queue queue, const Slots& slots, int rank) {
  const bool are_few = slots.count <= 4 * queue.processors;
  launch_chained(are_few ? threshold_kernel<threads> : threshold_kernel<warp_size>, queue,
                 blocks_for(slots.count, are_few ? 1 : threads / warp_size), threads, 0, slots, rank);
}

}  // namespace nearcode::kernels::cuda
