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

std::string to_curve(const Evaluation& evaluation) {
  constexpr int height = 16;
  constexpr int decade = 20;  // columns in which the share that is missed falls tenfold
  constexpr int width = 3 * decade;
  std::vector<Run> runs = evaluation.runs;
  std::erase_if(runs, [](const Run& run) { return !run.queries_per_second; });
  const auto log_speed = [](const Run& run) { return std::log10(run.queries_per_second.value_or(1)); };
  const double lowest = log_speed(std::ranges::min(runs, {}, log_speed));
  const double step =
      std::max(0.01, (log_speed(std::ranges::max(runs, {}, log_speed)) - lowest) / (height - 1));

  std::vector<std::string> grid(height);
  std::vector<std::string> tools;
  for (const Run& run : runs) {
    const auto tool = std::ranges::find(tools, run.tool) - tools.begin();
    if (tool == std::ssize(tools)) tools.push_back(run.tool);
    std::string& line = grid.at(std::lround((log_speed(run) - lowest) / step));
    const auto column =
        static_cast<std::size_t>(std::min<double>(width, -decade * std::log10(1 - run.recall.strict)));
    line.resize(std::max(line.size(), column + 1), ' ');
    line[column] = static_cast<char>('a' + tool % 26);
  }
  std::string text = "queries/s\n";
  for (int line = height - 1; line >= 0; --line) {
    const std::optional speed = std::pow(10, lowest + line * step);
    text += fmt::format("{:>9} |{}\n", line % 3 == 0 ? figure(speed) : "", grid[line]);
  }
  text += fmt::format("{:>10}+{:-<{}}\n", "", "", width + 1);
  text +=
      fmt::format("{0:>9}  {2:<{1}}{3:<{1}}{4:<{1}}{5}\n", "recall", decade, "0", "0.9", "0.99", "0.999+");
  for (std::size_t tool = 0; tool < tools.size(); ++tool)
    text += fmt::format("{:>9}  {}\n", static_cast<char>('a' + tool % 26), tools[tool]);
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
