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

  RangeCollector(double limit, std::int64_t room) : limit_(limit), room_(room) {}

  [[nodiscard]] double limit() const { return limit_; }

  /// Makes room for `count` more, which spares a caller the work on results that would not fit.
  void expect(std::int64_t count) {
    const std::lock_guard lock(mutex_);
    make_room(count);
  }

  /// Some or all of a query's rows, in order. A `Found` has a key and a row.
  template <class Found>
  void add(std::int64_t query, std::span<Found> found) {
    if (found.empty()) return;
    const std::lock_guard lock(mutex_);
    make_room(std::ssize(found));
    runs_.push_back({query, std::ssize(found)});
    for (const Found& one : found) neighbors_.push_back({one.key, one.row});
  }

  RangeBatch finish(std::int64_t queries, ThreadPool& threads);

 private:
  struct Run {
    std::int64_t query;
    std::int64_t count;
  };

  void make_room(std::int64_t count);

  const double limit_;
  const std::int64_t room_;
  std::mutex mutex_;
  std::vector<Run> runs_;
  std::vector<kernels::Neighbor> neighbors_;
};

}  // namespace nearcode::engine
