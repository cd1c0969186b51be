// Runs a test on every route. Its names are Cpu/Suite.Test/highway_int8, Gpu/Suite.Test/wgmma_int8 and so on.
#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <string>
#include <vector>

#include "nearcode/nearcode.hpp"
#include "tests/support/answer.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/random.hpp"
#include "tests/support/table.hpp"

namespace nearcode::tests {

/// A device, and the route and first precision forced on it, if any.
struct Forcing {
  Device device;
  Route route = Route::automatic;
  Precision precision = Precision::automatic;
};

std::ostream& operator<<(std::ostream& stream, const Forcing& forcing);

std::vector<Forcing> cpu_routes();
std::vector<Forcing> gpu_routes();

/// The devices of this machine, listed once.
const DeviceList& machine();

/// One context for each device, shared by the tests that are not about contexts.
const Context& shared_context(Device device);

class RouteTest : public testing::TestWithParam<Forcing> {
 protected:
  /// Skips the test if the machine lacks the route.
  void SetUp() override;

  static Device device() { return GetParam().device; }
  static const Context& context() { return shared_context(device()); }

  /// Whether the first pass can leave queries for a later one.
  static bool screens() { return GetParam().precision != Precision::float64; }

  /// Forces the route, and the precision too where the route has it for this metric.
  static IndexOptions options(Metric metric = Metric::sqeuclidean);

  /// The metrics for which the route has this precision.
  static std::vector<Metric> metrics();

  /// Builds an index and searches it.
  static Answer find(const Vectors& rows, const Vectors& queries, std::int64_t k,
                     Metric metric = Metric::sqeuclidean);

  /// Whether `find` gives the oracle's answer.
  static testing::AssertionResult is_exact(const Vectors& rows, const Vectors& queries, std::int64_t k,
                                           Metric metric = Metric::sqeuclidean);

  /// Whether the first pass was the one forced, or else a screen of codes, and settled nearly every query.
  /// A broken screen still gives right answers, from later passes.
  static testing::AssertionResult first_pass_sufficed(const Answer& answer);
};

}  // namespace nearcode::tests

#define NEARCODE_ON_ROUTES(prefix, suite, routes) \
  INSTANTIATE_TEST_SUITE_P(prefix, suite, testing::ValuesIn(routes), testing::PrintToStringParamName())

#define NEARCODE_ON_EVERY_ROUTE(suite)          \
  NEARCODE_ON_ROUTES(Cpu, suite, cpu_routes()); \
  NEARCODE_ON_ROUTES(Gpu, suite, gpu_routes())

/// With the route that each would choose.
#define NEARCODE_ON_BOTH_DEVICES(suite)                                \
  NEARCODE_ON_ROUTES(Cpu, suite, std::vector{Forcing{Device::cpu()}}); \
  NEARCODE_ON_ROUTES(Gpu, suite, std::vector{Forcing{Device::cuda()}})
