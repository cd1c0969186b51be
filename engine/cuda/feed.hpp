// Brings arrays that live in host memory to the kernels that sweep them, a chunk at a time. Read in place,
// they would cross the link again for every block of queries.
//
// Chunks take turns in two buffers: the station's copy stream fills one while kernels read the other. The
// views that come back are rebased, so that a tile or a row keeps its number.
#pragma once

#include <array>
#include <optional>

#include "engine/cuda/runtime.hpp"

namespace nearcode::engine::cuda {

struct FeedBuffer {
  std::byte* vectors = nullptr;  ///< codes or rows
  std::byte* terms = nullptr;    ///< their headers or squares
};

/// Null if the arrays are on the GPU; a feed then returns what it is given.
using FeedBuffers = std::array<FeedBuffer, 2>;

/// A chunk is valid for the kernels that are queued on `stream` before the next chunk is brought.
class Feed {
 public:
  Feed(Station& station, cudaStream_t stream, const FeedBuffers& buffers);

  /// The tiles of `part`.
  gpu::PackedRows bring(gpu::PackedRows rows, const gpu::Sweep& part);

  /// For the direct screen. A sample strides over rows, so `part` is changed to visit them side by side.
  gpu::StoredRows bring(const gpu::StoredRows& rows, gpu::Sweep& part);

  gpu::StoredRows bring(gpu::StoredRows rows, std::int64_t first, std::int64_t count, int stride = 1);

 private:
  /// Items `i * stride` of an array, for `count` values of i from `first`.
  struct Items {
    std::int64_t first;
    std::int64_t count;
    std::int64_t stride;
  };

  /// Queues a copy of the items side by side, and returns where the one with i = 0 would be.
  std::byte* copy(const void* array, std::int64_t item_bytes, const Items& items, std::byte* buffer) const;

  /// Makes kernels wait for the copies so far, and later copies for the kernels so far.
  void hand_over();

  cudaStream_t stream_;
  FeedBuffers buffers_;  ///< the next to be filled comes first
  const CopyStream* copies_ = nullptr;
  std::optional<StreamGuard> guard_;  ///< for copies that `stream_` does not wait for yet
};

}  // namespace nearcode::engine::cuda
