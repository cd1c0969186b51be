#include "engine/cpu/exhaustive_pass.hpp"

#include <array>
#include <mutex>
#include <utility>

namespace nearcode::engine::cpu {
namespace {

using kernels::cpu::Nearest;

/// In the units of Workers.
constexpr double cost_of_a_product = 8;

/// Enough to make widening the rows a small part of the work.
constexpr std::int64_t queries_in_a_group = 64;

constexpr std::int64_t rows_collected_together = 256;
constexpr std::int64_t rows_ahead = 4;  ///< how far a list's rows are fetched ahead
constexpr std::int64_t most_block_rows = 128;

/// A block fills half of a first-level cache, but has at least the rows that the kernel takes together
/// unless they are very long.
std::int64_t rows_in_a_block(std::int64_t length) {
  return length > 4096 ? 1 : std::clamp<std::int64_t>(2048 / length / 8 * 8, 8, most_block_rows);
}

}  // namespace

struct ExhaustivePass::RowBlock {
  std::int64_t count = 0;
  std::array<std::int32_t, most_block_rows> rows;
  std::array<double, most_block_rows> squares;
};

ExhaustivePass::ExhaustivePass(Batch& batch, const Rows& rows, const Pass& /*pass*/, ThreadPool& threads,
                               Extent extent, Carver& carver)
    : batch_(batch),
      rows_(rows),
      workers_(threads, extent.workers),
      block_rows_(std::min(rows_in_a_block(rows.length()), rows.vectors().rows)),
      queries_(carver.take<Query>(extent.queries)),
      values_(carver, extent.queries, rows.length()),
      neighbors_(carver, extent.queries,
                 batch.range == nullptr ? Nearest::room(batch.k) : rows_collected_together),
      blocks_(carver, extent.workers, block_rows_ * rows.length()),
      keys_(carver, extent.workers, block_rows_) {}

void ExhaustivePass::prepare() {
  workers_.split(std::ssize(batch_.slice), 30.0 * (rows_.length() + 32), [&](Range part, int /*worker*/) {
    for (std::int64_t i = part.first; i < part.end; ++i) {
      const OpenQuery& open = batch_.slice[i];
      if (!batch_.widen(open, values_[i])) return;
      const double squares = rows_.kernels().squares(values_[i], rows_.length());
      new (queries_ + i) Query{Nearest(neighbors_[i], batch_.k, open.bar), squares, open.bar};
    }
  });
}

kernels::RowList ExhaustivePass::list_of(std::int64_t query) const {
  return batch_.selection.list_of(batch_.slice[query].number, rows_.vectors().rows);
}

void ExhaustivePass::exhaust() {
  const std::int64_t count = std::ssize(batch_.slice);
  const bool wants_none = batch_.k == 0 && batch_.range == nullptr;
  workers_.cross(count, queries_in_a_group, 1,
                 wants_none ? 0 : batch_.selection.columns(rows_.vectors().rows),
                 cost_of_a_product * (rows_.length() + 16), [&](Range queries, Range columns, int worker) {
                   for (std::int64_t first = queries.first, end = first; first < queries.end; first = end) {
                     while (end < queries.end && list_of(end) == list_of(first)) ++end;
                     compare({first, end}, columns, worker);
                   }
                 });
  workers_.split(count, 3000.0 * batch_.results.k, [&](Range part, int /*worker*/) {
    for (std::int64_t i = part.first; i < part.end; ++i) {
      if (batch_.range != nullptr)
        batch_.collect(batch_.slice[i], {neighbors_[i], neighbors_[i] + queries_[i].found});
      batch_.settle(batch_.slice[i], queries_[i].nearest);
    }
  });
}

void ExhaustivePass::compare(Range queries, Range columns, int worker) {
  const std::int64_t length = rows_.length();
  const kernels::RowList list = list_of(queries.first);
  const std::int64_t end = std::min<std::int64_t>(columns.end, list.count);
  double* values = blocks_[worker];
  double* keys = keys_[worker];
  RowBlock block;
  for (std::int64_t column = columns.first; column < end;) {
    for (block.count = 0; column < end && block.count < block_rows_; ++column) {
      if (list.rows != nullptr && column + rows_ahead < end) rows_.prefetch(list[column + rows_ahead]);
      const std::int32_t row = list[column];
      if (!kernels::passes(batch_.selection.mask, row)) continue;
      rows_.kernels().widen(rows_.vectors(), row, values + block.count * length);
      if (rows_.metric() == Metric::cosine) block.squares[block.count] = *rows_.squares(row);
      block.rows[block.count++] = row;
    }
    for (std::int64_t i = queries.first; i < queries.end; ++i) {
      Query& query = queries_[i];
      const double least = rows_.kernels().keys(rows_.metric(), {values_[i], &query.squares},
                                                {values, block.squares.data()}, block.count, length, keys);
      if (least <= query.bar.load(std::memory_order_relaxed)) take(i, block, keys);
    }
  }
}

void ExhaustivePass::take(std::int64_t query, const RowBlock& block, const double* keys) {
  Query& state = queries_[query];
  const std::lock_guard lock(state.lock);
  if (batch_.range == nullptr) {
    for (std::int64_t i = 0; i < block.count; ++i) state.nearest.offer({keys[i], block.rows[i]});
    state.bar.store(state.nearest.bar(), std::memory_order_relaxed);
    return;
  }
  const OpenQuery& open = batch_.slice[query];
  kernels::Neighbor* found = neighbors_[query];
  for (std::int64_t i = 0; i < block.count; ++i) {
    if (keys[i] > open.bar || !batch_.selection.admits(open.number, block.rows[i])) continue;
    if (state.found == rows_collected_together)
      batch_.collect(open, {found, found + std::exchange(state.found, 0)});
    found[state.found++] = {keys[i], block.rows[i]};
  }
}

}  // namespace nearcode::engine::cpu
