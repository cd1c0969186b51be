// Runs the tasks of k-means, with a team of eight lanes for each item. Neighbouring teams take the same item
// of different problems: those are often slices of one row, and their atomics never meet.
#include "kernels/cuda/kmeans.hpp"
#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = 256;

/// An idle team repeats the last item, so that its warp stays converged, and writes nothing.
struct Lanes {
  bool is_idle;

  template <class Total, class Add>
  __device__ Total sum(std::int64_t count, Total total, const Add& add) const {
#pragma unroll 4
    for (int i = team_lane(); i < static_cast<int>(count); i += team_size) total = add(total, i);
    return fold<team_size>(total, Sum());
  }

  template <class Visit>
  __device__ void each(std::int64_t count, const Visit& visit) const {
    const int end = is_idle ? 0 : static_cast<int>(count);
#pragma unroll 4
    for (int i = team_lane(); i < end; i += team_size) visit(i);
  }

  [[nodiscard]] __device__ bool leads() const { return !is_idle && team_lane() == 0; }
  __device__ void meet() const { __syncwarp(); }

  __device__ void add(std::int64_t* at, std::int64_t value) const {
    atomicAdd(reinterpret_cast<unsigned long long*>(at), static_cast<unsigned long long>(value));
  }

  __device__ void raise(std::uint64_t* at, std::uint64_t value) const {
    if (value > *at) atomicMax(reinterpret_cast<unsigned long long*>(at), value);
  }
};

template <class Kind, class Value>
__global__ void __launch_bounds__(threads) task_kernel(const Kind task) {
  const std::int64_t last = task.problems * task.items - 1;
  const std::int64_t team = min(grid_thread() / team_size, last);
  const std::int64_t item = task.problems == 1 ? team : team / task.problems;
  task.template run<Value>(Lanes{grid_thread() / team_size > last}, team - item * task.problems, item);
}

}  // namespace

void run_kmeans_task(Queue queue, const kmeans::Task& task) {
  std::visit(
      [&]<class Kind>(const Kind& kind) {
        launch(kind.type == ElementType::float64 ? task_kernel<Kind, double> : task_kernel<Kind, float>,
               queue, blocks_for(kind.problems * kind.items, threads / team_size), threads, 0, kind);
      },
      task);
}

}  // namespace nearcode::kernels::cuda
