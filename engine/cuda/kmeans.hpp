#pragma once

#include "kernels/kmeans/tasks.hpp"
#include "nearcode/context.hpp"

namespace nearcode::engine::cuda {

/// Queues a task on the context's stream.
void run_kmeans_task(const Context& context, int ordinal, const kernels::kmeans::Task& task);

}  // namespace nearcode::engine::cuda
