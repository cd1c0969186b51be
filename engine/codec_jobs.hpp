#pragma once

#include "engine/site.hpp"
#include "kernels/codecs/jobs.hpp"

namespace nearcode::engine {

/// Does a job whose arrays are in the site's memory. On a GPU it is only queued.
void run(const Site& site, const kernels::codecs::Job& job);

namespace cuda {
void run_codec_job(const Context& context, int ordinal, const kernels::codecs::Job& job);

/// Throws InvalidInput unless `data` is on the GPU that its view names.
void check_view(const Context& context, const char* what, const void* data, Device device);
}  // namespace cuda

}  // namespace nearcode::engine
