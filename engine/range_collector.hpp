// Where the searchers of a range search put what they find.
#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "engine/range.hpp"
#include "engine/thread_pool.hpp"

namespace nearcode::engine {

/// Threads may add to it at once, and for the queries in any order.
class RangeCollector {
 public:
  /// Ends a search that finds more than the collector has room for. It is then tried with fewer queries.
  struct Full : std::exception {};

  /// Some or all of a query's rows, in order, in memory from `reserve`.
  struct Run {
    std::int64_t query;
    std::span<const kernels::Neighbor> neighbors;
  };

  /// `memory` is an unlimited pool on the host. Its blocks are recycled, which spares their page faults.
  RangeCollector(double limit, std::int64_t room, MemoryPool& memory)
      : limit_(limit), room_(room), memory_(memory) {}

  [[nodiscard]] double limit() const { return limit_; }

  /// Places for `count` results, all of which must then be added.
  std::span<kernels::Neighbor> reserve(std::int64_t count);
  void add(std::span<const Run> runs);

  RangeBatch finish(std::int64_t queries, ThreadPool& threads);

 private:
  Block borrow(std::int64_t count);

  const double limit_;
  const std::int64_t room_;
  MemoryPool& memory_;
  std::mutex mutex_;
  std::vector<Block> blocks_;
  std::span<kernels::Neighbor> unused_;  ///< of the last block
  std::int64_t reserved_ = 0;
  std::vector<Run> runs_;
};

}  // namespace nearcode::engine
