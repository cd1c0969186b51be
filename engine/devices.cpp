#include "engine/devices.hpp"

#include <chrono>

#include "engine/cpu/backend.hpp"
#include "engine/cuda/backend.hpp"
#include "engine/resources.hpp"

namespace nearcode::engine {
namespace {

/// Without a loaded driver, asking searches the disk, which takes longer than a small job. So a no is
/// remembered, for less time than CUDA takes to start.
bool has_gpu_started() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point remembered_until;
  if (Clock::now() < remembered_until) return false;
  if (cuda::is_started(0)) return true;
  remembered_until = Clock::now() + std::chrono::milliseconds(20);
  return false;
}

}  // namespace

Device choose_device(const Context& context, Device memory, const Effort& effort) {
  if (context.device().kind != Device::Kind::automatic) return context.device();
  if (memory.is_cuda()) return memory;
  const int threads = context.resources().threads.threads();
  if (gpu_is_sooner(effort, threads, true) && gpu_is_sooner(effort, threads, has_gpu_started())) {
    try {
      return cuda::describe_device(0).device;
    } catch (const DeviceError&) {
      // There is no usable GPU, and none was asked for.
    }
  }
  return Device::cpu();
}

DeviceInfo describe_device(const Context& context, Device device) {
  return device.is_cuda() ? cuda::describe_device(context, device.ordinal) : cpu::describe_device();
}

std::unique_ptr<Backend> make_backend(const Context& context, Device device, const Vectors& rows,
                                      const IndexShape& shape, bool borrow) {
  if (!device.is_cuda()) return cpu::make_backend(context, rows, shape, borrow);
  return cuda::make_backend(context, device.ordinal, rows, shape, borrow);
}

void check_memory(const Context& context, const char* what, const void* data, Device memory) {
  if (memory.is_cuda()) cuda::check_memory(context, what, data, memory);
}

}  // namespace nearcode::engine
