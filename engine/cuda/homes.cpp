#include "engine/cuda/homes.hpp"

#include <algorithm>

namespace nearcode::engine::cuda {

HomeChooser::HomeChooser(const MemoryPool& gpu_memory, Searches searches) {
  const MemoryPool::Usage usage = gpu_memory.usage();
  const std::size_t for_searches = std::clamp<std::size_t>(usage.budget / 8, 4U << 20U, 512U << 20U);
  const std::size_t lent = searches == Searches::are_awaited ? 0 : usage.lent;
  room_ = usage.budget - std::min(usage.budget, usage.kept + std::max(lent, for_searches));
}

Home HomeChooser::choose(std::size_t bytes) {
  if (bytes <= room_) {
    room_ -= bytes;
    return Home::gpu;
  }
  // It will cross the link once for each slice of queries, so long slices matter more than the lesser arrays.
  room_ /= 4;
  host_bytes_ += bytes;
  return Home::host;
}

std::shared_ptr<const void> lock_pages(const void* data, std::size_t bytes, int ordinal) {
  void* pages = const_cast<void*>(data);
  // Read-only, because a file may be mapped that way.
  constexpr unsigned flags = cudaHostRegisterPortable | cudaHostRegisterMapped | cudaHostRegisterReadOnly;
  if (cudaHostRegister(pages, bytes, flags) == cudaSuccess) {
    std::shared_ptr<void> lock(
        pages, [ordinal](void* locked) { release_on(ordinal, [&] { cudaHostUnregister(locked); }); });
    void* on_gpu = nullptr;
    if (cudaHostGetDevicePointer(&on_gpu, pages, 0) == cudaSuccess && on_gpu == pages) return lock;
  }
  cudaGetLastError();
  return nullptr;
}

}  // namespace nearcode::engine::cuda
