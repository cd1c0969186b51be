#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "nearcode/types.hpp"

struct CUstream_st;  // what cudaStream_t points to

namespace nearcode {

namespace engine {
class Resources;
}

/// A source of GPU memory in place of cudaMalloc. It is called with the device current, from any thread.
class NEARCODE_API Allocator {
 public:
  virtual ~Allocator() = default;
  /// Memory aligned to 256 bytes and ready for use on any stream, or null if there is none.
  virtual void* allocate(std::size_t bytes, int ordinal) = 0;
  virtual void release(void* memory, std::size_t bytes, int ordinal) noexcept = 0;
};

struct ContextOptions {
  /// Where new indexes live and other work runs. `automatic` picks whichever is expected to be done sooner.
  Device device = {};
  /// The most threads that one call computes on; 0 is every core that the process may use.
  int threads = 0;
  /// On a GPU, all the memory that this context allocates there, its indexes included; 0 is nine tenths of
  /// what is free at first use. On the CPU, the scratch memory of searches; 0 sets no limit, and a search
  /// then takes at most 256 MiB unless one query needs more.
  std::size_t memory_budget = 0;
  std::shared_ptr<Allocator> allocator = {};
};

/// The threads, memory, stream and cancellation that calls use. Copies are cheap and share the threads and
/// the memory budget; a context may be used from many threads at once.
class NEARCODE_API Context {
 public:
  explicit Context(ContextOptions options = {});

  /// A copy whose GPU work is ordered on `stream`. Without one it is the legacy default stream.
  [[nodiscard]] Context with_stream(CUstream_st* stream) const;

  /// A copy whose new indexes and other work go to `device`.
  [[nodiscard]] Context with_device(Device device) const;

  /// A copy whose calls throw Cancelled soon after `should_stop` returns true. It is polled between steps
  /// of the work, on the calling thread and perhaps on others.
  [[nodiscard]] Context with_cancellation(std::function<bool()> should_stop) const;

  [[nodiscard]] const ContextOptions& options() const;
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] CUstream_st* stream() const { return stream_; }
  void throw_if_cancelled() const;

  /// The most memory under the budget that the context has held at once on `device`.
  [[nodiscard]] std::size_t peak_memory(Device device) const;

  /// Internal.
  [[nodiscard]] engine::Resources& resources() const { return *resources_; }

 private:
  std::shared_ptr<engine::Resources> resources_;
  Device device_;
  CUstream_st* stream_ = nullptr;
  std::function<bool()> should_stop_;
};

struct DeviceInfo {
  Device device;
  std::string name;        ///< a GPU's model, or the instruction set that the CPU kernels use
  int processors = 0;      ///< multiprocessors or cores
  int capability = 0;      ///< a GPU's compute capability, 90 for 9.0
  std::size_t memory = 0;  ///< bytes
};

struct DeviceList {
  std::vector<DeviceInfo> devices;  ///< the CPU, then every usable GPU
  std::string why_no_gpu;           ///< empty if there is one
};

NEARCODE_API DeviceList list_devices();

}  // namespace nearcode
