#include "engine/pipeline.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <tuple>
#include <utility>

#include "engine/copy.hpp"
#include "engine/cuda/backend.hpp"
#include "engine/lanes.hpp"
#include "engine/resources.hpp"

namespace nearcode::engine {
namespace {

/// While one lane computes, another reads and a third writes.
constexpr int overlapping_lanes = 3;

/// The queries and results of one batch in host memory: enough to fill a GPU, and few enough to overlap.
constexpr std::size_t host_batch_bytes = 16U << 20U;

std::int64_t host_batch_rows(const Vectors& queries, const Results& results) {
  const std::size_t each = row_bytes(queries) + row_bytes(results);
  // A small batch would read all the rows for few queries, so long ones get more memory, up to a point.
  const std::size_t rows =
      std::max(host_batch_bytes / each, std::min<std::size_t>(2048, 4 * host_batch_bytes / each));
  return std::max<std::int64_t>(1, static_cast<std::int64_t>(rows));
}

std::vector<Pass> plan_for(const IndexShape& index, std::int64_t queries, std::int64_t k,
                           const Scope& scope) {
  if (scope.range != nullptr) return plan_range_passes(index);
  if (index.lists > 0)
    return plan_list_passes(index, probes_in(index, scope.probes), std::min(index.rows, scope.passing), k);
  std::vector<Pass> passes = plan_passes(index, queries, k);
  if (scope.selection.members != nullptr) return {passes.back()};
  return passes;
}

/// The layout of a stream's largest batch.
std::pair<Vectors, Results> stream_layout(const Source& source, std::int64_t k, const Sink& sink) {
  Vectors queries(nullptr, source.type(), 0, source.dimension());
  Results results;
  results.k = k;
  results.distance_type = sink.distance_type();
  queries.rows = results.queries = host_batch_rows(queries, results);
  return {queries, results};
}

/// One call's plan, and the count of the queries that took each of its passes.
class Search {
 public:
  Search(const Context& context, const Backend& backend, const Vectors& queries, const Results& results,
         int lanes, const Scope& scope)
      : context_(context),
        backend_(backend),
        k_(std::max<std::int64_t>(
            backend.shape().lists > 0 ? 1 : 0,  // lists may be short in any case
            std::min({results.k, scope.selection.columns(backend.shape().rows), scope.passing}))),
        passes_(plan_for(backend.shape(), queries.rows, k_, scope)),
        job_{queries, results, k_, passes_, lanes, scope},
        taken_(passes_.size()) {
    check_type(backend.shape().metric, "queries", queries.type);
  }

  /// Searches the queries numbered from `first_query`, in as many batches as the memory budget requires.
  void run(std::int64_t first_query, const Vectors& queries, const Results& results) {
    const std::unique_ptr<Searcher> searcher = backend_.searcher(context_, job_);
    const std::int64_t step = even_step(queries.rows, searcher->batch_capacity());
    for (std::int64_t first = 0; first < queries.rows; first += step) {
      const std::int64_t count = std::min(step, queries.rows - first);
      searcher->start_batch(queries.slice(first, count), results.slice(first, count), first_query + first);
      settle(*searcher, first_query + first, count);
      searcher->finish_batch();
    }
  }

  [[nodiscard]] SearchReport report() const {
    SearchReport report;
    for (std::size_t i = 0; i < passes_.size(); ++i) {
      if (taken_[i] > 0) report.passes.push_back({passes_[i].route, passes_[i].precision, taken_[i]});
    }
    return report;
  }

 private:
  /// Cuts `count` into equal parts of at most `most`.
  static std::int64_t even_step(std::int64_t count, std::int64_t most) {
    return divide_up(count, divide_up(count, most));
  }

  /// Each pass takes the queries that the one before could not prove. The last settles all.
  void settle(Searcher& searcher, std::int64_t first_query, std::int64_t open) {
    for (std::size_t i = 0; open > 0; ++i) {
      const Pass& pass = passes_.at(i);
      const std::int64_t room = searcher.start_pass(pass);
      if (room == 0) continue;
      IndexShape visited = backend_.shape();
      visited.rows = job_.scope.selection.columns(visited.rows);
      if (visited.lists > 0)
        visited.rows = visited.lists + visited.rows * probes_in(visited, job_.scope.probes) / visited.lists;
      const std::int64_t longest = std::max(
          longest_slice(visited, pass, context_.resources().threads.threads()), searcher.worthwhile_slice());
      const std::int64_t step = even_step(open, std::min(room, longest));
      for (std::int64_t first = 0; first < open; first += step) {
        context_.throw_if_cancelled();
        searcher.prepare({first, std::min(step, open - first)});
        if (pass.method == Method::exhaustive) {
          searcher.exhaust();
        } else {
          if (pass.method == Method::top_k) searcher.threshold();
          searcher.screen();
          searcher.verify();
        }
      }
      const Progress progress = searcher.finish_pass();
      if (progress.bad_query) throw RefusedValue("queries", first_query + *progress.bad_query);
      taken_[i] += open;
      open = progress.open;
    }
  }

  const Context& context_;
  const Backend& backend_;
  const std::int64_t k_;
  const std::vector<Pass> passes_;
  const Job job_;
  std::vector<std::atomic<std::int64_t>> taken_;
};

/// A CPU index whose queries or results are on a GPU takes them through host memory, a batch at a time.
SearchReport search_through_host(const Context& context, const Backend& backend, const Vectors& queries,
                                 const Results& results, const Scope& scope) {
  const std::int64_t step = std::min(queries.rows, host_batch_rows(queries, results));
  MemoryPool& memory = *context.resources().host_memory;
  const Block query_block = memory.allocate(step * row_bytes(queries), "a batch of queries");
  const Block result_block = memory.allocate(step * row_bytes(results), "a batch of results");
  const auto host_queries = [&](const Vectors& part) {
    return part.device.is_cuda() ? Vectors(query_block.data(), part.type, part.rows, part.dimension) : part;
  };
  const auto host_results = [&](const Results& part) {
    return part.device.is_cuda() ? results_in(result_block.data(), part, Device::cpu()) : part;
  };
  Search search(context, backend, host_queries(queries.slice(0, step)), host_results(results.slice(0, step)),
                1, scope);
  for (std::int64_t first = 0; first < queries.rows; first += step) {
    const Vectors in = queries.slice(first, std::min(step, queries.rows - first));
    const Results out = results.slice(first, in.rows);
    if (in.device.is_cuda()) cuda::download(context, in, query_block.data());
    search.run(first, host_queries(in), host_results(out));
    if (out.device.is_cuda()) cuda::upload(context, host_results(out), out);
  }
  return search.report();
}

/// Batches from host memory go to a GPU in lanes, so that one's copies run beside another's kernels.
SearchReport search_in_lanes(const Context& context, const Backend& backend, const Vectors& queries,
                             const Results& results, const Scope& scope, std::int64_t step) {
  cuda::synchronize(context, backend.device().ordinal);  // lanes have streams of their own
  Search search(context, backend, queries.slice(0, step), results.slice(0, step), overlapping_lanes, scope);
  std::array<std::int64_t, overlapping_lanes> firsts = {};
  std::int64_t next = 0;
  run_lanes(
      overlapping_lanes,
      {.read = [&](int lane) { return (firsts.at(lane) = std::exchange(next, next + step)) < queries.rows; },
       .work =
           [&](int lane) {
             const std::int64_t first = firsts.at(lane);
             const std::int64_t count = std::min(step, queries.rows - first);
             search.run(first, queries.slice(first, count), results.slice(first, count));
           },
       .write = [](int) {}});
  return search.report();
}

}  // namespace

void add_report(SearchReport& total, const SearchReport& part) {
  // A plan may have two passes in one precision, and the second must not be counted as the first.
  auto from = total.passes.begin();
  for (const PassReport& pass : part.passes) {
    auto same = std::find_if(from, total.passes.end(), [&](const PassReport& other) {
      return other.route == pass.route && other.precision == pass.precision;
    });
    if (same == total.passes.end()) same = total.passes.insert(same, {pass.route, pass.precision, 0});
    same->queries += pass.queries;
    from = same + 1;
  }
}

SearchReport search_view(const Context& context, const Backend& backend, const Vectors& queries,
                         const Results& results, const Scope& scope) {
  if (queries.rows == 0) return {};
  const bool reads_gpu = queries.device.is_cuda();
  const bool writes_gpu = results.device.is_cuda();
  if (!backend.device().is_cuda()) {
    if (reads_gpu || writes_gpu) return search_through_host(context, backend, queries, results, scope);
  } else if (!reads_gpu || !writes_gpu) {
    const std::int64_t step = host_batch_rows(queries, results);
    if (queries.rows > step) return search_in_lanes(context, backend, queries, results, scope, step);
  }
  Search search(context, backend, queries, results, 1, scope);
  search.run(0, queries, results);
  return search.report();
}

SearchReport search_stream(const Context& context, const Backend& backend, Source& source, std::int64_t k,
                           Sink& sink, const Scope& scope) {
  const bool on_gpu = backend.device().is_cuda();
  const auto [queries, results] = stream_layout(source, k, sink);
  Search search(context, backend, queries, results, on_gpu ? overlapping_lanes : 1, scope);
  // Lanes have streams of their own, and the context's may still be writing the mask.
  if (on_gpu && scope.selection.mask != nullptr) cuda::synchronize(context, backend.device().ordinal);
  stream_batches(context, backend.device(), source, k, sink, std::bind_front(&Search::run, &search));
  return search.report();
}

void stream_batches(const Context& context, Device device, Source& source, std::int64_t k, Sink& sink,
                    const BatchWork& work) {
  const bool on_gpu = device.is_cuda();
  Vectors queries;
  Results results;
  std::tie(queries, results) = stream_layout(source, k, sink);
  MemoryPool& memory = on_gpu ? cuda::pinned_pool(context, device.ordinal) : *context.resources().host_memory;

  struct Batch {
    Block query_block;
    Block result_block;
    std::int64_t first = 0;
    std::int64_t count = 0;
  };
  std::array<Batch, overlapping_lanes> batches;
  std::int64_t next = 0;
  std::mutex cpu_turn;  // one batch at a time already uses every thread
  const auto results_of = [&](const Batch& batch) {
    Results shape = results;
    shape.queries = batch.count;
    return results_in(batch.result_block.data(), shape, Device::cpu());
  };
  const auto read = [&](int lane) {
    Batch& batch = batches.at(lane);
    if (batch.query_block.size() == 0)
      batch.query_block = memory.borrow(dense_bytes(queries), dense_bytes(queries));
    batch.count = checked_count(source.read(batch.query_block.data(), queries.rows), queries.rows);
    batch.first = std::exchange(next, next + batch.count);
    return batch.count > 0;
  };
  const auto compute = [&](int lane) {
    Batch& batch = batches.at(lane);
    const std::size_t bytes = batch.count * row_bytes(results);
    if (batch.result_block.size() < bytes) batch.result_block = memory.borrow(bytes, bytes);
    const auto turn = on_gpu ? std::unique_lock<std::mutex>() : std::unique_lock(cpu_turn);
    work(batch.first, {batch.query_block.data(), queries.type, batch.count, queries.dimension},
         results_of(batch));
  };
  const auto write = [&](int lane) { sink.write(batches.at(lane).first, results_of(batches.at(lane))); };
  run_lanes(overlapping_lanes, {read, compute, write});
}

}  // namespace nearcode::engine
