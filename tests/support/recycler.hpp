// Keeps the CUDA runtime's blocks for reuse. Freeing one waits for the whole GPU, which would take most of
// the time of a test that makes thousands of contexts. It does not call operator new, which a test may be
// counting.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <bit>
#include <mutex>
#include <span>

namespace nearcode::tests {

class Recycler {
 public:
  /// `allocate(memory, bytes)` is the runtime's own call.
  template <class Allocate>
  cudaError_t take(void** memory, std::size_t bytes, const Allocate& allocate) {
    bytes = std::bit_ceil(bytes);
    const std::lock_guard lock(mutex_);
    for (Entry& entry : std::span(entries_.data(), count_)) {
      if (entry.is_taken || entry.bytes != bytes) continue;
      entry.is_taken = true;
      *memory = entry.memory;
      return cudaSuccess;
    }
    const cudaError_t status = allocate(memory, bytes);
    if (status == cudaSuccess) entries_.at(count_++) = {*memory, bytes, true};
    return status;
  }

  cudaError_t give_back(void* memory) {
    const std::lock_guard lock(mutex_);
    for (Entry& entry : std::span(entries_.data(), count_)) {
      if (entry.memory == memory) entry.is_taken = false;
    }
    return cudaSuccess;
  }

 private:
  struct Entry {
    void* memory;
    std::size_t bytes;
    bool is_taken;
  };

  std::mutex mutex_;
  std::array<Entry, 1 << 16> entries_ = {};
  std::size_t count_ = 0;
};

}  // namespace nearcode::tests
