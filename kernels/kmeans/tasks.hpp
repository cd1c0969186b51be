// The arithmetic of k-means, written once for the host and the device.
//
// A *task* is a struct with an `Extent` and `run<Value>(team, problem, item)`. A *team* works on one item: on
// the CPU it is a thread, and on a GPU eight lanes. It offers
//
//   sum(count, zero, add)  the total of `add(sum, i)` in the order of kernels/distance.hpp, for every member
//   each(count, visit)     `visit(i)`, on the member that `sum` gives element i to
//   leads()                true for one member
//   meet()                 waits until all members have read what one is about to write
//   add(at, value), raise(at, value)  an integer sum and a maximum that other teams share
//
// Teams run in lockstep with their neighbours, so whether `sum` and `meet` are reached, and the count of a
// `sum`, must not depend on the item. Both back ends are compiled without contraction.
#pragma once

#include <variant>

#include "kernels/kmeans/clusters.hpp"

namespace nearcode::kernels::kmeans {

using Task = std::variant<Check, Gather, Fingerprint, AddLosses, Plant, Measure, Accumulate, Update,
                          FindPairs, Appraise, Split>;

/// A thread's share of one problem. Threads divide `Accumulate` by cluster, so that its sums need no atomics,
/// and every other task by item.
struct Share {
  std::int64_t problem;
  std::int64_t first;
  std::int64_t end;
};

void run_on_cpu(const Task& task, const Share& share);

}  // namespace nearcode::kernels::kmeans
