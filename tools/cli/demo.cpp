#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "datasets/generate.hpp"
#include "datasets/oracle.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/report.hpp"

namespace nearcode::cli {
namespace {

constexpr std::int64_t row_count = 4000;
constexpr std::int64_t query_count = 7000;
constexpr std::int64_t dimension = 128;

/// The nearest row of each query.
struct Nearest {
  std::vector<double> distances = std::vector<double>(query_count);
  std::vector<std::int64_t> ids = std::vector<std::int64_t>(query_count);

  Results view() { return {distances.data(), ids.data(), query_count, 1}; }
};

std::int64_t count_equal(const Nearest& left, const Nearest& right) {
  std::int64_t count = 0;
  for (std::int64_t query = 0; query < query_count; ++query) {
    if (left.ids[query] == right.ids[query] && left.distances[query] == right.distances[query]) ++count;
  }
  return count;
}

}  // namespace

void run_demo(ContextOptions options) {
  const std::vector<float> row_values = datasets::sift_like(row_count, dimension, 1);
  const std::vector<float> query_values = datasets::sift_like(query_count, dimension, 2);
  const Vectors rows(row_values.data(), ElementType::float32, row_count, dimension);
  const Vectors queries(query_values.data(), ElementType::float32, query_count, dimension);

  // For so small a job `auto` would stay on the CPU rather than wait for CUDA to start.
  const std::vector<DeviceInfo> devices = list_devices().devices;
  if (options.device.kind == Device::Kind::automatic)
    options.device = devices.at(devices.size() > 1 ? 1 : 0).device;
  const Context context(options);
  const Index index(context, rows);
  const auto device = std::ranges::find(devices, index.device(), &DeviceInfo::device);
  fmt::print("The nearest of {} rows to each of {} queries, in {} dimensions\ndevice: {} ({})\n", row_count,
             query_count, dimension, to_string(index.device()), device == devices.end() ? "" : device->name);

  Nearest found;
  fmt::print("{}", describe_passes(index.search(context, queries, found.view())));  // also warms up
  std::array<double, 5> times = {};
  Stopwatch stopwatch;
  for (double& time : times) {
    index.search(context, queries, found.view());
    time = stopwatch.lap();
  }
  std::ranges::sort(times);
  fmt::print("time: {:.2f} ms (the median of {} searches, from host memory to host memory)\n",
             times[times.size() / 2], times.size());

  Nearest expected;
  datasets::oracle_search(rows, queries, Metric::sqeuclidean, expected.view());
  const std::int64_t equal = count_equal(found, expected);
  fmt::print("check: {} of {} ids and distances equal float64 brute force, which took {:.0f} ms\n", equal,
             query_count, stopwatch.lap());
  if (equal != query_count) throw Error("the search differs from brute force");
}

}  // namespace nearcode::cli
