// How a GPU cuts a pairing into steps that fit its memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "engine/memory.hpp"

namespace nearcode::engine {

/// The extents of a pairing, or of one step through it.
struct Extents {
  std::int64_t pairs;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;

  [[nodiscard]] double entries() const {
    return static_cast<double>(pairs) * static_cast<double>(rows) * static_cast<double>(columns);
  }
};

/// The largest step of which `fits` approves, or else the least step. Fewer pairs cost nothing, so they go
/// first. Then the longest extent is cut, which keeps the sums many for the values moved.
template <class Fits>
Extents plan_step(const Extents& whole, bool may_cut_depth, const Fits& fits) {
  // Small enough for 32-bit counts in kernels, and for cancellation to be seen a few times a second.
  const auto is_good = [&](const Extents& step) {
    return std::max({step.rows, step.columns, step.depth}) * step.pairs <= 1 << 30 &&
           step.entries() <= 0x1p31 && step.entries() * static_cast<double>(step.depth) <= 0x1p41 &&
           fits(step);
  };
  Extents step = whole;
  step.pairs = most_that_fit(whole.pairs, 0, [&](std::int64_t pairs) {
    return is_good({pairs, whole.rows, whole.columns, whole.depth}) ? 0U : 1U;
  });
  if (step.pairs > 0) return step;
  step.pairs = 1;
  constexpr std::int64_t least = 64;
  while (!is_good(step)) {
    std::int64_t* longest = step.rows >= step.columns ? &step.rows : &step.columns;
    if (may_cut_depth && step.depth > *longest) longest = &step.depth;
    if (*longest <= least) break;
    *longest = round_up(divide_up<std::int64_t>(*longest, 2), least);
  }
  return step;
}

}  // namespace nearcode::engine
