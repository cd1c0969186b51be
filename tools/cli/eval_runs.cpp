// Times nearcode for `eval`: the exact index, and an approximate one over a range of settings.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <thread>

#include "datasets/file.hpp"
#include "index/lists/training.hpp"
#include "tools/cli/evaluation.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/report.hpp"

namespace nearcode::cli {
namespace {

/// The whole batch is searched this many times, or fewer once they have taken this long. The best counts.
constexpr int most_batches = 5;
constexpr double batches_ms = 1000;

/// A sweep takes no more probes once it has this recall, or once they add less than the rest of 1.
constexpr double enough_recall = 0.999;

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
double time_batch(const Context& context, const Index& index, const Vectors& queries, const Results& results,
                  const Probing& probing) {
  Progress progress("timing all the queries");
  const Context watching = context.with_cancellation([&progress, caller = std::this_thread::get_id()] {
    if (std::this_thread::get_id() == caller) progress.show_time();
    return false;
  });
  std::vector<double> batches;
  while (batches.size() < most_batches && std::reduce(batches.begin(), batches.end()) < batches_ms) {
    Stopwatch stopwatch;
    index.search(watching, queries, results, {}, probing);
    batches.push_back(stopwatch.lap());
  }
  return std::ranges::min(batches);
}

/// The milliseconds of up to `most` calls with one query each, spread evenly over the queries.
std::vector<double> time_singles(const Context& context, const Index& index, const Vectors& queries,
                                 const Results& results, const Probing& probing, std::int64_t most) {
  const auto time = [&](std::int64_t query) {
    Stopwatch stopwatch;
    index.search(context, queries.slice(query, 1), results.slice(query, 1), {}, probing);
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

/// An index with a context of its own, which measures its memory.
class Subject {
 public:
  Subject(const Trial& trial, const IndexOptions& options)
      : trial_(trial), context_(trial.arguments.settings.context) {
    const auto build = [&] { return Index(context_, trial.base, options); };
    // The exact index comes first. It starts the device, and brings a mapped file into memory.
    if (!lists::is_approximate(options)) build();
    Stopwatch stopwatch;
    index_.emplace(build());
    build_ms_ = stopwatch.lap();
  }

  [[nodiscard]] const Index& index() const { return *index_; }

  /// From host memory to host memory. An exact answer also checks the truth.
  [[nodiscard]] Run run(std::string tool, std::string name, const Probing& probing, bool is_exact) const {
    const Vectors& queries = trial_.queries;
    std::vector<std::int64_t> ids(queries.rows * trial_.k);
    std::vector<float> distances(ids.size());
    const Results results(distances.data(), ids.data(), queries.rows, trial_.k);
    Run run{.tool = std::move(tool), .name = std::move(name), .build_ms = build_ms_};
    run.queries_per_second =
        1e3 * static_cast<double>(queries.rows) / time_batch(context_, *index_, queries, results, probing);
    note_latencies(
        run, time_singles(context_, *index_, queries, results, probing, trial_.arguments.single_queries));
    run.host_bytes = resident_bytes();
    if (index_->device().is_cuda()) run.gpu_bytes = context_.peak_memory(index_->device());
    const datasets::NeighborLists found = datasets::lists_of(std::move(ids), trial_.k);
    if (is_exact) trial_.judge.refuse_omissions(found);
    run.recall = trial_.judge.recall(found);
    return run;
  }

 private:
  const Trial& trial_;
  Context context_;
  std::optional<Index> index_;
  double build_ms_ = 0;
};

/// For each depth of re-ranking, doubles the probes while that still raises the recall.
void sweep(const Subject& subject, std::int64_t k, std::vector<Run>& runs) {
  const Index& index = subject.index();
  std::string tool = fmt::format("nearcode,{}", to_string(index.device()));
  if (index.lists() > 0) tool += fmt::format(",lists={}", index.lists());
  if (index.codec()) tool += fmt::format(",{}", to_string(index.codec()->spec()));
  runs.push_back(subject.run(tool, "defaults", {}, false));

  const bool reranks = index.codec() && index.keeps_rows();
  for (const std::int64_t depth :
       reranks ? std::vector{std::int64_t{0}, 4 * k, 16 * k} : std::vector{std::int64_t{0}}) {
    for (std::int64_t probes = 1;; probes = std::min(2 * probes, index.lists())) {
      Probing probing;
      std::vector<std::string> words;
      if (index.lists() > 0) probing.probes = probes, words.push_back(fmt::format("probes={}", probes));
      if (reranks) probing.rerank = depth, words.push_back(fmt::format("rerank={}", depth));
      if (words.empty()) return;
      const double before = probes == 1 ? -1 : runs.back().recall.strict;
      runs.push_back(subject.run(tool, fmt::format("{}", fmt::join(words, " ")), probing, false));
      const double recall = runs.back().recall.strict;
      if (probes >= index.lists() || recall >= enough_recall || recall - before < 1 - enough_recall) break;
    }
  }
}

}  // namespace

void note_latencies(Run& run, std::vector<double> milliseconds) {
  if (milliseconds.empty()) return;
  std::ranges::sort(milliseconds);
  const auto percentile = [&](std::size_t percent) {
    return milliseconds[(milliseconds.size() * percent - 1) / 100];
  };
  run.median_ms = percentile(50);
  run.p99_ms = percentile(99);
}

std::vector<Run> time_nearcode(const Trial& trial) {
  IndexOptions options = trial.arguments.settings.index;
  options.metric = trial.metric;
  options.borrow = true;
  IndexOptions exact = options;
  exact.lists = {};
  exact.codec = {};
  std::vector<Run> runs;
  {
    const Subject subject(trial, exact);
    runs.push_back(subject.run("nearcode", to_string(subject.index().device()), {}, true));
  }
  if (lists::is_approximate(options)) sweep(Subject(trial, options), trial.k, runs);
  return runs;
}

}  // namespace nearcode::cli
