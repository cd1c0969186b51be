// The real pipeline runs over a back end that stands between it and the device, holding a stopwatch.
#include <chrono>
#include <utility>

#include "bench/benchmarks.hpp"
#include "engine/cuda/backend.hpp"
#include "engine/devices.hpp"
#include "engine/pipeline.hpp"

namespace nearcode::bench {
namespace {

class TimedSearcher final : public engine::Searcher {
 public:
  TimedSearcher(std::unique_ptr<Searcher> inner, const Context& context, benchmark::UserCounters& counters)
      : inner_(std::move(inner)), context_(context), counters_(counters) {}

  [[nodiscard]] std::int64_t batch_capacity() const override { return inner_->batch_capacity(); }
  void start_batch(const Vectors& queries, const Results& results, std::int64_t first) override {
    inner_->start_batch(queries, results, first);
  }
  std::int64_t start_pass(const engine::Pass& pass) override { return inner_->start_pass(pass); }
  engine::Progress finish_pass() override { return inner_->finish_pass(); }
  void finish_batch() override { inner_->finish_batch(); }

  void prepare(engine::Slice slice) override { time("prepare_ms", &Searcher::prepare, slice); }
  void threshold() override { time("threshold_ms", &Searcher::threshold); }
  void screen() override { time("screen_ms", &Searcher::screen); }
  void verify() override { time("verify_ms", &Searcher::verify); }
  void exhaust() override { time("exhaust_ms", &Searcher::exhaust); }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] Clock::time_point when_idle() const {
    const Device device = context_.device();
    if (device.is_cuda()) engine::cuda::synchronize(context_, device.ordinal);
    return Clock::now();
  }

  template <class... Arguments>
  void time(const char* name, void (Searcher::*stage)(Arguments...), Arguments... arguments) {
    const Clock::time_point start = when_idle();
    (*inner_.*stage)(arguments...);
    const std::chrono::duration<double, std::milli> taken = when_idle() - start;
    counters_.try_emplace(name, 0, benchmark::Counter::kAvgIterations).first->second.value += taken.count();
  }

  std::unique_ptr<Searcher> inner_;
  const Context& context_;
  benchmark::UserCounters& counters_;
};

class TimedBackend final : public engine::Backend {
 public:
  TimedBackend(const Backend& inner, benchmark::UserCounters& counters)
      : Backend(inner.shape(), inner.device()), inner_(inner), counters_(counters) {}

  [[nodiscard]] Vectors rows() const override { return inner_.rows(); }

  [[nodiscard]] std::unique_ptr<engine::Searcher> searcher(const Context& context,
                                                           const engine::Job& job) const override {
    return std::make_unique<TimedSearcher>(inner_.searcher(context, job), context, counters_);
  }

 private:
  const Backend& inner_;
  benchmark::UserCounters& counters_;
};

std::unique_ptr<engine::Backend> make_backend(const Context& context, const Vectors& rows, Route route) {
  const engine::IndexShape shape = engine::choose_route(rows.rows, rows.dimension, {.route = route},
                                                        engine::describe_device(context, rows.device));
  return engine::make_backend(context, rows.device, rows, shape, true);
}

}  // namespace

void stages(benchmark::State& state, const Workload& workload, Route route) {
  const Context context({.device = workload.device});
  const std::unique_ptr<engine::Backend> backend = make_backend(context, workload.rows, route);
  engine::search_view(context, *backend, workload.queries, workload.results);  // warms up
  const TimedBackend timed(*backend, state.counters);
  for ([[maybe_unused]] auto iteration : state) {
    engine::search_view(context, timed, workload.queries, workload.results);
  }
}

}  // namespace nearcode::bench
