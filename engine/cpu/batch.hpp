// What the passes of a CPU search share.
#pragma once

#include <cmath>
#include <span>

#include "engine/backend.hpp"
#include "engine/cpu/rows.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/range_collector.hpp"

namespace nearcode::engine::cpu {

struct OpenQuery {
  double bar;
  std::int32_t number;  ///< in its batch
  bool is_settled;
};

/// The batch in hand, and the slice of its open queries that a pass is working on.
struct Batch {
  const kernels::cpu::Kernels& simd;
  std::int64_t k;
  Metric reported;  ///< whose distances the results have
  RangeCollector* range;
  std::int64_t probes;  ///< as in a Scope
  kernels::Selection selection = {};
  std::int64_t first_query = 0;  ///< in the job
  Vectors queries = {};
  Results results = {};
  std::span<OpenQuery> slice = {};
  Lowest bad_query = {};

  /// Returns false, and notes the query, if it has a value that is not acceptable.
  bool widen(const OpenQuery& query, double* values) {
    const bool is_acceptable = simd.widen(queries, query.number, values);
    if (!is_acceptable) bad_query.report(query.number);
    return is_acceptable;
  }

  void settle(OpenQuery& query, kernels::cpu::Nearest& nearest) const {
    const std::span<const kernels::Neighbor> found = nearest.sorted();
    for (std::int64_t rank = 0; rank < results.k; ++rank) {
      const kernels::Neighbor neighbor = rank < std::ssize(found) ? found[rank] : kernels::no_neighbor();
      kernels::write_result(results, reported, query.number, rank, neighbor);
    }
    query.is_settled = true;
  }

  /// Hands over rows that a range search has found.
  void collect(const OpenQuery& query, std::span<const kernels::Neighbor> found) const {
    if (found.empty()) return;
    const std::span<kernels::Neighbor> kept = range->reserve(std::ssize(found));
    std::sort(kept.begin(), std::ranges::copy(found, kept.begin()).out);
    const RangeCollector::Run run{first_query + query.number, kept};
    range->add({&run, 1});
  }
};

/// The share of the bound that a threshold allows for. The bound is met only when the errors of rounding to
/// codes line up with the other vector; a guess counts on their being independent, to about four deviations.
inline float doubt(const Pass& pass, std::int64_t dimension) {
  const bool is_guess = pass.method == Method::nearest || !pass.sample.safe;
  if (!is_guess || pass.precision != Precision::int8) return 1;
  return std::min(1.0F, 3 / std::sqrt(static_cast<float>(dimension)));
}

/// Scratch memory is laid out for slices of up to `queries` and for this many workers.
struct Extent {
  std::int64_t queries;
  int workers;
};

/// An array for each query or worker, on cache lines of its own.
template <class T>
class Arrays {
 public:
  Arrays() = default;
  // An odd number of lines keeps the arrays' heads from meeting in a few sets of the cache.
  Arrays(Carver& carver, std::int64_t count, std::int64_t length)
      : stride_((divide_up(length, line) | 1) * line), data_(carver.take<T>(count * stride_)) {}

  T* operator[](std::int64_t index) const { return data_ + index * stride_; }
  [[nodiscard]] std::int64_t stride() const { return stride_; }

 private:
  static constexpr std::int64_t line = 64 / sizeof(T);
  std::int64_t stride_ = 0;
  T* data_ = nullptr;
};

}  // namespace nearcode::engine::cpu
