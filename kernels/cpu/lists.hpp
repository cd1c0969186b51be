// The CPU's kernels for an index of lists. Each runs on the calling thread.
//
// They use the int8 screen's tiles and packed queries. A tile holds rows in list order, less their list's
// *anchor* a, a point of the frame near them, so that the bound grows with |c - a| and not with |c|. What
// that leaves out of a score is the *shift* r.a, one number for a query and a list.
#pragma once

#include <array>
#include <atomic>
#include <span>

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
    return std::min(rows, next_review(capacity) + longest_chunk);
  }
  static std::int64_t next_review(std::int64_t size) { return size + size / 2 + 8; }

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

/// Turns codes into values: a run at a time from the rows of a table, or as a sum of whole rows of it.
template <class Value>
struct CodeTable {
  codecs::CodeLayout layout;
  int stages;
  int width;
  int longest_run;
  std::span<const Run> runs;  ///< and one more that ends the last
  const Value* values;        ///< (stages, codewords, width), padded with zeros
};

/// What the bound needs of a coded row: its bias, and bfloat16s that are at least its length and its loss.
struct CodeTerms {
  float bias;
  std::uint32_t length_and_lost;
};

/// Rows as codes, in list order.
struct CodedTiles {
  std::int64_t rows;
  std::int64_t dimension;
  const std::uint8_t* codes;
  CodeTable<float> exact;         ///< a row is its centroid plus this
  const float* centroids;         ///< (lists, width)
  CodeTable<std::int8_t> coarse;  ///< c - a is about `scale` times this
  float scale;
  const CodeTerms* terms;  ///< for whole tiles
};

/// The kernels of one instruction set. `values` is a widened vector, which they overwrite.
struct ListKernels {
  /// Puts a centroid in the frame, and returns at least its length. One too far out gives the anchor 0.
  float (*place_anchor)(const Space& space, double* values, float* anchor);

  /// As that of the int8 screen.
  void (*pack_row)(const Space& space, double* values, double squares, std::byte* tile, int place,
                   const float* anchor);

  /// The least scale at which a tile can hold this row.
  double (*least_scale)(const Space& space, double* values);

  /// `values` and `scratch` have room for a widened vector.
  CodeTerms (*measure_code)(const Space& space, const CodedTiles& coded, Place place, const float* anchor,
                            double* values, float* scratch);

  /// Makes tiles from codes. `scratch` has room for one more.
  void (*expand)(const CodedTiles& coded, std::int64_t first_tile, int count, std::byte* tiles,
                 std::byte* scratch);

  /// Offers the rows that pass to each visitor's Contenders, which threads may share.
  void (*scan)(const ListScan& scan);

  void (*review)(Contenders& contenders, float* scratch);

  /// A query's keys with some rows. `squares` is by row, and `scratch` holds four widened vectors.
  void (*row_keys)(Metric metric, Widened query, const Vectors& rows, const double* squares,
                   std::span<const std::int32_t> numbers, double* scratch, double* keys);

  /// Likewise; `scratch` holds eight widened vectors in float32.
  void (*code_keys)(Metric metric, const double* query, const CodedTiles& coded,
                    std::span<const Place> places, float* scratch, double* keys);
};

/// For the instruction set of `best_kernels`.
const ListKernels& best_list_kernels();

}  // namespace nearcode::kernels::cpu
