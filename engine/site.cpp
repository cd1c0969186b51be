#include "engine/site.hpp"

#include "engine/copy.hpp"
#include "engine/cuda/backend.hpp"
#include "engine/resources.hpp"

namespace nearcode::engine {
namespace {

constexpr std::size_t usual_host_room = 256U << 20U;

/// From this size a copy is quicker through pinned blocks, filled on several threads.
constexpr std::size_t long_copy = 1U << 20U;

}  // namespace

Site::Site(const Context& context, Device device)
    : context_(context.with_device(device)),
      memory_(device.is_cuda() ? &cuda::device_pool(context, device.ordinal)
                               : context.resources().host_memory.get()) {}

ThreadPool& Site::threads() const { return context_.resources().threads; }

MemoryPool& Site::scratch_pool() const {
  return device().is_cuda() ? *memory_ : *context_.resources().host_scratch;
}

MemoryPool& Site::staging_pool() const {
  return device().is_cuda() ? cuda::pinned_pool(context_, device().ordinal) : *memory_;
}

std::size_t Site::room() const {
  const MemoryPool::Usage usage = scratch_pool().usage();
  return usage.budget == MemoryPool::unlimited ? usual_host_room : usage.budget - usage.kept;
}

Vectors Site::bring(const Vectors& from, void* to) const {
  if (device().is_cuda()) {
    cuda::copy_to_device(context_, from, to, device().ordinal);
  } else if (from.device.is_cuda()) {
    cuda::download(context_, from, to);
  } else {
    copy_dense(threads(), from, to);
  }
  return {to, from.type, from.rows, from.dimension, device()};
}

void Site::copy_bytes(const void* from, Device from_memory, void* to, Device to_memory,
                      std::size_t bytes) const {
  if (!from_memory.is_cuda() && !to_memory.is_cuda()) return engine::copy_bytes(threads(), from, bytes, to);
  const int ordinal = (to_memory.is_cuda() ? to_memory : from_memory).ordinal;
  const bool is_staged = from_memory.is_cuda() != to_memory.is_cuda() && bytes >= long_copy;
  constexpr std::int64_t width = 4096;
  const Vectors most(from, ElementType::uint8, is_staged ? static_cast<std::int64_t>(bytes) / width : 0,
                     width, from_memory);
  to_memory.is_cuda() ? cuda::copy_to_device(context_, most, to, ordinal)
                      : cuda::download(context_, most, to);
  const std::size_t done = dense_bytes(most);
  cuda::copy_bytes(context_, static_cast<const std::byte*>(from) + done, static_cast<std::byte*>(to) + done,
                   bytes - done, ordinal);
  if (!from_memory.is_cuda() || !to_memory.is_cuda()) cuda::synchronize(context_, ordinal);
}

void Site::copy(const Results& from, const Results& to) const {
  if (!from.device.is_cuda() && to.device.is_cuda()) return cuda::upload(context_, from, to);
  const std::int64_t count = from.queries * from.k;
  copy(from.ids, from.device, to.ids, to.device, count);
  copy_bytes(from.distances, from.device, to.distances, to.device, count * size_of(from.distance_type));
}

void Site::fill_bytes(void* memory, int byte, std::size_t bytes) const {
  if (device().is_cuda()) return cuda::fill_bytes(context_, memory, byte, bytes, device().ordinal);
  engine::fill_bytes(threads(), memory, byte, bytes);
}

void Site::wait() const {
  if (device().is_cuda()) cuda::synchronize(context_, device().ordinal);
}

Site::Guard::~Guard() {
  try {
    site_.wait();
  } catch (const Error&) {
    // A GPU that has failed runs no more kernels. `wait` is for reporting that.
  }
}

}  // namespace nearcode::engine
