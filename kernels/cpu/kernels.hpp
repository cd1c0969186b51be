// The CPU's SIMD kernels, as the back end sees them. Each runs on the calling thread.
//
// They read vectors that have been *widened*: float64, and padded with zeros to a multiple of eight.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/bound.hpp"
#include "kernels/cpu/shortlist.hpp"
#include "nearcode/views.hpp"

namespace nearcode::kernels::cpu {

inline std::int64_t widened_length(std::int64_t dimension) {
  return round_up<std::int64_t>(dimension, partial_sums);
}

struct Widened {
  const double* values;
  const double* squares;  ///< each vector's ordered sum of squares; read under cosine alone
};

/// What packing needs to know of an index.
struct Space {
  Frame frame;
  const double* centre;  ///< widened
  ElementType row_type;
};

/// The most queries in a scan: a multiple of every panel, and about what a first-level cache holds.
inline constexpr std::int64_t largest_group = 200;

/// Some packed queries and a run of packed tiles, to be compared each with each.
struct Scan {
  std::int64_t dimension;
  const std::byte* queries;
  std::int64_t query_count;
  const std::byte* tiles;
  std::int64_t tile_count;
  std::int64_t tile_stride;  ///< in tiles
  float doubt;               ///< the share of the error that a lower end allows for; at 1 it is certain
  const std::uint32_t* mask = nullptr;  ///< rows that do not pass it are neither sampled nor listed
  std::int64_t first_row = 0;           ///< of the first tile
};

/// Where a scan puts its candidates.
struct Listing {
  Shortlist* lists;   ///< one for each query
  std::int64_t rows;  ///< of the index; the last tile is padded beyond them
  bool follows_best;  ///< a threshold rises to the best lower end seen
};

/// One precision's screen. Rows are packed in *tiles*, in which each SIMD lane belongs to one row.
class Screen {
 public:
  /// Multiples of 64 and of 8; packed tiles and queries are aligned to that.
  [[nodiscard]] virtual std::size_t tile_bytes(std::int64_t dimension) const = 0;
  [[nodiscard]] virtual std::size_t query_bytes(std::int64_t dimension) const = 0;

  /// These overwrite the widened `values`. `squares` is their ordered sum of squares under cosine.
  virtual void pack_row(const Space& space, double* values, double squares, std::byte* tile,
                        int place) const = 0;
  virtual ScoreScale pack_query(const Space& space, double* values, ElementType type,
                                std::byte* query) const = 0;

  /// Raises `best[query * stride + place]` to the highest lower end of the rows at that place of a tile.
  virtual void sample(const Scan& scan, float* best, std::int64_t stride) const = 0;

  /// Adds to each query's list the rows whose upper end is above its threshold. Threads may share lists.
  virtual void list(const Scan& scan, const Listing& listing) const = 0;

 protected:
  ~Screen() = default;
};

/// The kernels of one instruction set.
struct Kernels {
  const char* name;
  int tile_rows;
  int panel_queries;          ///< a scan is quickest on a multiple of this many queries
  const Screen& products;     ///< of int8 codes
  const Screen& differences;  ///< squared, in float32
  const Screen& absolute_differences;
  const Screen& differing_bits;

  /// Returns whether every value of the row is acceptable.
  bool (*widen)(const Vectors& vectors, std::int64_t row, double* values);

  /// A widened vector's ordered sum of squares.
  double (*squares)(const double* values, std::int64_t length);

  /// Writes a query's key with each of `count` rows that follow each other, and returns the least.
  double (*keys)(Metric metric, Widened query, Widened rows, std::int64_t count, std::int64_t length,
                 double* keys);

  [[nodiscard]] const Screen& screen(Metric metric, Precision precision) const {
    if (metric == Metric::manhattan) return absolute_differences;
    if (metric == Metric::hamming) return differing_bits;
    return precision == Precision::int8 ? products : differences;
  }
};

/// For the best instruction set of this chip. An index keeps them, since they decide its layout.
const Kernels& best_kernels();

}  // namespace nearcode::kernels::cpu
