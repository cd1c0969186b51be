#include "engine/cuda/kmeans.hpp"

#include "engine/cuda/runtime.hpp"
#include "kernels/cuda/kmeans.hpp"

namespace nearcode::engine::cuda {

void run_kmeans_task(const Context& context, int ordinal, const kernels::kmeans::Task& task) {
  const DeviceScope scope(ordinal);
  gpu::run_kmeans_task(Gpu::of(context, ordinal).queue(context.stream()), task);
}

}  // namespace nearcode::engine::cuda
