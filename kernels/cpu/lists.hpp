// The CPU's kernels for an index of lists. Each runs on the calling thread.
//
// They use the int8 screen's tiles and packed queries. A tile holds rows in list order, less their list's
// *anchor* a, a point of the frame near them, so that the bound grows with |c - a| and not with |c|. What
// that leaves out of a score is the *shift* r.a, one number for a query and a list.
#pragma once

#include <array>
#include <atomic>
#include <span>
#include <type_traits>

#include "kernels/codecs/layout.hpp"
#include "kernels/cpu/kernels.hpp"

namespace nearcode::kernels::cpu {

/// The most rows in a scan: a multiple of 64.
inline constexpr int longest_chunk = 512;

/// Kernels may read and write this many bytes past the end of a table or of scratch.
inline constexpr int overrun_bytes = 64;

struct Place {
  std::int32_t position;
  std::int32_t list;
};

/// A row that the screen could not drop. Its lower end is as certain as the scan's `doubt` makes it.
struct Contender {
  float upper;
  float lower;
  Place place;
};

/// The rows whose upper end is above a query's threshold. Each *review* raises that to about the k-th highest
/// lower end, or further if more than `capacity` would be left. `is_proven` decides whether it went too far.
struct alignas(64) Contenders {
  /// The entries of storage that it needs, among so many rows.
  static std::int64_t room(std::int64_t capacity, std::int64_t rows) {
    return std::min(rows, crowd(capacity) + 64);
  }

  /// No more rows are added to so many, which happens 64 at a time, before a review.
  static std::int64_t crowd(std::int64_t capacity) { return capacity + capacity / 4; }

  Contender* entries;
  std::int64_t k;
  std::int64_t capacity;         ///< at least k
  std::atomic<float> threshold;  ///< read without the lock
  std::int64_t size = 0;
  std::int64_t review_at = k;
  SpinLock lock = {};
};

struct Visitor {
  Contenders* contenders;
  float shift;
};

/// A *chunk* of one list's tiles, and some of the queries that probe the list.
struct ListScan {
  const Frame& frame;
  float doubt;  ///< as in a Scan
  const std::byte* queries;
  std::span<const Visitor> visitors;  ///< one for each query
  float* scratch;                     ///< a value for each entry that any of the Contenders has room for

  const std::byte* tiles = nullptr;
  int tile_count = 0;
  Place first = {};  ///< of the first tile
  float anchor_length = 0;
  std::array<std::uint64_t, longest_chunk / 64> passing = {};  ///< a bit for each row
  std::span<const std::byte> ahead = {};                       ///< is fetched meanwhile
};

/// The columns from `first` to the next run's, which one index of a code sets.
struct Run {
  std::int32_t index;
  std::int32_t first;
};

/// Turns codes into values: a run at a time from the rows of a table, as a sum of whole rows of it, or along
/// a line for each column.
template <class Value>
struct CodeTable {
  /// With int8 values, lines are in 256ths, and wrap.
  using Level = std::conditional_t<std::is_same_v<Value, float>, float, std::uint16_t>;

  codecs::CodeLayout layout;
  int stages;
  int width;
  int longest_run;
  std::span<const Run> runs;  ///< and one more that ends the last
  const Value* values;        ///< (stages, codewords, width), padded with zeros
  const Level* lines;  ///< in its place, for a byte a column: (2, width), the lowest levels and the steps
};

/// A column that an index of four bits sets, with the bytes that a tile holds for its values.
struct NibbleColumn {
  alignas(16) std::array<std::uint8_t, 16> bytes;
  std::int32_t index;
};

/// A word of a tile that one byte of a code sets.
struct ByteWord {
  std::array<std::uint32_t, 256> words;
  std::int32_t index;
};

/// What the bound needs of a coded row: its bias, and bfloat16s that are at least its length and its loss.
struct CodeTerms {
  float bias;
  std::int32_t length_and_loss;
};

/// Rows as codes, in list order.
struct CodedTiles {
  std::int64_t rows;
  std::int64_t dimension;
  const std::uint8_t* codes;
  CodeTable<float> exact;              ///< a row is its centroid plus this
  const float* centroids;              ///< (lists, width)
  CodeTable<std::int8_t> coarse = {};  ///< c - a is about `scale` times this
  float scale = 1;

  // The rows' CodeTerms, for whole tiles.
  const float* biases = nullptr;
  const std::int32_t* lengths_and_losses = nullptr;

  // Quicker ways to `coarse`'s values, for the codes that have one. They cover a widened vector.
  std::span<const NibbleColumn> columns = {};  ///< for codes of 16 bytes or more
  std::span<const ByteWord> words = {};
};

/// From one decoded row to the next, in values.
inline std::int64_t decoded_pitch(std::int64_t dimension) {
  return widened_length(dimension) + overrun_bytes;
}

inline constexpr int decoded_together = 16;

/// In bytes.
inline std::size_t decoding_scratch(std::int64_t dimension) {
  return decoded_together * decoded_pitch(dimension) * sizeof(float);
}
inline std::size_t expansion_scratch(const CodedTiles& coded, int tile_rows) {
  return tile_rows * std::max<std::size_t>(decoded_pitch(coded.dimension), 4 * coded.coarse.layout.bytes());
}

/// The kernels of one instruction set. `values` is a widened vector, which they overwrite.
struct ListKernels {
  /// Puts a centroid in the frame, and returns at least its length. One too far out gives the anchor 0.
  float (*place_anchor)(const Space& space, double* values, float* anchor);

  /// As that of the int8 screen.
  void (*pack_row)(const Space& space, double* values, double squares, std::byte* tile, int place,
                   const float* anchor);

  /// The least scale at which a tile can hold this row.
  double (*least_scale)(const Space& space, double* values);

  /// `scratch` is as for `code_keys`.
  CodeTerms (*measure_code)(const Space& space, const CodedTiles& coded, Place place, const float* anchor,
                            double* values, float* scratch);

  /// Makes tiles from codes. It may write one more, and `scratch` has room for `expansion_scratch`.
  void (*expand)(const CodedTiles& coded, std::int64_t first_tile, int count, std::byte* tiles,
                 std::byte* scratch);

  /// Offers the rows that pass to each visitor's Contenders, which threads may share.
  void (*scan)(const ListScan& scan);

  void (*review)(Contenders& contenders, float* scratch);

  /// A query's keys with some rows. `squares` is by row, and `scratch` holds four widened vectors.
  void (*row_keys)(Metric metric, Widened query, const Vectors& rows, const double* squares,
                   std::span<const std::int32_t> numbers, double* scratch, double* keys);

  /// Likewise; `scratch` has room for `decoding_scratch`.
  void (*code_keys)(Metric metric, const double* query, const CodedTiles& coded,
                    std::span<const Place> places, float* scratch, double* keys);
};

/// For the instruction set of `best_kernels`.
const ListKernels& best_list_kernels();

}  // namespace nearcode::kernels::cpu
