// Where the arrays of an index live: on the GPU while the budget has room, and otherwise in page-locked host
// memory, which kernels can read and write in place over the link.
#pragma once

#include "engine/cuda/runtime.hpp"

namespace nearcode::engine::cuda {

enum class Home { gpu, host };

/// Building an index can wait for searches to give their scratch back. A search that makes a copy cannot.
enum class Searches { are_awaited, keep_their_scratch };

/// Deals out what a GPU's budget has left, less a share for searches. Ask for the most needed array first.
class HomeChooser {
 public:
  HomeChooser(const MemoryPool& gpu_memory, Searches searches);

  Home choose(std::size_t bytes);

  /// Of the arrays that it has sent to the host.
  [[nodiscard]] std::size_t host_bytes() const { return host_bytes_; }

 private:
  std::size_t room_;
  std::size_t host_bytes_ = 0;
};

/// Page-locks the caller's own memory for as long as the result lives, so that the GPU can read it at the
/// same address. Null if that cannot be done, as when it is locked already. The GPU must be current.
std::shared_ptr<const void> lock_pages(const void* data, std::size_t bytes, int ordinal);

}  // namespace nearcode::engine::cuda
