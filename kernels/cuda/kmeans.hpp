#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/kmeans/tasks.hpp"

namespace nearcode::kernels::cuda {

void run_kmeans_task(Queue queue, const kmeans::Task& task);

}  // namespace nearcode::kernels::cuda
