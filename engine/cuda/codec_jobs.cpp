#include "engine/codec_jobs.hpp"

#include "engine/cuda/transfer.hpp"
#include "kernels/cuda/codecs.hpp"

namespace nearcode::engine::cuda {

void run_codec_job(const Context& context, int ordinal, const kernels::codecs::Job& job) {
  const Gpu& device = Gpu::of(context, ordinal);
  const DeviceScope scope(ordinal);
  gpu::run_codec_job(device.queue(context.stream()), job);
}

void check_view(const Context& context, const char* what, const void* data, Device device) {
  Gpu::of(context, device.ordinal);  // says why, if there is no such GPU
  const DeviceScope scope(device.ordinal);
  check_on_device(what, data, device);
}

}  // namespace nearcode::engine::cuda
