#include "engine/segments.hpp"

#include "engine/cuda/runtime.hpp"
#include "kernels/cuda/segments.hpp"

namespace nearcode::engine::cuda {
namespace {

gpu::Queue queue_of(const Site& site) {
  return Gpu::of(site.context(), site.device().ordinal).queue(site.context().stream());
}

}  // namespace

void fill_bytes(const Site& site, void* memory, int byte, std::size_t bytes) {
  const DeviceScope scope(site.device().ordinal);
  gpu::check(cudaMemsetAsync(memory, byte, bytes, site.context().stream()), "to fill memory");
}

void mark_ids(const Site& site, const kernels::Marking& marking, int* passing) {
  const DeviceScope scope(site.device().ordinal);
  gpu::mark_ids(queue_of(site), marking, passing);
}

void copy_rows(const Site& site, const kernels::RowCopy& copy) {
  const DeviceScope scope(site.device().ordinal);
  gpu::copy_rows(queue_of(site), copy);
}

void merge_lists(const Site& site, const kernels::Merge& merge) {
  const DeviceScope scope(site.device().ordinal);
  gpu::merge_lists(queue_of(site), merge);
}

}  // namespace nearcode::engine::cuda
