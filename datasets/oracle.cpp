#include "datasets/oracle.hpp"

#include <algorithm>
#include <queue>
#include <vector>

#include "engine/thread_pool.hpp"
#include "kernels/distance.hpp"

// Without the instruction each fma is a call into libm, with the same result at a tenth of the speed.
// ThreadSanitizer is not yet running when the loader picks a clone.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define NEARCODE_WITH_FMA __attribute__((target_clones("fma", "default")))
#else
#define NEARCODE_WITH_FMA
#endif

namespace nearcode::datasets {
namespace {

using kernels::Neighbor;

/// A row is widened once for this many queries.
constexpr std::int64_t queries_a_task = 16;

/// The sum behind the key of `metric`.
NEARCODE_WITH_FMA double sum_of(Metric metric, const double* left, const double* right,
                                std::int64_t dimension) {
  return kernels::with_sum_of(
      metric, [&](auto add) __attribute__((always_inline)) {
        return kernels::ordered_sum(add, left, right, dimension);
      });
}

void search_on_one_thread(const Vectors& rows, const Vectors& queries, Metric metric,
                          const Results& results) {
  std::vector<WideVector> wide_queries(queries.rows);
  for (std::int64_t query = 0; query < queries.rows; ++query) wide_queries[query].load(queries, query);

  std::vector<std::priority_queue<Neighbor>> nearest(queries.rows);  // the farthest kept is on top
  WideVector wide_row;
  for (std::int32_t row = 0; row < rows.rows; ++row) {
    wide_row.load(rows, row);
    for (std::int64_t query = 0; query < queries.rows; ++query) {
      const Neighbor neighbor{wide_queries[query].key_of(wide_row, metric), row};
      auto& kept = nearest[query];
      if (std::ssize(kept) < results.k || neighbor < kept.top()) kept.push(neighbor);
      if (std::ssize(kept) > results.k) kept.pop();
    }
  }

  for (std::int64_t query = 0; query < queries.rows; ++query) {
    auto& kept = nearest[query];
    for (std::int64_t rank = results.k - 1; rank >= 0; --rank) {
      const bool found = rank < std::ssize(kept);
      kernels::write_result(results, metric, query, rank, found ? kept.top() : kernels::no_neighbor());
      if (found) kept.pop();
    }
  }
}

}  // namespace

void WideVector::load(const Vectors& vectors, std::int64_t row) {
  values.resize(vectors.dimension);
  kernels::with_elements(vectors.slice(row, 1).data, vectors.type, [&](const auto* elements) {
    for (std::int64_t i = 0; i < vectors.dimension; ++i) {
      values[i] = kernels::widen(elements[i * vectors.column_stride]);
    }
  });
  squares = sum_of(Metric::inner_product, values.data(), values.data(), vectors.dimension);
}

double WideVector::key_of(const WideVector& row, Metric metric) const {
  const double sum = sum_of(metric, values.data(), row.values.data(), std::ssize(values));
  return kernels::key_of(metric, sum, squares, row.squares);
}

void oracle_search(const Vectors& rows, const Vectors& queries, Metric metric, const Results& results) {
  engine::ThreadPool threads(engine::available_cores());
  threads.for_each(divide_up(queries.rows, queries_a_task), [&](std::int64_t task, int) {
    const std::int64_t first = task * queries_a_task;
    const std::int64_t count = std::min(queries_a_task, queries.rows - first);
    search_on_one_thread(rows, queries.slice(first, count), metric, results.slice(first, count));
  });
}

}  // namespace nearcode::datasets
