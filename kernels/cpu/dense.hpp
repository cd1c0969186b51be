// The CPU's kernels for `pairwise` and `least_squares`. Each runs on the calling thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/fit.hpp"
#include "kernels/pairs.hpp"
#include "nearcode/context.hpp"

namespace nearcode::kernels::cpu {

/// A multiple of every instruction set's panels, of rows and of columns.
inline constexpr std::int64_t tile_step = 96;

/// One tile of one pair's matrix.
struct TileTask {
  Metric metric;
  ElementType arithmetic;
  Vectors a;
  Vectors b;
  Vectors all_of_b;  ///< gives every tile the same centre
  Tile tile;
};

/// A thread's scratch for tiles of up to some size. The dimensions are taken a *slab* at a time.
struct TileScratch {
  static constexpr std::int64_t slab_bytes = 2048;
  static constexpr std::int64_t pitch_bytes = slab_bytes + 64;  ///< spreads rows over the cache's sets
  static constexpr std::int64_t block_bytes = 256 << 10;        ///< stays in the second-level cache
  static constexpr std::int64_t widest_panel = 32;

  std::byte* rows;    ///< a slab of a's rows
  std::byte* block;   ///< a slab of some of b's rows, in panels of [dimension][row]
  std::byte* panel;   ///< a slab of one panel's rows
  std::byte* turned;  ///< the same as read from a transposed view
  std::byte* centre;
  double* squares;  ///< of a's rows, then of b's
  std::byte* measures;
  double* widened;  ///< the two rows of a doubtful entry
};

struct DenseKernels {
  /// Returns false if a value may be unacceptable.
  bool (*compute_tile)(const Context& context, const TileTask& task, const TileScratch& scratch);

  void (*fit)(const Context& context, const Models& models, std::int64_t first, std::int64_t end,
              const FitLayout& layout, double* workspace);
};

/// For the best instruction set of this chip.
const DenseKernels& best_dense_kernels();

}  // namespace nearcode::kernels::cpu
