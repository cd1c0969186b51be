// A pass over an index of lists.
//
// Preparing a query finds the lists that it probes. The probes of a slice are then sorted by list, so that
// each list is read once for all its visitors. That happens in two *waves*: the nearest lists go first, and
// leave a threshold that few rows of the others reach. The exhaustive pass takes the queries one by one.
#pragma once

#include "engine/cpu/batch.hpp"
#include "engine/cpu/list_rows.hpp"

namespace nearcode::engine::cpu {

/// Its stages are those of a Searcher.
class ListPass {
 public:
  /// Takes its scratch from `carver`, and does not touch it yet.
  ListPass(Batch& batch, const Lists& lists, const Pass& pass, ThreadPool& threads, Extent extent,
           Carver& carver);

  void prepare();
  void threshold() { sweep({0, first_wave_}); }
  void screen() { sweep({first_wave_, probes_}); }
  void verify();
  void exhaust();

 private:
  struct Probe {
    std::int32_t list;
    std::int32_t query;
    float shift;
  };

  /// A widened query, and a worker's means to compute its keys.
  class Verifier;

  /// Returns false if a query has a value that is not acceptable.
  bool prepare_group(Range queries, int worker);
  void choose_probes(std::int64_t query, kernels::cpu::Contenders* centroids, const double* centred,
                     int worker);

  /// Screens the lists that have these ranks among each query's probes.
  void sweep(Range ranks);
  void sort_probes(Range ranks);
  void visit(std::span<const Probe> probes, int worker) const;

  /// `next` is the list that will be scanned after this one.
  void scan(const ListedRows& rows, std::int32_t list, std::int32_t next, const std::byte* queries,
            std::span<const kernels::cpu::Visitor> visitors, const std::uint32_t* mask, int worker) const;

  Batch& batch_;
  const ListedRows& rows_;
  const ListedRows& centroids_;
  Pass pass_;
  Workers workers_;
  bool screens_;
  std::int64_t probes_;
  std::int64_t first_wave_;
  std::int64_t sorters_;
  std::size_t query_bytes_;
  std::int64_t probing_group_;   ///< queries that screen the centroids together
  std::int64_t visiting_group_;  ///< the most that screen a list together
  std::int64_t centroid_capacity_;

  // For each query.
  std::byte* packed_ = nullptr;
  kernels::ScoreScale* scales_ = nullptr;
  kernels::cpu::Contenders* contenders_ = nullptr;
  Arrays<kernels::cpu::Contender> entries_;
  Probe* chosen_ = nullptr;
  Probe* sorted_ = nullptr;

  // For each worker.
  Arrays<double> query_values_;
  Arrays<kernels::Neighbor> neighbors_;
  Arrays<kernels::Neighbor> nearest_lists_;
  Arrays<std::byte> scratch_;
  Arrays<double> centred_;
  Arrays<kernels::cpu::Contender> centroid_entries_;
  Arrays<float> scores_;
  Arrays<std::byte> gathered_;
  Arrays<std::int64_t> counts_;
};

}  // namespace nearcode::engine::cpu
