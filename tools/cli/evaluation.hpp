// The commands for benchmarks: `eval` and `fetch`.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "datasets/recall.hpp"
#include "tools/cli/commands.hpp"

namespace nearcode::cli {

struct EvalArguments {
  std::vector<std::filesystem::path> files;  ///< one HDF5 file, or the base, the queries and the truth
  SearchSettings settings;
  bool has_k = false;  ///< whether the user gave settings.k
  bool has_metric = false;
  datasets::ReadOptions base;
  std::optional<std::int64_t> query_rows;
  std::int64_t single_queries = 1000;
  std::vector<std::filesystem::path> results;  ///< of other tools
  std::vector<double> seconds;                 ///< none, or what each of `results` took
  bool as_json = false;
};

struct FetchArguments {
  std::optional<std::string> set;  ///< without it the catalogue is printed
  std::optional<std::filesystem::path> folder;
  std::optional<std::string> mirror;
};

void run_eval(const EvalArguments& arguments);
void run_fetch(const FetchArguments& arguments);

/// What is known of one tool's search of all the queries.
struct Run {
  std::string tool;
  std::string name;  ///< the device, or the file of results
  datasets::Recall recall = {};
  std::optional<double> queries_per_second = {};
  std::optional<double> median_ms = {};  ///< of single queries
  std::optional<double> p99_ms = {};
  std::optional<double> build_ms = {};
  std::optional<std::size_t> host_bytes = {};
  std::optional<std::size_t> gpu_bytes = {};
};

/// Each is the least time that so large a share of the calls kept within.
void note_latencies(Run& run, std::vector<double> milliseconds);

struct Trial {
  const EvalArguments& arguments;
  Vectors base;
  Vectors queries;
  Metric metric;
  std::int64_t k;
  const datasets::Judge& judge;
};

/// The exact search's run. With lists or a codec, the runs of a sweep of their settings follow it.
std::vector<Run> time_nearcode(const Trial& trial);

struct Evaluation {
  std::string set;
  std::string metric;
  SearchShape shape;
  std::string warning;
  std::vector<Run> runs;
};

std::string to_table(const Evaluation& evaluation);
std::string to_json(const Evaluation& evaluation);

/// Queries a second against recall, drawn in text, with a letter for each tool.
std::string to_curve(const Evaluation& evaluation);

}  // namespace nearcode::cli
