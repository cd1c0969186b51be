#include "engine/cpu/exhaustive_pass.hpp"

#include <mutex>

namespace nearcode::engine::cpu {
namespace {

using kernels::cpu::Nearest;

/// In the units of Workers.
constexpr double cost_of_a_product = 8;

/// Enough to make widening the rows a small part of the work.
constexpr std::int64_t queries_in_a_group = 64;

/// A block fills half of a first-level cache, but has at least the rows that the kernel takes together
/// unless they are very long.
std::int64_t rows_in_a_block(std::int64_t length) {
  return length > 4096 ? 1 : std::clamp<std::int64_t>(2048 / length / 8 * 8, 8, 128);
}

}  // namespace

ExhaustivePass::ExhaustivePass(Batch& batch, ThreadPool& threads, Extent extent, Carver& carver)
    : batch_(batch),
      workers_(threads, extent.workers),
      block_rows_(std::min(rows_in_a_block(batch.rows.length()), batch.rows.vectors().rows)),
      queries_(carver.take<Query>(extent.queries)),
      values_(carver, extent.queries, batch.rows.length()),
      neighbors_(carver, extent.queries, Nearest::room(batch.k)),
      blocks_(carver, extent.workers, block_rows_ * batch.rows.length()),
      keys_(carver, extent.workers, block_rows_) {}

void ExhaustivePass::prepare() {
  const Rows& rows = batch_.rows;
  workers_.split(std::ssize(batch_.slice), 30.0 * (rows.length() + 32), [&](Range part, int /*worker*/) {
    for (std::int64_t i = part.first; i < part.end; ++i) {
      const OpenQuery& open = batch_.slice[i];
      if (!batch_.widen(open, values_[i])) return;
      const double squares = rows.kernels().squares(values_[i], rows.length());
      new (queries_ + i) Query{Nearest(neighbors_[i], batch_.k, open.bar), squares, open.bar};
    }
  });
}

void ExhaustivePass::exhaust() {
  const std::int64_t count = std::ssize(batch_.slice);
  workers_.cross(count, queries_in_a_group, 1, batch_.rows.vectors().rows,
                 cost_of_a_product * (batch_.rows.length() + 16),
                 [&](Range queries, Range rows, int worker) { compare(queries, rows, worker); });
  workers_.split(count, 3000.0 * batch_.results.k, [&](Range part, int /*worker*/) {
    for (std::int64_t i = part.first; i < part.end; ++i) batch_.settle(batch_.slice[i], queries_[i].nearest);
  });
}

void ExhaustivePass::compare(Range queries, Range rows, int worker) {
  const Rows& stored = batch_.rows;
  const Metric metric = stored.metric();
  const std::int64_t length = stored.length();
  double* block = blocks_[worker];
  double* keys = keys_[worker];
  for (std::int64_t first = rows.first; first < rows.end; first += block_rows_) {
    const std::int64_t count = std::min(block_rows_, rows.end - first);
    for (std::int64_t row = 0; row < count; ++row) {
      stored.kernels().widen(stored.vectors(), first + row, block + row * length);
    }
    for (std::int64_t i = queries.first; i < queries.end; ++i) {
      Query& query = queries_[i];
      const double least = stored.kernels().keys(metric, {values_[i], &query.squares},
                                                 {block, stored.squares(first)}, count, length, keys);
      if (least > query.bar.load(std::memory_order_relaxed)) continue;
      const std::lock_guard lock(query.lock);
      for (std::int64_t row = 0; row < count; ++row) {
        query.nearest.offer({keys[row], static_cast<std::int32_t>(first + row)});
      }
      query.bar.store(query.nearest.bar(), std::memory_order_relaxed);
    }
  }
}

}  // namespace nearcode::engine::cpu
