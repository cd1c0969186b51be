#include "tests/support/routes.hpp"

#include <fmt/format.h>

#include "engine/plan.hpp"

namespace nearcode::tests {
namespace {

bool has_metric(const Forcing& forcing, Metric metric) {
  if (forcing.precision == Precision::float32) return metric != Metric::inner_product;
  if (forcing.precision == Precision::float64) return true;
  if (metric == Metric::hamming) return forcing.precision == Precision::int8 && forcing.device.is_cuda();
  return metric != Metric::manhattan;
}

std::string describe(const Vectors& vectors) {
  return fmt::format("{} x {} {}", vectors.rows, vectors.dimension, to_string(vectors.type));
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Forcing& forcing) {
  if (forcing.route == Route::automatic)
    return stream << (forcing.device.is_cuda() ? "cuda_auto" : "cpu_auto");
  return stream << to_string(forcing.route) << '_' << to_string(forcing.precision);
}

std::vector<Forcing> cpu_routes() {
  const Device cpu = Device::cpu();
  return {{cpu, Route::highway, Precision::int8},
          {cpu, Route::highway, Precision::float32},
          {cpu, Route::highway, Precision::float64},
          {cpu}};
}

std::vector<Forcing> gpu_routes() {
  const Device gpu = Device::cuda();
  return {{gpu, Route::wgmma, Precision::int8},     {gpu, Route::wgmma, Precision::float16},
          {gpu, Route::mma, Precision::int8},       {gpu, Route::mma, Precision::float16},
          {gpu, Route::cublas, Precision::float16}, {gpu, Route::direct, Precision::float32},
          {gpu, Route::direct, Precision::float64}, {gpu}};
}

const DeviceList& machine() {
  static const DeviceList list = list_devices();
  return list;
}

const Context& shared_context(Device device) {
  static const Context on_cpu({.device = Device::cpu()});
  if (!device.is_cuda()) return on_cpu;
  machine();  // CUDA starts first, so that it outlives the context
  static const Context on_gpu({.device = Device::cuda()});
  return on_gpu;
}

void RouteTest::SetUp() {
  if (!device().is_cuda()) return;
  if (!machine().why_no_gpu.empty()) GTEST_SKIP() << "needs a GPU: " << machine().why_no_gpu;
  try {
    engine::choose_route(1, 1, options(), machine().devices.at(1));
  } catch (const InvalidInput& error) {
    GTEST_SKIP() << error.what();
  }
}

IndexOptions RouteTest::options(Metric metric) {
  return {.metric = metric,
          .route = GetParam().route,
          .precision = has_metric(GetParam(), metric) ? GetParam().precision : Precision::automatic};
}

std::vector<Metric> RouteTest::metrics() {
  std::vector<Metric> metrics(all_metrics.begin(), all_metrics.end());
  std::erase_if(metrics, [](Metric metric) { return !has_metric(GetParam(), metric); });
  return metrics;
}

Answer RouteTest::find(const Vectors& rows, const Vectors& queries, std::int64_t k, Metric metric) {
  return search(context(), Index(context(), rows, options(metric)), queries, k);
}

testing::AssertionResult RouteTest::is_exact(const Vectors& rows, const Vectors& queries, std::int64_t k,
                                             Metric metric) {
  const std::string input = fmt::format("\n  rows {}, queries {}, k = {}, {}", describe(rows),
                                        describe(queries), k, to_string(metric));
  try {
    return same(find(rows, queries, k, metric), oracle(rows, queries, k, metric)) << input;
  } catch (const std::exception& error) {
    return testing::AssertionFailure() << "threw: " << error.what() << input;
  }
}

testing::AssertionResult RouteTest::first_pass_sufficed(const Answer& answer) {
  const std::vector<PassReport>& passes = answer.report.passes;
  const auto failure = [&](const char* reason) {
    return testing::AssertionFailure() << reason << " at k = " << answer.k << "; " << describe(answer.report);
  };
  if (passes.empty() || passes[0].queries != answer.queries) return failure("queries missed the first pass");
  Route route = GetParam().route;
  bool is_its_precision = passes[0].precision == GetParam().precision;
  if (route == Route::automatic) {
    route = engine::choose_route(1, 1, {}, machine().devices.at(device().is_cuda() ? 1 : 0)).route;
    is_its_precision = passes[0].precision <= Precision::float16;
  }
  if (passes[0].route != route || !is_its_precision) return failure("another pass ran first");
  if (passes.size() > 1 && 10 * passes[1].queries > answer.queries) {
    return failure("the first pass left more than a tenth of the queries");
  }
  if (passes.size() > 2 && 100 * passes[2].queries > answer.queries) {
    return failure("the second pass left more than a hundredth of the queries");
  }
  return testing::AssertionSuccess();
}

}  // namespace nearcode::tests
