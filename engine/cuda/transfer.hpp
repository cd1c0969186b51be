// Copies between the host and a GPU. Pageable memory goes through pinned blocks, filled on several threads,
// which is several times quicker than the driver's own staging.
#pragma once

#include "engine/cuda/runtime.hpp"

namespace nearcode::engine::cuda {

/// Throws InvalidInput if a view that claims to be on a GPU points to ordinary host memory or to another GPU.
void check_on_device(const char* what, const void* data, Device device);

/// Copies on one stream, with the GPU current. The pinned block is in use until that stream has been waited
/// for.
class Transfer {
 public:
  Transfer(const Context& context, Gpu& gpu, cudaStream_t stream)
      : threads_(context.resources().threads), gpu_(gpu), stream_(stream) {}

  /// Queues a copy of vectors in any memory, with any strides, to dense rows on the GPU.
  void to_device(const Vectors& from, void* to);

  /// Copies vectors on the GPU, with any strides, to dense rows on the host, and waits.
  void to_host(const Vectors& from, void* to);

  /// Copies results that `results_in` laid out on the GPU to the host, and waits.
  void to_host(const Results& from, const Results& to);

 private:
  std::byte* staging(std::size_t bytes);
  void wait() const { StreamGuard(stream_).wait(); }

  ThreadPool& threads_;
  Gpu& gpu_;
  cudaStream_t stream_;
  Block staging_;
};

}  // namespace nearcode::engine::cuda
