// The last resort: every key, in float64.
#pragma once

#include "engine/cpu/batch.hpp"

namespace nearcode::engine::cpu {

class ExhaustivePass {
 public:
  /// Takes its scratch from `carver`, and does not touch it yet.
  ExhaustivePass(Batch& batch, const Rows& rows, const Pass& pass, ThreadPool& threads, Extent extent,
                 Carver& carver);

  void prepare();
  void exhaust();

 private:
  struct alignas(64) Query {
    kernels::cpu::Nearest nearest;
    double squares;
    std::atomic<double> bar;  ///< follows `nearest`, and is read without the lock
    std::int64_t found = 0;   ///< rows in range that wait in `neighbors_`
    kernels::cpu::SpinLock lock = {};
  };

  /// Rows that are widened at once, and compared with each query of a group.
  struct RowBlock;

  [[nodiscard]] kernels::RowList list_of(std::int64_t query) const;

  /// The queries have the same list.
  void compare(Range queries, Range columns, int worker);
  void take(std::int64_t query, const RowBlock& block, const double* keys);

  Batch& batch_;
  const Rows& rows_;
  Workers workers_;
  std::int64_t block_rows_;
  Query* queries_;
  Arrays<double> values_;
  Arrays<kernels::Neighbor> neighbors_;
  Arrays<double> blocks_;
  Arrays<double> keys_;
};

}  // namespace nearcode::engine::cpu
