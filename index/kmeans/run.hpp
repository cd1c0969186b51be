#pragma once

#include "engine/site.hpp"
#include "kernels/kmeans/tasks.hpp"

namespace nearcode::training {

namespace tasks = kernels::kmeans;
using engine::Array;
using engine::Site;

/// Runs a task on the site's threads, or queues it on its GPU.
void run(const Site& site, const tasks::Task& task);

/// Zeros a whole number of 256 bytes.
void clear(const Site& site, void* memory, std::size_t bytes);

}  // namespace nearcode::training
