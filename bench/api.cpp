#include "bench/benchmarks.hpp"

namespace nearcode::bench {

void build(benchmark::State& state, const Workload& workload, Route route) {
  const Context context({.device = workload.device});
  const auto make = [&] { return Index(context, workload.rows, {.route = route}); };
  make();  // loads the kernels and starts the threads
  for ([[maybe_unused]] auto iteration : state) make();
  state.SetItemsProcessed(state.iterations() * workload.rows.rows);
}

void search(benchmark::State& state, const Workload& workload, Route route) {
  const Context context({.device = workload.device});
  const Index index(context, workload.rows, {.route = route});
  const SearchReport report = index.search(context, workload.queries, workload.results);
  for ([[maybe_unused]] auto iteration : state) index.search(context, workload.queries, workload.results);
  state.SetItemsProcessed(state.iterations() * workload.queries.rows);
  state.counters["passes"] = static_cast<double>(report.passes.size());
  state.SetLabel(to_string(report.passes.front().precision));
}

}  // namespace nearcode::bench
