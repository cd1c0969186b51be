// Counts this program's allocations and makes them fail: operator new, the pools' aligned and pinned memory,
// mapped files, and GPU memory.
#pragma once

#include <cstdint>
#include <memory>

#include "nearcode/context.hpp"

namespace nearcode::tests {

enum class Shortage {
  passing,  ///< one allocation fails
  lasting,  ///< so do all those after it, which catches one in a destructor or a handler
};

/// While one exists, the allocation that follows `allowed` others fails.
class Fault {
 public:
  Fault(std::int64_t allowed, Shortage shortage);
  Fault(const Fault&) = delete;
  Fault& operator=(const Fault&) = delete;
  ~Fault();

  /// How many of the allowed allocations were not made. It is negative once the fault has struck.
  [[nodiscard]] static std::int64_t unused();
};

/// Those made and not yet freed. A pool's block of host memory counts through the pool, which it keeps alive.
std::int64_t live_allocations();

/// For a context's GPU memory. Null in a build without CUDA.
std::shared_ptr<Allocator> faulty_gpu_allocator();

}  // namespace nearcode::tests
