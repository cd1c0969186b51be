// The data that the CUDA kernels share, as plain structs of device pointers.
//
// A *slab* is 128 bytes of a vector's codes. A *tile* is 128 rows of the screen's copy, which share a scale
// and a bound. A *slot* is a query's place in the slice being searched; a *position* is a row's place in the
// copy.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/bound.hpp"
#include "kernels/selection.hpp"
#include "nearcode/views.hpp"

namespace nearcode::kernels::cuda {

inline constexpr int slab_bytes = 128;
inline constexpr int tile_rows = 128;

/// One tensor-core instruction takes 32 bytes of each vector.
inline constexpr int step_bytes = 32;

/// The four lanes that share a query each report on 32 rows of a tile.
inline constexpr int lanes_per_query = 4;

/// Codes of rows or queries, as [block][slab][vector of the block][128 bytes]. Within each eight vectors the
/// 16-byte chunks are permuted by the 128-byte swizzle of `wgmma` and `ldmatrix`, so that a plain copy to
/// shared memory is ready for use. With one vector to a block it is an ordinary matrix, for cuBLAS.
struct Codes {
  std::byte* data = nullptr;
  Precision precision = Precision::float16;
  int dimension = 0;
  int block_vectors = 1;
  bool are_bits = false;  ///< under hamming: int8 codes that are the bytes as given, multiplied bit by bit

  [[nodiscard]] NEARCODE_SHARED int code_bytes() const { return precision == Precision::int8 ? 1 : 2; }
  [[nodiscard]] NEARCODE_SHARED int slabs() const { return divide_up(dimension * code_bytes(), slab_bytes); }
  [[nodiscard]] NEARCODE_SHARED int steps() const { return divide_up(dimension * code_bytes(), step_bytes); }
  [[nodiscard]] NEARCODE_SHARED std::int64_t vector_bytes() const {
    return std::int64_t{slabs()} * slab_bytes;
  }

  [[nodiscard]] NEARCODE_SHARED std::byte* slab(std::int64_t block, int slab) const {
    return data + (block * slabs() + slab) * block_vectors * slab_bytes;
  }
};

/// Where `byte` of a slab's `vector` lies in that slab.
NEARCODE_SHARED int swizzled(int vector, int byte) {
  return vector * slab_bytes + (byte ^ (vector % 8 * 16));
}

struct alignas(16) TileTerms {
  RowTerms rows;  ///< the worst of the tile's
  float scale;
  float inverse_scale;
};

/// What an epilogue needs of a tile, by the type of its sums. Rows are sorted by bias, so int8's quick
/// epilogue can do with the tile's range of it.
template <class Score>
struct TileHeader {
  TileTerms terms;
  unsigned members[lanes_per_query];  ///< of each lane's group, a bit for each that has a row
};

/// float16 leaves time to add each row's own bias. A place with no row has NaN, which no comparison passes.
template <>
struct TileHeader<float> {
  TileTerms terms;
  float biases[tile_rows];  ///< by `bias_place`
};

/// Puts the biases that one lane needs side by side, four at a time.
NEARCODE_SHARED int bias_place(int row) {
  return row / 16 * 16 + row % 8 / 2 * 4 + row % 16 / 8 * 2 + row % 2;
}

/// A candidate names its row as the screen holds it: by tile, lane and member of that lane's group, in 7 bits
/// below the tile. The sign bit marks a row listed after another of its group, whose upper end it shares.
inline constexpr std::int32_t follower = INT32_MIN;

NEARCODE_SHARED int position_of(std::int32_t name) {
  return (name & ~follower & ~127) | (name & 30) << 2 | (name & 96) >> 4 | (name & 1);
}

/// The low-precision copy of the rows.
struct PackedRows {
  Codes codes;
  void* headers = nullptr;              ///< a TileHeader for each tile
  const std::int32_t* order = nullptr;  ///< the row at each position, or -1
  int tiles = 0;
};

/// The rows as the user gave them, with a column stride of 1.
struct StoredRows {
  Vectors vectors;
  Metric metric = Metric::sqeuclidean;
  const double* squares = nullptr;  ///< under cosine, each row's ordered sum of squares
};

struct DeviceFrame {
  Frame frame;
  const double* centre = nullptr;  ///< followed by zeros up to a multiple of 128
};

enum class Status : std::uint8_t { open, settled, bad };

/// In host memory that kernels can write, so that a search that needs no retry ends with one wait and no
/// copy.
struct Signals {
  int any_open;
  int any_bad;
  int count;
};

/// The queries being searched, indexed by their number in the batch.
struct Batch {
  Vectors queries;  ///< float32 or float64, with a column stride of 1
  Results results;
  int k = 0;  ///< at most the number of rows
  Status* statuses = nullptr;
  double* bars = nullptr;              ///< valid once there is an open list
  const std::int32_t* open = nullptr;  ///< null in the first pass, when all are open
  Signals* signals = nullptr;
  Selection selection = {};
  double limit = HUGE_VAL;  ///< the first bar: the largest key that a range search takes
};

/// A slice of the open queries, indexed by slot.
struct Slots {
  int first = 0;  ///< in the open list
  int count = 0;
  int padded = 0;  ///< slots beyond `count` have a threshold that nothing passes
  Codes codes;
  QueryTerms* terms = nullptr;
  ScoreScale* scales = nullptr;
  double* squares = nullptr;
  float* thresholds = nullptr;
  float* bins = nullptr;  ///< [slot][bin_count], the best scores of the sample
  int bin_count = 0;
  int* counts = nullptr;            ///< above `capacity` if the list overflowed
  Candidate* candidates = nullptr;  ///< [slot][capacity]
  int capacity = 0;
  bool may_be_short = false;  ///< a query may have fewer than k rows to choose from
};

NEARCODE_SHARED int query_in(const Batch& batch, const Slots& slots, int slot) {
  return batch.open == nullptr ? slots.first + slot : batch.open[slots.first + slot];
}

enum class Epilogue { sample, collect, nearest };

/// The tiles that one launch of a screen visits, from `begin` to `end`. The screen's copy has its tiles in a
/// scrambled order, so that its first ones are a fair sample.
struct Sweep {
  Epilogue epilogue = Epilogue::collect;
  int begin = 0;
  int end = 0;
  int stride = 1;         ///< the direct screen, whose rows are in the user's order, takes one in so many
  int steps_per_bin = 1;  ///< `begin` is a multiple of it
  bool cautious = true;   ///< a sample takes lower ends, not estimates
  int splits = 1;         ///< parts that go to different blocks; the launcher calls `split_into`
  int runs_per_split = 0;
  int longer_splits = 0;

  [[nodiscard]] NEARCODE_SHARED int runs() const { return divide_up(end - begin, steps_per_bin); }

  void split_into(int count) {
    splits = count;
    runs_per_split = runs() / count;
    longer_splits = runs() % count;
  }

  [[nodiscard]] NEARCODE_SHARED int split_begin(int split) const {
    const int step =
        begin + (runs_per_split * split + (split < longer_splits ? split : longer_splits)) * steps_per_bin;
    return step < end ? step : end;
  }
};

/// A verified neighbour of a slot, for the sorts that span a whole slice.
struct alignas(16) Entry {
  double key;
  std::int32_t row;
  std::int32_t slot;
};

struct Entries {
  Entry* data = nullptr;  ///< [slot][width]
  std::int64_t width = 0;
  std::byte* sort_space = nullptr;  ///< `sort_space_bytes` for all of them
};

}  // namespace nearcode::kernels::cuda
