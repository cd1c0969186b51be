#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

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
  const std::vector<Run> ours = time_nearcode({arguments, base, queries, problem.metric.metric, k, judge});
  runs.insert(runs.begin(), ours.begin(), ours.end());

  const Evaluation evaluation{
      .set = arguments.files.front().filename(),
      .metric = problem.metric.is_hamming ? "hamming" : to_string(problem.metric.metric),
      .shape = {base.rows, base.dimension, queries.rows, k},
      .warning = judge.stored_distance_fault(),
      .runs = std::move(runs)};
  if (!evaluation.warning.empty()) fmt::print(stderr, "nearcode: warning: {}\n", evaluation.warning);
  fmt::print("{}", arguments.as_json ? to_json(evaluation) : to_table(evaluation));
  if (ours.size() > 1 && !arguments.as_json) fmt::print("\n{}", to_curve(evaluation));
}

}  // namespace nearcode::cli
