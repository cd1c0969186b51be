// Runs the tasks of k-means on a thread. They are plain loops, which the compiler vectorises for each
// instruction set.
#include <algorithm>
#include <atomic>

#include "kernels/cpu/targets.hpp"
#include "kernels/kmeans/tasks.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/kmeans.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nearcode::kernels::kmeans::HWY_NAMESPACE {
namespace {

/// `IsNarrow` promises counts below `partial_sums`, for which setting up a vector loop costs more than it
/// saves.
template <bool IsNarrow>
struct Thread {
  template <class Total, class Add>
  Total sum(std::int64_t count, Total zero, const Add& add) const {
    Total sums[partial_sums] = {zero, zero, zero, zero, zero, zero, zero, zero};
    std::int64_t first = 0;
    for (; !IsNarrow && first + partial_sums <= count; first += partial_sums) {
      for (int lane = 0; lane < partial_sums; ++lane) sums[lane] = add(sums[lane], first + lane);
    }
#pragma GCC unroll 8
    for (int lane = 0; lane < partial_sums - 1; ++lane) {
      if (first + lane < count) sums[lane] = add(sums[lane], first + lane);
    }
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
  }

  template <class Visit>
  void each(std::int64_t count, const Visit& visit) const {
    if constexpr (IsNarrow) {
#pragma GCC unroll 8
      for (int i = 0; i < partial_sums - 1; ++i) {
        if (i < count) visit(i);
      }
    } else {
      for (std::int64_t i = 0; i < count; ++i) visit(i);
    }
  }

  [[nodiscard]] bool leads() const { return true; }
  void meet() const {}
  void add(std::int64_t* at, std::int64_t value) const { *at += value; }

  void raise(std::uint64_t* at, std::uint64_t value) const {
    const std::atomic_ref<std::uint64_t> shared(*at);
    std::uint64_t seen = shared.load(std::memory_order_relaxed);
    while (value > seen && !shared.compare_exchange_weak(seen, value, std::memory_order_relaxed)) {
    }
  }
};

/// The task is a copy, so that the compiler knows that no store changes it.
template <class Value, bool IsNarrow, class Kind>
__attribute__((flatten, noinline)) void run_items(const Kind task, const Share share) {
  const Thread<IsNarrow> thread;
  if constexpr (std::is_same_v<Kind, Accumulate>) {
    const std::int64_t* labels = task.labels + share.problem * task.items;
    for (std::int64_t item = 0; item < task.items; ++item) {
      if (static_cast<std::uint64_t>(labels[item] - share.first) <
          static_cast<std::uint64_t>(share.end - share.first))
        task.template run<Value>(thread, share.problem, item);
    }
  } else {
    for (std::int64_t item = share.first; item < share.end; ++item)
      task.template run<Value>(thread, share.problem, item);
  }
}

template <class Kind>
inline constexpr bool is_hot =
    std::is_same_v<Kind, Measure> || std::is_same_v<Kind, Accumulate> || std::is_same_v<Kind, FindPairs>;

template <class Kind>
void run_if(const Kind* task, const Share& share) {
  if (task == nullptr) return;
  if (task->type == ElementType::float64) return run_items<double, false>(*task, share);
  task->dimension < partial_sums ? run_items<float, is_hot<Kind>>(*task, share)
                                 : run_items<float, false>(*task, share);
}

template <class... Kinds>
void run_any(const std::variant<Kinds...>& task, const Share& share) {
  (run_if(std::get_if<Kinds>(&task), share), ...);
}

void run_share(const Task& task, const Share& share) { run_any(task, share); }

}  // namespace
}  // namespace nearcode::kernels::kmeans::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearcode::kernels::kmeans {

HWY_EXPORT(run_share);

void run_on_cpu(const Task& task, const Share& share) { HWY_DYNAMIC_DISPATCH(run_share)(task, share); }

}  // namespace nearcode::kernels::kmeans
#endif
