// How the CPU back end shares work among threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

#include "engine/thread_pool.hpp"
#include "kernels/portable.hpp"

namespace nearcode::engine::cpu {

struct Range {
  std::int64_t first;
  std::int64_t end;

  [[nodiscard]] std::int64_t size() const { return end - first; }
};

/// As many of a pool's threads as there is scratch memory for. Tasks are told their worker's number.
///
/// A `cost` is in products of bytes, of which a core does about a hundred in a nanosecond.
class Workers {
 public:
  Workers(ThreadPool& pool, int count) : pool_(&pool), count_(count) {}
  explicit Workers(ThreadPool& pool) : Workers(pool, pool.threads()) {}

  /// Calls `task(range, worker)` on parts of `count` items.
  template <class Task>
  void split(std::int64_t count, double cost_each, const Task& task) const {
    const std::int64_t step = divide_up(count, parts(count, cost_each, 1));
    run(divide_up(count, step), [&](std::int64_t part, int worker) {
      task(Range{part * step, std::min(count, (part + 1) * step)}, worker);
    });
  }

  /// Calls `task(queries, rows, worker)` to cover every pair. Queries go in groups of about `group`, a
  /// multiple of `panel`, and the rows are cut only as far as it takes to keep the workers busy.
  template <class Task>
  void cross(std::int64_t queries, std::int64_t group, std::int64_t panel, std::int64_t rows,
             double cost_each, const Task& task) const {
    if (rows == 0) return;
    group = round_up(divide_up(queries, divide_up(queries, group)), panel);
    const std::int64_t groups = divide_up(queries, group);
    const double row_cost = cost_each * static_cast<double>(std::min(group, queries) + reading_cost);
    const std::int64_t step = divide_up(rows, parts(rows, row_cost, groups));
    // Tasks that run together read the same rows, and write to different queries.
    run(groups * divide_up(rows, step), [&](std::int64_t index, int worker) {
      const std::int64_t query = index % groups * group;
      const std::int64_t row = index / groups * step;
      task(Range{query, std::min(queries, query + group)}, Range{row, std::min(rows, row + step)}, worker);
    });
  }

 private:
  static constexpr double least_task_cost = 1e6;
  /// Below this, sharing a loop gains its caller nothing, and concurrent callers would queue at the pool.
  static constexpr double least_shared_cost = 5e6;
  static constexpr std::int64_t tasks_a_worker = 16;
  static constexpr std::int64_t reading_cost = 4;  ///< fetching a row takes as long as this many queries

  [[nodiscard]] std::int64_t parts(std::int64_t count, double cost_each, std::int64_t times) const {
    if (cost_each * static_cast<double>(count * times) < least_shared_cost) return 1;
    const double worthwhile = std::min(1.0, cost_each / least_task_cost) * static_cast<double>(count);
    const std::int64_t enough = count_ == 1 ? 1 : divide_up(tasks_a_worker * count_, times);
    return std::clamp<std::int64_t>(static_cast<std::int64_t>(worthwhile), 1, enough);
  }

  template <class Task>
  void run(std::int64_t tasks, const Task& task) const {
    std::atomic<std::int64_t> next = 0;
    pool_->for_each(std::min<std::int64_t>(tasks, count_), [&](std::int64_t worker, int /*thread*/) {
      for (std::int64_t index = next++; index < tasks; index = next++) task(index, static_cast<int>(worker));
    });
  }

  ThreadPool* pool_;
  int count_;
};

/// The lowest of the numbers that threads report.
class Lowest {
 public:
  void report(std::int64_t number) {
    std::int64_t seen = lowest_;
    while (number < seen && !lowest_.compare_exchange_weak(seen, number)) {
    }
  }

  [[nodiscard]] std::optional<std::int64_t> get() const {
    return lowest_ == INT64_MAX ? std::nullopt : std::optional<std::int64_t>(lowest_);
  }

 private:
  std::atomic<std::int64_t> lowest_ = INT64_MAX;
};

}  // namespace nearcode::engine::cpu
