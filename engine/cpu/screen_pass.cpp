#include "engine/cpu/screen_pass.hpp"

#include <array>
#include <cmath>
#include <functional>

namespace nearcode::engine::cpu {
namespace {

using kernels::Candidate;
using kernels::Neighbor;
using kernels::cpu::Nearest;
using kernels::cpu::Scan;
using kernels::cpu::Shortlist;

/// Candidates are verified this many at a time, while the next are fetched from memory.
constexpr std::int64_t rows_together = 4;

/// Enough for the bins that the plan asks for, and in a large sample for each worker to have one.
std::int64_t runs_of(const Sample& sample, std::int64_t tiles, std::int64_t tile_rows, std::int64_t workers) {
  return std::min(tiles, std::max(divide_up(sample.bins, tile_rows), std::min(workers, tiles / 16)));
}

}  // namespace

ScreenPass::ScreenPass(Batch& batch, const Rows& rows, const Pass& pass, ThreadPool& threads, Extent extent,
                       Carver& carver)
    : batch_(batch),
      rows_(rows),
      pass_(pass),
      screen_(rows_.screen(pass.precision)),
      workers_(threads, extent.workers),
      kept_tiles_(rows_.tiles(pass.precision)),
      tile_bytes_(screen_.tile_bytes(rows_.vectors().dimension)),
      query_bytes_(screen_.query_bytes(rows_.vectors().dimension)),
      // Whole tiles alone: the padding of the last would count one row many times.
      sampled_tiles_(
          pass.sample.rank == 0 ? 0 : rows_.vectors().rows / rows_.kernels().tile_rows / pass.sample.stride),
      sampled_runs_(runs_of(pass.sample, sampled_tiles_, rows_.kernels().tile_rows, extent.workers)),
      bins_(sampled_runs_ * rows_.kernels().tile_rows),
      packed_(carver.take<std::byte>(extent.queries * query_bytes_)),
      scales_(carver.take<kernels::ScoreScale>(extent.queries)),

      lists_(carver.take<Shortlist>(extent.queries)),
      candidates_(carver, extent.queries, pass.capacity),
      bin_scores_(carver, extent.queries, bins_),
      query_values_(carver, extent.workers, rows_.length()),
      row_values_(carver, extent.workers, rows_together * rows_.length()),
      neighbors_(carver, extent.workers, batch.range == nullptr ? Nearest::room(batch.k) : pass.capacity),
      tiles_(carver, extent.workers, kept_tiles_ == nullptr ? tile_bytes_ : 0) {}

void ScreenPass::prepare() {
  workers_.split(std::ssize(batch_.slice), 150.0 * (rows_.length() + 32), [&](Range part, int worker) {
    for (std::int64_t i = part.first; i < part.end; ++i) {
      const OpenQuery& open = batch_.slice[i];
      if (!batch_.widen(open, query_values_[worker])) return;
      scales_[i] = screen_.pack_query(rows_.space(), query_values_[worker], batch_.queries.type,
                                      packed_ + i * query_bytes_);
      new (lists_ + i) Shortlist{candidates_[i], pass_.capacity, kernels::score_floor(scales_[i], open.bar)};
      std::fill_n(bin_scores_[i], bins_, -HUGE_VALF);
    }
  });
}

template <class Task>
void ScreenPass::cross(std::int64_t parts, std::int64_t tiles_each, const Task& task) const {
  // Large groups of queries read the rows less often, and small ones share out better.
  const bool is_cached = kept_tiles_ != nullptr && rows_.tile_count() * tile_bytes_ <= (1U << 20U);
  workers_.cross(std::ssize(batch_.slice), is_cached ? 80 : kernels::cpu::largest_group,
                 rows_.kernels().panel_queries, parts, static_cast<double>(tiles_each * tile_bytes_), task);
}

template <class Visit>
void ScreenPass::scan(Range queries, Range tiles, std::int64_t stride, int worker, const Visit& visit) const {
  const std::int64_t dimension = rows_.vectors().dimension;
  Scan scan{.dimension = dimension,
            .queries = packed_ + queries.first * query_bytes_,
            .query_count = queries.size(),
            .tiles = tiles_[worker],
            .tile_count = 1,
            .tile_stride = stride,
            .doubt = doubt(pass_, dimension),
            .mask = batch_.selection.mask,
            .first_row = tiles.first * stride * rows_.kernels().tile_rows};
  if (kept_tiles_ != nullptr) {
    scan.tiles = kept_tiles_ + tiles.first * stride * tile_bytes_;
    scan.tile_count = tiles.size();
    return visit(scan);
  }
  for (std::int64_t tile = tiles.first * stride; tile < tiles.end * stride; tile += stride) {
    rows_.pack(pass_.precision, tile, row_values_[worker], tiles_[worker]);
    scan.first_row = tile * rows_.kernels().tile_rows;
    visit(scan);
  }
}

void ScreenPass::threshold() {
  const std::int64_t rank = pass_.sample.rank;
  if (bins_ == 0 || bins_ < rank) return;
  cross(sampled_runs_, sampled_tiles_ / sampled_runs_, [&](Range queries, Range runs, int worker) {
    for (std::int64_t run = runs.first; run < runs.end; ++run) {
      const Range tiles{sampled_tiles_ * run / sampled_runs_, sampled_tiles_ * (run + 1) / sampled_runs_};
      float* bins = bin_scores_[queries.first] + run * rows_.kernels().tile_rows;
      scan(queries, tiles, pass_.sample.stride, worker,
           [&](const Scan& scan) { screen_.sample(scan, bins, bin_scores_.stride()); });
    }
  });
  workers_.split(std::ssize(batch_.slice), 500.0 * bins_, [&](Range part, int /*worker*/) {
    for (std::int64_t i = part.first; i < part.end; ++i) {
      float* scores = bin_scores_[i];
      std::nth_element(scores, scores + rank - 1, scores + bins_, std::greater());
      lists_[i].raise(scores[rank - 1]);
    }
  });
}

void ScreenPass::screen() {
  cross(rows_.tile_count(), 1, [&](Range queries, Range tiles, int worker) {
    scan(queries, tiles, 1, worker, [&](const Scan& scan) {
      screen_.list(scan, {.lists = lists_ + queries.first,
                          .rows = rows_.vectors().rows,
                          .follows_best = pass_.method == Method::nearest});
    });
  });
}

void ScreenPass::verify() {
  const bool is_range = batch_.range != nullptr;
  const std::int64_t rows_each = is_range ? pass_.capacity / 16 : batch_.k;
  workers_.split(std::ssize(batch_.slice), 100.0 * (rows_each + 1) * (rows_.length() + 64),
                 [&](Range part, int worker) {
                   for (std::int64_t i = part.first; i < part.end; ++i)
                     is_range ? verify_range(i, worker) : verify_query(i, worker);
                 });
}

template <class Take>
void ScreenPass::compute_keys(std::span<const Candidate> candidates, int worker, const Take& take) const {
  const kernels::cpu::Kernels& kernels = rows_.kernels();
  const double* values = query_values_[worker];
  const bool is_cosine = rows_.metric() == Metric::cosine;
  const double squares = is_cosine ? kernels.squares(values, rows_.length()) : 0;
  const std::int64_t size = std::ssize(candidates);
  const auto fetch = [&](std::int64_t i) {
    if (i < size) rows_.prefetch(candidates[i].position);
  };
  for (std::int64_t i = 0; i < rows_together; ++i) fetch(i);
  for (std::int64_t first = 0; first < size; first += rows_together) {
    const std::int64_t count = std::min(rows_together, size - first);
    std::array<double, rows_together> row_squares = {};
    for (std::int64_t i = 0; i < count; ++i) {
      fetch(first + i + rows_together);
      const std::int32_t row = candidates[first + i].position;
      kernels.widen(rows_.vectors(), row, row_values_[worker] + i * rows_.length());
      if (is_cosine) row_squares[i] = *rows_.squares(row);
    }
    std::array<double, rows_together> keys = {};
    kernels.keys(rows_.metric(), {values, &squares}, {row_values_[worker], row_squares.data()}, count,
                 rows_.length(), keys.data());
    for (std::int64_t i = 0; i < count; ++i) take(Neighbor{keys[i], candidates[first + i].position});
  }
}

void ScreenPass::verify_range(std::int64_t query, int worker) {
  OpenQuery& open = batch_.slice[query];
  const Shortlist& list = lists_[query];
  if (list.has_overflowed) return;
  batch_.widen(open, query_values_[worker]);
  Candidate* end = std::remove_if(
      list.candidates, list.candidates + list.size,
      [&](const Candidate& candidate) { return !batch_.selection.admits(open.number, candidate.position); });
  Neighbor* found = neighbors_[worker];
  compute_keys({list.candidates, end}, worker, [&](Neighbor neighbor) {
    if (neighbor.key <= open.bar) *found++ = neighbor;
  });
  batch_.collect(open, {neighbors_[worker], found});
  open.is_settled = true;
}

void ScreenPass::verify_query(std::int64_t query, int worker) {
  OpenQuery& open = batch_.slice[query];
  const kernels::ScoreScale& scale = scales_[query];
  const float threshold = lists_[query].threshold;
  batch_.widen(open, query_values_[worker]);
  Nearest nearest(neighbors_[worker], batch_.k, open.bar);

  // The best candidates go first, in rounds of growing size; each lowers the bar, which rules out others.
  Candidate* first = lists_[query].candidates;
  Candidate* end = first + lists_[query].size;
  float cut = threshold;
  const std::int64_t first_round = batch_.k + batch_.k / 4;
  for (std::int64_t round = first_round;; round = 4 * round + 12) {
    end = std::remove_if(first, end, [&](const Candidate& candidate) { return candidate.upper <= cut; });
    if (first == end) break;
    Candidate* middle = first + std::min(round, end - first);
    std::nth_element(first, middle, end, kernels::cpu::HigherUpper());
    compute_keys({first, middle}, worker, [&](Neighbor neighbor) { nearest.offer(neighbor); });
    nearest.tighten();
    first = middle;
    cut = kernels::score_floor(scale, nearest.bar());
    // The screen cannot tell these rows apart, and the rest would hardly lower the bar enough to prove it.
    if (lists_[query].has_overflowed && round > first_round && cut < threshold) break;
  }
  open.bar = nearest.bar();
  if (kernels::is_proven(scale, open.bar, threshold)) batch_.settle(open, nearest);
}

}  // namespace nearcode::engine::cpu
