// A pass that screens the rows in low precision and verifies the few that are left.
#pragma once

#include "engine/cpu/batch.hpp"

namespace nearcode::engine::cpu {

/// Its stages are those of a Searcher.
class ScreenPass {
 public:
  /// Takes its scratch from `carver`, and does not touch it yet.
  ScreenPass(Batch& batch, const Rows& rows, const Pass& pass, ThreadPool& threads, Extent extent,
             Carver& carver);

  void prepare();
  void threshold();
  void screen();
  void verify();

 private:
  /// Calls `task(queries, parts, worker)` for every query and every one of `parts` of `tiles_each` tiles.
  template <class Task>
  void cross(std::int64_t parts, std::int64_t tiles_each, const Task& task) const;

  /// Calls `visit(scan)` to cover tiles `stride` times each number of `tiles`.
  template <class Visit>
  void scan(Range queries, Range tiles, std::int64_t stride, int worker, const Visit& visit) const;

  /// Calls `take(neighbor)` for each candidate. The query is widened in the worker's scratch.
  template <class Take>
  void compute_keys(std::span<const kernels::Candidate> candidates, int worker, const Take& take) const;

  void verify_query(std::int64_t query, int worker);
  void verify_range(std::int64_t query, int worker);

  Batch& batch_;
  const Rows& rows_;
  Pass pass_;
  const kernels::cpu::Screen& screen_;
  Workers workers_;
  const std::byte* kept_tiles_;
  std::size_t tile_bytes_;
  std::size_t query_bytes_;
  std::int64_t sampled_tiles_;
  std::int64_t
      sampled_runs_;  ///< the sample is cut into runs of tiles, each with a bin for each place in a tile
  std::int64_t bins_;

  // For each query.
  std::byte* packed_;
  kernels::ScoreScale* scales_;

  kernels::cpu::Shortlist* lists_;
  Arrays<kernels::Candidate> candidates_;
  Arrays<float> bin_scores_;

  // For each worker.
  Arrays<double> query_values_;
  Arrays<double> row_values_;
  Arrays<kernels::Neighbor> neighbors_;
  Arrays<std::byte> tiles_;
};

}  // namespace nearcode::engine::cpu
