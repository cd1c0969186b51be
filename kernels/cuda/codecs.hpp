#pragma once

#include "kernels/codecs/jobs.hpp"
#include "kernels/cuda/launch.hpp"

namespace nearcode::kernels::cuda {

/// Queues a job that has at least one item.
void run_codec_job(Queue queue, const codecs::Job& job);

}  // namespace nearcode::kernels::cuda
