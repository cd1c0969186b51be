#include <optional>

#include "bench/benchmarks.hpp"

namespace nearcode::bench {
namespace {

struct Server {
  Server(const Shape& shape, int threads)
      : workload(Workload::of(shape, Device::cpu())),
        context({.device = Device::cpu(), .threads = threads}),
        index(context, workload.rows) {
    index.search(context, workload.queries.slice(0, 1), workload.results.slice(0, 1));  // warms up
  }

  const Workload& workload;
  Context context;
  Index index;
};

}  // namespace

void callers(benchmark::State& state, const Shape& shape, int threads_a_call) {
  // All the threads enter the timed loop together and leave it together.
  static std::optional<Server> server;
  if (state.thread_index() == 0) server.emplace(shape, threads_a_call);
  std::vector<float> distances(shape.k);
  std::vector<std::int64_t> ids(shape.k);
  std::int64_t query = state.thread_index() * shape.queries / state.threads();
  for ([[maybe_unused]] auto iteration : state) {
    server->index.search(server->context, server->workload.queries.slice(query++ % shape.queries, 1),
                         {distances.data(), ids.data(), 1, shape.k});
  }
  state.SetItemsProcessed(state.iterations());
  if (state.thread_index() == 0) server.reset();
}

}  // namespace nearcode::bench
