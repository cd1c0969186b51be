#pragma once

#include "engine/site.hpp"
#include "kernels/kmeans/tasks.hpp"

namespace nearcode::engine {

/// Does a task whose arrays are in the site's memory. On a GPU it is only queued.
void run(const Site& site, const kernels::kmeans::Task& task);

}  // namespace nearcode::engine
