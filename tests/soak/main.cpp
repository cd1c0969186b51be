// Compares the problems of a range of seeds with the oracle, and counts what they exercised. When it is told
// to stop, as by `timeout`, it finishes the problems in hand and reports.
#include <fmt/format.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>

#include "tests/soak/trial.hpp"
#include "tests/support/gpu.hpp"

namespace nearcode::tests {
namespace {

constexpr int most_failures = 20;

std::atomic<bool> should_stop = false;

std::vector<Forcing> routes_of(Device device) {
  if (!device.is_cuda()) return cpu_routes();
  std::vector<Forcing> routes = gpu_routes();
  const int capability = machine().devices.at(1).capability;
  std::erase_if(routes, [&](const Forcing& forcing) {
    return (forcing.route == Route::wgmma && capability != 90) ||
           (forcing.route == Route::mma && capability < 80);
  });
  return routes;
}

int soak(Device device, std::uint64_t first, std::uint64_t count, int threads) {
  if (device.is_cuda() && !machine().why_no_gpu.empty()) {
    fmt::print("needs a GPU: {}\n", machine().why_no_gpu);
    return 1;
  }
  std::atomic<std::uint64_t> next = first;
  std::mutex mutex;
  Tally tally;
  std::uint64_t done = 0;
  int failures = 0;
  const auto work = [&] {
    CUstream_st* stream = nullptr;
#ifdef NEARCODE_TESTS_HAVE_CUDA
    std::optional<Stream> own;
    if (device.is_cuda()) stream = own.emplace().get();
#endif
    Worker worker(routes_of(device), stream);
    while (!should_stop) {
      const std::uint64_t seed = next++;
      if (seed >= first + count) break;
      const std::optional<std::string> fault = worker.run(seed);
      const std::lock_guard lock(mutex);
      if (++done % 10'000 == 0) fmt::print(stderr, "{} done, {} failed\n", done, failures);
      if (!fault) continue;
      fmt::print(stderr, "FAILED, seed {}: {}\n", seed, *fault);
      if (++failures == most_failures) should_stop = true;
    }
    const std::lock_guard lock(mutex);
    for (const auto& [trait, trials] : worker.tally()) tally[trait] += trials;
  };
  std::vector<std::thread> workers(threads);
  for (std::thread& worker : workers) worker = std::thread(work);
  for (std::thread& worker : workers) worker.join();
  for (const auto& [trait, trials] : tally) fmt::print("{:8} {}\n", trials, trait);
  fmt::print("{:8} problems on {}, from seed {}\n{:8} failed\n", done, to_string(device), first, failures);
  return failures == 0 && done > 0 ? 0 : 1;
}

}  // namespace
}  // namespace nearcode::tests

int main(int count, char** arguments) try {
  if (count < 4 || count > 5) throw std::invalid_argument("usage: soak cpu|cuda FIRST_SEED COUNT [THREADS]");
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int) { nearcode::tests::should_stop = true; });
  return nearcode::tests::soak(nearcode::parse_device(arguments[1]), std::stoull(arguments[2]),
                               std::stoull(arguments[3]), count > 4 ? std::stoi(arguments[4]) : 1);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
