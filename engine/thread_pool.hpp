// The threads of a context.
//
// oneTBB and OpenMP keep global workers that a forked child waits for or does without, and ThreadSanitizer
// cannot see into their prebuilt runtimes. This pool belongs to its context and starts again after a fork.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "engine/per_process.hpp"
#include "kernels/portable.hpp"

namespace nearcode::engine {

/// The cores that this process may run on.
int available_cores();

class ThreadPool {
 public:
  /// `worker` is below `threads()`, and no two tasks of one loop have the same at the same time.
  using Task = std::function<void(std::int64_t index, int worker)>;

  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] int threads() const { return threads_; }

  /// Runs `task` for each index below `count`, handing them out in order, on the caller and on idle workers.
  /// Any number of threads may call it at once. After an exception no more tasks start, and it is rethrown.
  /// Tasks run in the default floating-point mode, whatever the caller's is.
  void for_each(std::int64_t count, const Task& task);

  /// Likewise calls `task(first, end)` on the runs of `step` that cover `count`.
  template <class RunTask>
  void for_each_run(std::int64_t count, std::int64_t step, const RunTask& task) {
    for_each(divide_up(count, step),
             [&](std::int64_t run, int /*worker*/) { task(run * step, std::min(count, (run + 1) * step)); });
  }

 private:
  class Crew;

  int threads_;
  PerProcess<Crew> crew_;
};

}  // namespace nearcode::engine
