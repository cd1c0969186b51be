#include "nearcode/context.hpp"

#include <fmt/format.h>

#include <new>
#include <utility>

#include "engine/cpu/backend.hpp"
#include "engine/cuda/backend.hpp"
#include "engine/resources.hpp"

namespace nearcode {
namespace {

constexpr int max_threads = 4096;

int thread_count(int asked) {
  if (asked < 0 || asked > max_threads) {
    throw InvalidInput(
        fmt::format("threads is {}; expected 1 to {}, or 0 for every core", asked, max_threads));
  }
  return asked == 0 ? engine::available_cores() : asked;
}

std::shared_ptr<engine::MemoryPool> host_pool(std::size_t budget) {
  return std::make_shared<engine::MemoryPool>(
      engine::host_allocator(), 0, budget == 0 ? engine::MemoryPool::unlimited : budget, "host memory");
}

std::shared_ptr<engine::Resources> make_resources(ContextOptions options) {
  try {
    return std::make_shared<engine::Resources>(std::move(options));
  } catch (const std::bad_alloc&) {
    throw OutOfMemory("host memory ran out during the making of a context");
  }
}

}  // namespace

engine::Resources::Resources(ContextOptions options)
    : options(std::move(options)),
      threads(thread_count(this->options.threads)),
      host_memory(host_pool(0)),
      host_scratch(host_pool(this->options.memory_budget)) {}

Context::Context(ContextOptions options)
    : resources_(make_resources(std::move(options))), device_(resources_->options.device) {}

Context Context::with_device(Device device) const {
  Context copy = *this;
  copy.device_ = device;
  return copy;
}

Context Context::with_stream(CUstream_st* stream) const {
  Context copy = *this;
  copy.stream_ = stream;
  return copy;
}

Context Context::with_cancellation(std::function<bool()> should_stop) const {
  Context copy = *this;
  copy.should_stop_ = std::move(should_stop);
  return copy;
}

const ContextOptions& Context::options() const { return resources_->options; }

void Context::throw_if_cancelled() const {
  if (should_stop_ && should_stop_()) throw Cancelled("the call was cancelled");
}

std::size_t Context::peak_memory(Device device) const {
  if (!device.is_cuda()) return resources_->host_scratch->peak();
  const std::lock_guard lock(resources_->gpus_mutex);
  const auto found = resources_->gpus.find(device.ordinal);
  return found == resources_->gpus.end() ? 0 : found->second->memory->peak();
}

DeviceList list_devices() {
  DeviceList list{.devices = {engine::cpu::describe_device()}, .why_no_gpu = {}};
  try {
    for (int ordinal = 0, count = engine::cuda::device_count(); ordinal < count; ++ordinal) {
      list.devices.push_back(engine::cuda::describe_device(ordinal));
    }
  } catch (const DeviceError& error) {
    if (list.devices.size() == 1) list.why_no_gpu = error.what();
  }
  return list;
}

}  // namespace nearcode
