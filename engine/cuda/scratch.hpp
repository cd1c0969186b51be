// How a search's scratch memory on a GPU is laid out: a part for the batch, and the rest for each pass in
// turn. Given no memory, the same functions measure it.
#pragma once

#include "engine/cuda/feed.hpp"
#include "engine/cuda/rows.hpp"
#include "kernels/cuda/selection.hpp"

namespace nearcode::engine::cuda {

struct BatchScratch {
  BatchScratch() = default;
  BatchScratch(const Job& job, std::int64_t queries, std::byte* memory);

  gpu::Status* statuses = nullptr;
  double* bars = nullptr;
  std::int32_t* open = nullptr;
  std::byte* select_space = nullptr;
  std::byte* dense_queries = nullptr;  ///< if they come from the host or have to be made dense
  float* widened_queries = nullptr;    ///< if they are neither float32 nor float64
  std::byte* results = nullptr;        ///< if they go to the host
  std::size_t bytes = 0;
};

/// The arrays that every slot has, whatever the pass.
gpu::Slots carve_slots(Carver& carver, std::int64_t queries, std::int64_t padded, std::int64_t capacity);

gpu::Entries carve_entries(Carver& carver, std::int64_t queries, std::int64_t width, bool are_sorted);

/// The cuBLAS route and the exhaustive pass write a matrix for a *chunk* of the rows at a time, and rows
/// in host memory are streamed to the GPU a chunk at a time.
struct ChunkRange {
  std::int64_t least;
  std::int64_t most;
};

class PassLayout {
 public:
  PassLayout() = default;
  PassLayout(const GpuRows& rows, const Pass& pass, std::int64_t k, int processors, const Scope& scope = {});

  struct Scratch {
    gpu::Slots slots;
    gpu::Entries entries;
    float* products = nullptr;
    std::byte* cublas_space = nullptr;
    double* keys = nullptr;
    gpu::Finds finds;                     ///< of a range search, in place of entries
    std::byte* masked_headers = nullptr;  ///< unless they are streamed, and so can be masked in place
    FeedBuffers buffers;
    std::int64_t chunk = 0;  ///< tiles for a screen, rows for the exhaustive pass; 0 if there are no chunks
    std::size_t bytes = 0;
  };

  /// Enough for a slice of up to `queries`: at least, and to work at full speed.
  [[nodiscard]] std::size_t least_bytes(std::int64_t queries) const;
  [[nodiscard]] std::size_t ample_bytes(std::int64_t queries) const;

  /// The slice's arrays, with as long a chunk as `room` holds.
  [[nodiscard]] Scratch carve(Slice slice, std::byte* memory, std::size_t room) const;

  [[nodiscard]] gpu::Sweep sample_sweep(std::int64_t queries) const;
  [[nodiscard]] gpu::Sweep full_sweep() const;
  /// Those of the exhaustive pass: the rows, or the longest list of them.
  [[nodiscard]] std::int64_t columns() const { return rows_; }
  [[nodiscard]] bool is_streamed() const { return streamed_.vectors > 0; }

 private:
  [[nodiscard]] Scratch lay_out(std::int64_t queries, int block_queries, std::int64_t chunk,
                                std::byte* memory) const;
  [[nodiscard]] int block_queries(std::int64_t queries) const;
  [[nodiscard]] ChunkRange chunk_range(std::int64_t queries) const;
  [[nodiscard]] ChunkRange matrix_range(std::int64_t queries) const;
  [[nodiscard]] int longest_bin() const;

  /// The bytes of one tile or row of a chunk in a FeedBuffer; zeros if the pass finds them on the GPU.
  struct {
    std::int64_t vectors = 0;
    std::int64_t terms = 0;
  } streamed_;

  Pass pass_;
  gpu::Codes codes_;
  std::int64_t rows_ = 0;
  std::int64_t k_ = 0;
  int tiles_ = 0;
  int processors_ = 0;
  bool is_masked_ = false;
  bool is_range_ = false;
};

}  // namespace nearcode::engine::cuda
