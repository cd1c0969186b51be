// The last resort: every key, in float64.
#pragma once

#include "engine/cpu/batch.hpp"

namespace nearcode::engine::cpu {

class ExhaustivePass {
 public:
  /// Takes its scratch from `carver`, and does not touch it yet.
  ExhaustivePass(Batch& batch, ThreadPool& threads, Extent extent, Carver& carver);

  void prepare();
  void exhaust();

 private:
  struct alignas(64) Query {
    kernels::cpu::Nearest nearest;
    double squares;
    std::atomic<double> bar;  ///< follows `nearest`, and is read without the lock
    kernels::cpu::SpinLock lock = {};
  };

  void compare(Range queries, Range rows, int worker);

  Batch& batch_;
  Workers workers_;
  std::int64_t block_rows_;  ///< widened at once, and compared with each query of a group
  Query* queries_;
  Arrays<double> values_;
  Arrays<kernels::Neighbor> neighbors_;
  Arrays<double> blocks_;
  Arrays<double> keys_;
};

}  // namespace nearcode::engine::cpu
