// What the copies of a Context share.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "engine/memory.hpp"
#include "engine/thread_pool.hpp"

namespace nearcode::engine {

/// A context's holdings on one GPU. The CUDA back end adds its streams and handles.
struct GpuResources {
  virtual ~GpuResources() = default;
  std::shared_ptr<MemoryPool> memory;
};

class Resources {
 public:
  explicit Resources(ContextOptions options);

  const ContextOptions options;
  ThreadPool threads;
  /// Host memory outside the budget: the rows of CPU indexes, and the batches of a stream.
  const std::shared_ptr<MemoryPool> host_memory;
  /// The scratch of CPU searches, under the budget.
  const std::shared_ptr<MemoryPool> host_scratch;

  std::mutex gpus_mutex;
  std::map<int, std::unique_ptr<GpuResources>> gpus;
};

}  // namespace nearcode::engine
