#pragma once

#include "engine/site.hpp"
#include "kernels/codecs/jobs.hpp"

namespace nearcode::engine {

/// Does a job whose arrays are in the site's memory. On a GPU it is only queued.
void run(const Site& site, const kernels::codecs::Job& job);

}  // namespace nearcode::engine
