#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tools/cli/evaluation.hpp"

namespace nearcode::cli {
namespace {

using Json = nlohmann::ordered_json;
using Line = std::array<std::string, 10>;

/// Rounded down, so that 1.0000 means that nothing was missed.
std::string share(double recall) { return fmt::format("{:.4f}", std::floor(recall * 1e4 + 1e-9) / 1e4); }

/// Three digits, or the whole part.
template <class Number>
std::string figure(const std::optional<Number>& number, double unit = 1) {
  if (!number) return "-";
  const double value = static_cast<double>(*number) / unit;
  return value >= 99.95 ? fmt::format("{:.0f}", value) : fmt::format("{:#.3g}", value);
}

template <class Number>
Json or_null(const std::optional<Number>& number) {
  return number ? Json(*number) : Json();
}

}  // namespace

std::string to_table(const Evaluation& evaluation) {
  std::vector<Line> lines = {{"tool", "recall", "+0.001", "queries/s", "median ms", "p99 ms", "build ms",
                              "host MiB", "GPU MiB", "run"}};
  for (const Run& run : evaluation.runs) {
    lines.push_back({run.tool, share(run.recall.strict), share(run.recall.lenient),
                     figure(run.queries_per_second), figure(run.median_ms), figure(run.p99_ms),
                     figure(run.build_ms), figure(run.host_bytes, 0x1p20), figure(run.gpu_bytes, 0x1p20),
                     run.name});
  }
  const auto width = [&](std::size_t column) {
    std::size_t widest = 0;
    for (const Line& line : lines) widest = std::max(widest, line.at(column).size());
    return widest;
  };
  const SearchShape& shape = evaluation.shape;
  std::string text = fmt::format("{}: {} x {}, {} queries, {}, k = {}\n", evaluation.set, shape.rows,
                                 shape.dimension, shape.queries, evaluation.metric, shape.k);
  for (const Line& line : lines) {
    text += fmt::format("{:<{}}", line.front(), width(0));
    for (std::size_t i = 1; i + 1 < line.size(); ++i) text += fmt::format("  {:>{}}", line.at(i), width(i));
    text += fmt::format("  {}\n", line.back());
  }
  return text;
}

std::string to_json(const Evaluation& evaluation) {
  Json runs = Json::array();
  for (const Run& run : evaluation.runs) {
    runs.push_back({{"tool", run.tool},
                    {"name", run.name},
                    {"recall", run.recall.strict},
                    {"recall_ann_benchmarks", run.recall.lenient},
                    {"queries_per_second", or_null(run.queries_per_second)},
                    {"latency_median_ms", or_null(run.median_ms)},
                    {"latency_p99_ms", or_null(run.p99_ms)},
                    {"build_ms", or_null(run.build_ms)},
                    {"host_bytes", or_null(run.host_bytes)},
                    {"gpu_bytes", or_null(run.gpu_bytes)}});
  }
  const Json json = {{"set", evaluation.set},
                     {"rows", evaluation.shape.rows},
                     {"dimension", evaluation.shape.dimension},
                     {"queries", evaluation.shape.queries},
                     {"k", evaluation.shape.k},
                     {"metric", evaluation.metric},
                     {"warning", evaluation.warning.empty() ? Json() : Json(evaluation.warning)},
                     {"runs", runs}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';  // a file's name need not be UTF-8
}

}  // namespace nearcode::cli
