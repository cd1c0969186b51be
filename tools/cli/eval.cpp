#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>
#include <thread>

#include "datasets/benchmark_file.hpp"
#include "datasets/file.hpp"
#include "datasets/format.hpp"
#include "tools/cli/evaluation.hpp"
#include "tools/cli/reading.hpp"
#include "tools/cli/report.hpp"

namespace nearcode::cli {
namespace {

using datasets::LoadedVectors;
using datasets::NeighborLists;

/// The whole batch is searched this many times, or fewer once they have taken this long. The best counts.
constexpr int most_batches = 5;
constexpr double batches_ms = 1000;

struct Problem {
  LoadedVectors base;
  LoadedVectors queries;
  datasets::StatedMetric metric;
};

const std::uint8_t* bytes_of(const Vectors& vectors, std::int64_t row) {
  return static_cast<const std::uint8_t*>(vectors.slice(row, 1).data);
}

/// VIBE packs eight bits in a byte, where ann-benchmarks has a column for each.
bool has_packed_bits(const Vectors& vectors) {
  for (std::int64_t row = 0; vectors.type == ElementType::uint8 && row < vectors.rows; ++row) {
    if (std::ranges::max(std::span(bytes_of(vectors, row), vectors.dimension)) > 1) return true;
  }
  return false;
}

datasets::StatedMetric choose_metric(const EvalArguments& arguments, const datasets::BenchmarkParts& parts) {
  if (arguments.has_metric) return {arguments.settings.index.metric};
  for (const std::filesystem::path& path : {parts.truth, parts.base}) {
    if (const auto stated = datasets::stated_metric(path)) return *stated;
  }
  return {Metric::euclidean};
}

Problem load_problem(const EvalArguments& arguments, const datasets::BenchmarkParts& parts) {
  Problem problem{.base = {}, .queries = {}, .metric = choose_metric(arguments, parts)};
  problem.queries = load_watched("queries", parts.queries,
                                 {.bin_type = arguments.base.bin_type, .row_limit = arguments.query_rows});
  problem.base = load_watched("base", parts.base, arguments.base);
  const Vectors base = problem.base.vectors;
  const Vectors queries = problem.queries.vectors;
  if (queries.rows == 0) datasets::refuse(parts.queries, "there are no queries");
  if (queries.dimension != base.dimension) {
    datasets::refuse(parts.queries, fmt::format("it has dimension {}, but the base has dimension {}",
                                                queries.dimension, base.dimension));
  }
  if (problem.metric.is_hamming && (has_packed_bits(base) || has_packed_bits(queries))) {
    problem.metric.metric = Metric::hamming;
  }
  for (const ElementType type : {base.type, queries.type}) {
    if (problem.metric.metric == Metric::hamming && type != ElementType::uint8)
      throw InvalidInput(fmt::format("packed bits are of type {}; expected uint8", to_string(type)));
  }
  return problem;
}

/// Lists for more queries than there are mean the wrong file, unless the user left queries out.
NeighborLists read_lists(const std::filesystem::path& path, const EvalArguments& arguments,
                         std::int64_t queries) {
  NeighborLists lists = datasets::read_neighbors(path, arguments.query_rows);
  if (lists.queries() < queries || (lists.queries() > queries && !arguments.query_rows)) {
    datasets::refuse(path,
                     fmt::format("it has lists for {} queries, but there are {}", lists.queries(), queries));
  }
  return lists;
}

/// Without -k it is 10, or as many as every file has.
std::int64_t choose_k(const EvalArguments& arguments, const std::vector<NeighborLists>& files) {
  std::int64_t k = arguments.settings.k;
  for (const NeighborLists& lists : files) {
    const std::int64_t columns = std::ssize(lists.of(0));
    if (lists.is_range || columns >= k) continue;
    if (arguments.has_k) {
      datasets::refuse(lists.path, fmt::format("it has {} ids for each query, but k is {}", columns, k));
    }
    k = columns;
  }
  return k;
}

/// Each is the least time that so large a share of the calls kept within.
void note_latencies(Run& run, std::vector<double> milliseconds) {
  if (milliseconds.empty()) return;
  std::ranges::sort(milliseconds);
  const auto percentile = [&](std::size_t percent) {
    return milliseconds[(milliseconds.size() * percent - 1) / 100];
  };
  run.median_ms = percentile(50);
  run.p99_ms = percentile(99);
}

/// Not the peak from getrusage, which includes that of whatever program started this one.
std::size_t resident_bytes() {
  std::size_t mapped_pages = 0;
  std::size_t resident_pages = 0;
  if (!(std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages))
    datasets::fail_to("read", "/proc/self/statm");
  return resident_pages * ::getpagesize();
}

/// The least milliseconds that all the queries took. One call does not tell how far it has come, and
/// splitting it would change what is measured.
double time_batch(const Context& context, const Index& index, const Vectors& queries,
                  const Results& results) {
  Progress progress("timing all the queries");
  const Context watching = context.with_cancellation([&progress, caller = std::this_thread::get_id()] {
    if (std::this_thread::get_id() == caller) progress.show_time();
    return false;
  });
  std::vector<double> batches;
  while (batches.size() < most_batches && std::reduce(batches.begin(), batches.end()) < batches_ms) {
    Stopwatch stopwatch;
    index.search(watching, queries, results);
    batches.push_back(stopwatch.lap());
  }
  return std::ranges::min(batches);
}

/// The milliseconds of up to `most` calls with one query each, spread evenly over the queries.
std::vector<double> time_singles(const Context& context, const Index& index, const Vectors& queries,
                                 const Results& results, std::int64_t most) {
  const auto time = [&](std::int64_t query) {
    Stopwatch stopwatch;
    index.search(context, queries.slice(query, 1), results.slice(query, 1));
    return stopwatch.lap();
  };
  const std::int64_t count = std::min(most, queries.rows);
  if (count > 0) time(0);  // one query may take other kernels, which load at first use
  Progress progress("timing single queries");
  std::vector<double> singles(count);
  for (std::int64_t i = 0; i < count; ++i) {
    singles[i] = time(i * queries.rows / count);
    progress.show(i + 1, static_cast<double>(i + 1) / static_cast<double>(count));
  }
  return singles;
}

/// Times nearcode from host memory to host memory, and leaves its answer in `ids`.
Run time_search(const Problem& problem, const EvalArguments& arguments, std::int64_t k,
                std::vector<std::int64_t>& ids) {
  const Vectors& queries = problem.queries.vectors;
  const Context context(arguments.settings.context);
  IndexOptions options = arguments.settings.index;
  options.metric = problem.metric.metric;
  options.borrow = true;
  const auto build = [&] { return Index(context, problem.base.vectors, options); };
  build();  // starts the device, and brings a mapped file into memory
  Stopwatch stopwatch;
  const Index index = build();
  Run run{.tool = "nearcode", .name = to_string(index.device()), .build_ms = stopwatch.lap()};

  ids.resize(queries.rows * k);
  std::vector<float> distances(ids.size());
  const Results results(distances.data(), ids.data(), queries.rows, k);
  run.queries_per_second =
      1e3 * static_cast<double>(queries.rows) / time_batch(context, index, queries, results);
  note_latencies(run, time_singles(context, index, queries, results, arguments.single_queries));

  run.host_bytes = resident_bytes();
  if (index.device().is_cuda()) run.gpu_bytes = context.peak_memory(index.device());
  return run;
}

/// Another tool's run, with the times that the user or its file gives.
Run describe_run(const NeighborLists& results, std::int64_t queries, std::optional<double> seconds) {
  datasets::RunNotes notes = datasets::notes_of(results.path);
  Run run{.tool = notes.tool.value_or(datasets::locate(results.path).file.stem()), .name = results.path};
  std::vector<double>& times = notes.seconds;
  if (!times.empty()) {
    times.resize(std::min(queries, std::ssize(times)));
    const double total = std::reduce(times.begin(), times.end());
    if (std::ssize(times) < queries || !std::isfinite(total) || total <= 0 || std::ranges::min(times) < 0) {
      datasets::refuse(results.path, "its times are damaged; expected the seconds that each query took");
    }
    seconds = seconds.value_or(total);
    for (double& time : times) time *= 1e3;
    const bool is_batch = std::ranges::min(times) == std::ranges::max(times);
    if (!is_batch) note_latencies(run, std::move(times));
  }
  if (seconds) run.queries_per_second = static_cast<double>(queries) / *seconds;
  return run;
}

}  // namespace

void run_eval(const EvalArguments& arguments) {
  if (!arguments.seconds.empty() && arguments.seconds.size() != arguments.results.size()) {
    throw InvalidInput(fmt::format("there are {} of --seconds; expected one for each of the {} of --results",
                                   arguments.seconds.size(), arguments.results.size()));
  }
  const datasets::BenchmarkParts parts = datasets::parts_of(arguments.files);
  const Problem problem = load_problem(arguments, parts);
  const Vectors& base = problem.base.vectors;
  const Vectors& queries = problem.queries.vectors;
  // The truth, and then the results.
  std::vector<NeighborLists> files = {read_lists(parts.truth, arguments, queries.rows)};
  for (const auto& path : arguments.results) files.push_back(read_lists(path, arguments, queries.rows));
  const std::int64_t k = choose_k(arguments, files);
  const datasets::Judge judge(base, queries, problem.metric.metric, files.front(), k);

  // All that can be refused without a search is, before the time that one takes.
  std::vector<Run> runs;
  for (std::size_t i = 1; i < files.size(); ++i) {
    runs.push_back(
        describe_run(files[i], queries.rows,
                     arguments.seconds.empty() ? std::nullopt : std::optional(arguments.seconds[i - 1])));
    runs.back().recall = judge.recall(files[i]);
  }
  std::vector<std::int64_t> ids;
  Run ours = time_search(problem, arguments, k, ids);
  const NeighborLists found = datasets::lists_of(std::move(ids), k);
  judge.refuse_omissions(found);
  ours.recall = judge.recall(found);
  runs.insert(runs.begin(), ours);

  const Evaluation evaluation{
      .set = arguments.files.front().filename(),
      .metric = problem.metric.is_hamming ? "hamming" : to_string(problem.metric.metric),
      .shape = {base.rows, base.dimension, queries.rows, k},
      .warning = judge.stored_distance_fault(),
      .runs = std::move(runs)};
  if (!evaluation.warning.empty()) fmt::print(stderr, "nearcode: warning: {}\n", evaluation.warning);
  fmt::print("{}", arguments.as_json ? to_json(evaluation) : to_table(evaluation));
}

}  // namespace nearcode::cli
