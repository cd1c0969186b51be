#include "tests/soak/trial.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "datasets/oracle.hpp"
#include "engine/cuda/assign.hpp"
#include "engine/plan.hpp"
#include "tests/support/placement.hpp"
#include "tests/support/problem.hpp"

namespace nearcode::tests {
namespace {

using testing::AssertionFailure;
using testing::AssertionResult;

enum class Question { search, range, assign, lists };

/// The oracle takes so many queries on the calling thread.
constexpr std::int64_t queries_at_once = 16;

/// A call that is given the budget it asked for may get further and ask again, but not for ever.
constexpr int most_refusals = 40;

double random_effort(Random& random) {
  if (random.one_in(500)) return 600;
  return random.one_in(50) ? 100 : (random.one_in(8) ? 20 : 4);
}

/// The budget that a refusal asks for, or 0.
std::size_t asked_for(const std::string& message) {
  const std::size_t end = message.rfind(" bytes");
  if (message.find("is too small") == std::string::npos || end == std::string::npos) return 0;
  return std::stoull(message.substr(message.rfind(' ', end - 1)));
}

std::vector<std::byte> gather(const Vectors& from, const Ids& rows) {
  const std::size_t size = size_of(from.type);
  std::vector<std::byte> dense(rows.size() * engine::row_bytes(from));
  std::byte* to = dense.data();
  for (const std::int64_t row : rows) {
    const auto* values = static_cast<const std::byte*>(from.slice(row, 1).data);
    for (std::int64_t column = 0; column < from.dimension; ++column, to += size)
      std::memcpy(to, values + column * from.column_stride * static_cast<std::int64_t>(size), size);
  }
  return dense;
}

/// A table's values with random strides, amid bytes that are NaN in every floating-point type.
struct Input {
  Input(Random& random, const Table& table) : storage(table), view(table) {
    if (!random.one_in(3)) return;
    const auto size = static_cast<std::int64_t>(size_of(view.type));
    storage = {nullptr, view.type, 2 * view.rows, 2 * view.dimension + 3};
    bytes.assign(engine::dense_bytes(storage), std::byte{0xff});
    storage.data = bytes.data();
    const Layout chosen = random.pick(strided_layouts(storage));
    const auto* from = static_cast<const std::byte*>(view.data);
    std::byte* start = bytes.data() + (static_cast<const std::byte*>(chosen.view.data) - bytes.data());
    view = chosen.view;
    layout = chosen.name;
    for (std::int64_t row = 0; row < view.rows; ++row) {
      for (std::int64_t column = 0; column < view.dimension; ++column, from += size)
        std::memcpy(start + (row * view.row_stride + column * view.column_stride) * size, from, size);
    }
  }

  std::vector<std::byte> bytes;
  Vectors storage;
  Vectors view;  ///< in host memory. Where strides make values overlap, it differs from the table.
  const char* layout = "dense";
};

}  // namespace

/// Everything about it follows from the seed and the worker's routes.
class Trial {
 public:
  Trial(Worker& worker, std::uint64_t seed) : worker_(worker), random_(seed) {
    choose_route();
    if (question_ != Question::assign) choose_rows();
    note("metric", to_string(problem_.metric));
    note("type of the rows", to_string(rows_.view.type));
    note("type of the queries", to_string(queries_.view.type));
    note("layout of the rows", rows_.layout);
    note("layout of the queries", queries_.layout);
  }

  /// A refused budget is raised to what the refusal asks for, or to the next power of two.
  AssertionResult run() {
    // Lists are tuned as they are built, which under a few kilobytes takes many thousands of tiny batches.
    const bool has_lists = question_ == Question::lists;
    const bool seeks_least = random_.one_in(40) && (!has_lists || shape_.rows <= 64);
    std::size_t budget = 0;
    if (random_.one_in(3)) budget = std::size_t{1} << (24 - random_.below(has_lists ? 4 : 9));
    if (seeks_least) budget = 1;
    const int threads = forcing_.device.is_cuda() ? 1 : random_.pick({1, 1, 1, 3});
    note("budget", seeks_least ? "the least accepted" : (budget == 0 ? "none" : "64 KiB to 16 MiB"));
    const Vectors rows = place(rows_, "rows");
    const Vectors queries = place(queries_, "queries");
    for (int refusals = 0;; ++refusals) {
      const Context context = worker_.context(forcing_.device, budget, threads);
      try {
        AssertionResult result = ask(context, rows, queries);
        if (budget > 0 && context.peak_memory(forcing_.device) > budget)
          result = AssertionFailure() << "overspent";
        if (budget > 0 && budget < engine::dense_bytes(rows)) note("budget", "less than the rows take");
        return result << "\n  budget " << budget;
      } catch (const OutOfMemory& error) {
        const std::size_t asked = asked_for(error.what());
        if (asked <= budget || refusals == most_refusals) throw;
        budget = seeks_least ? asked : std::bit_ceil(asked);
      }
    }
  }

  [[nodiscard]] const std::vector<std::string>& traits() const { return traits_; }
  [[nodiscard]] const Problem& problem() const { return problem_; }

 private:
  void note(std::string_view kind, std::string_view value) {
    traits_.push_back(fmt::format("{}: {}", kind, value));
  }

  void choose_route() {
    const bool is_product = problem_.metric != Metric::manhattan && problem_.metric != Metric::hamming;
    if (random_.one_in(7)) {
      question_ = Question::range;
    } else if (is_product && random_.one_in(6)) {
      question_ = random_.one_in(4) ? Question::lists : Question::assign;
    }
    note("question", std::array{"search", "range", "assign", "all lists"}.at(static_cast<int>(question_)));
    for (;;) {
      forcing_ = random_.pick(worker_.routes_);
      if (question_ >= Question::assign) {
        forcing_.precision = Precision::automatic;
        const bool lacks_lists = forcing_.route == Route::direct && question_ == Question::lists;
        if (forcing_.route == Route::cublas || lacks_lists) continue;
      }
      options_ = {.metric = problem_.metric, .route = forcing_.route, .precision = forcing_.precision};
      try {
        engine::choose_route(shape_.rows, shape_.dimension, options_,
                             machine().devices.at(forcing_.device.is_cuda() ? 1 : 0));
        break;
      } catch (const InvalidInput&) {
        // The route lacks that precision for this metric.
      }
    }
    note("forced", fmt::format("{} {}", to_string(forcing_.route), to_string(forcing_.precision)));
    options_.borrow = random_.one_in(5);
    if (options_.borrow) note("index", "borrows its rows");
    if (question_ != Question::lists) return;
    const std::int64_t lists = 1 + random_.below(std::min<std::int64_t>(shape_.rows, 20));
    options_.lists = rows_.view.slice(0, lists);
    if (random_.one_in(8)) options_.lists = lists;  // k-means takes far longer than the rest
  }

  /// Ids, labels, updates and filters, and the rows that they leave to the queries of each label.
  void choose_rows() {
    const std::int64_t step = random_.one_in(4) ? 3'000'000'007 : 1;
    for (std::int64_t row = 0; row < shape_.rows; ++row) ids_.push_back(row * step);
    if (question_ != Question::lists && random_.one_in(8)) {
      built_with_ = 1 + random_.below(shape_.rows);
      options_.small_segment = 0;
      note("update", "add");
    }
    std::vector<bool> passes(shape_.rows, true);
    const auto some_ids = [&](const char* kind, const char* what, bool are_kept) -> std::optional<Ids> {
      if (!random_.one_in(10)) return std::nullopt;
      note(kind, what);
      const std::int64_t per_thousand = random_.pick({0, 5, 100, 500, 900, 995});
      const bool is_a_run = random_.one_in(3);
      Ids chosen;
      for (std::int64_t row = 0; row < shape_.rows; ++row) {
        const bool is_chosen = (is_a_run ? 1000 * row / shape_.rows : random_.below(1000)) < per_thousand;
        if (is_chosen) chosen.push_back(ids_[row]);
        if (is_chosen != are_kept) passes[row] = false;
      }
      return chosen;
    };
    removed_ = some_ids("update", "remove", false);
    allowed_ = some_ids("filter", "allow", true);
    denied_ = some_ids("filter", "deny", false);
    if (random_.one_in(10)) {
      note("filter", "labels");
      const std::int64_t labels = random_.pick({1, 3, 50});
      for (std::int64_t row = 0; row < shape_.rows; ++row)
        labels_.push_back(random_.below(1 + random_.below(labels)));
      for (std::int64_t query = 0; query < shape_.queries; ++query)
        query_labels_.push_back(random_.below(labels + 1));
    }
    for (std::int64_t row = 0; row < shape_.rows; ++row) {
      if (passes[row]) passing_[labels_.empty() ? 0 : labels_[row]].push_back(row);
    }
  }

  Placement& any_memory(const char* what) {
    const bool on_gpu = forcing_.device.is_cuda() && random_.one_in(2);
    if (on_gpu) note("in GPU memory", what);
    return placements_.emplace_back(own_context_, on_gpu ? forcing_.device : Device::cpu());
  }

  Vectors place(const Input& input, const char* what) {
    return any_memory(what).copy(input.storage, input.view);
  }

  /// The oracle's answer for the first `count` queries.
  Answer expected(std::int64_t count, std::int64_t k) {
    Answer answer(count, k);
    std::map<std::int64_t, std::vector<std::byte>> gathered;
    const std::int64_t step = labels_.empty() ? queries_at_once : 1;
    for (std::int64_t first = 0; first < count; first += step) {
      const std::int64_t label = labels_.empty() ? 0 : query_labels_[first];
      const Ids& rows = passing_[label];
      Vectors base = rows_.view;
      const bool is_whole = question_ == Question::assign || std::ssize(rows) == base.rows;
      if (!is_whole) {
        if (!gathered.contains(label)) gathered[label] = gather(base, rows);
        base = {gathered[label].data(), base.type, std::ssize(rows), base.dimension};
      }
      const Results part = answer.results().slice(first, std::min(step, count - first));
      datasets::oracle_search(base, queries_.view.slice(first, part.queries), problem_.metric, part);
      if (question_ == Question::assign) continue;
      for (std::int64_t& id : std::span(part.ids, part.queries * k)) id = id < 0 ? -1 : ids_[rows[id]];
    }
    return answer;
  }

  AssertionResult ask(const Context& context, const Vectors& rows, const Vectors& queries) {
    if (question_ == Question::assign) return check_assign(context, rows, queries);
    const auto tags = [&](std::int64_t first, std::int64_t count) {
      RowTags some;
      if (ids_.back() >= shape_.rows) some.ids = {ids_.data() + first, count};
      if (!labels_.empty()) some.labels = {labels_.data() + first, count};
      return some;
    };
    Index index(context, rows.slice(0, built_with_), options_, tags(0, built_with_));
    const std::int64_t added = rows.rows - built_with_;
    if (added > 0) index.add(context, rows.slice(built_with_, added), tags(built_with_, added));
    if (removed_) index.remove(context, *removed_);
    Filter filter;
    if (allowed_) filter.allow = *allowed_;
    if (denied_) filter.deny = *denied_;
    if (!labels_.empty()) filter.labels = query_labels_;
    return question_ == Question::range ? check_range(context, index, queries, filter)
                                        : check_search(context, index, queries, filter);
  }

  template <class Distance>
  Answer search(const Context& context, const Index& index, const Vectors& queries, const Filter& filter) {
    Answer found(queries.rows, shape_.k);
    const std::int64_t count = std::ssize(found.ids);
    Placement& memory = any_memory("results");
    const std::vector<Distance> unwritten(found.distances.begin(), found.distances.end());
    Distance* distances = memory.copy(unwritten.data(), count);
    std::int64_t* ids = memory.copy(found.ids.data(), count);
    Probing probing;
    if (index.lists() > 0) probing.probes = index.lists();
    // The pipeline polls once for each slice of each pass.
    std::atomic<std::size_t> polls = 0;
    found.report = index.search(context.with_cancellation([&] { return ++polls == 0; }), queries,
                                {distances, ids, queries.rows, shape_.k, memory.device()}, filter, probing);
    const bool is_plain = question_ == Question::search && built_with_ == shape_.rows && labels_.empty() &&
                          std::ssize(passing_[0]) == shape_.rows;
    if (is_plain && polls > found.report.passes.size()) note("plain search", "in several slices");
    found.ids = memory.fetch(ids, count);
    std::ranges::copy(memory.fetch(distances, count), found.distances.begin());
    return found;
  }

  AssertionResult check_search(const Context& context, const Index& index, const Vectors& queries,
                               const Filter& filter) {
    const bool is_narrow = random_.one_in(5);
    const Answer found = is_narrow ? search<float>(context, index, queries, filter)
                                   : search<double>(context, index, queries, filter);
    note_passes(found.report);
    note("k", shape_.k > shape_.rows
                  ? "beyond the rows"
                  : fmt::format("up to {}", std::pow(10, std::ceil(std::log10(shape_.k)))));
    const Answer right = expected(queries.rows, shape_.k);
    return same(found, is_narrow ? right.in_float32() : right);
  }

  /// The radius is the distance of the first query's k-th row, or just short of it.
  AssertionResult check_range(const Context& context, const Index& index, const Vectors& queries,
                              const Filter& filter) {
    const double sign = problem_.metric == Metric::inner_product ? -1 : 1;
    double radius = expected(1, shape_.k).distances.back();
    if (radius != 0 && random_.one_in(3)) radius = std::nextafter(radius, -sign * HUGE_VAL);
    RangeResults within;
    const auto append = [&](std::int64_t /*first_query*/, RangeResults& batch) {
      for (std::size_t i = 1; i < batch.offsets.size(); ++i)
        within.offsets.push_back(std::ssize(within.ids) + batch.offsets[i]);
      within.ids.insert(within.ids.end(), batch.ids.begin(), batch.ids.end());
      within.distances.insert(within.distances.end(), batch.distances.begin(), batch.distances.end());
    };
    const SearchReport report = index.range_search(context, queries, radius, append, filter);
    note_passes(report);
    if (std::ssize(within.offsets) != queries.rows + 1)
      return AssertionFailure() << "the offsets are too few or many";

    // One rank more than any query found shows a row that was missed.
    Ids counts(within.offsets.size());
    std::adjacent_difference(within.offsets.begin(), within.offsets.end(), counts.begin());
    Answer right = expected(queries.rows, std::ranges::max(counts) + 1);
    Answer found(right.queries, right.k);
    found.report = report;
    for (std::int64_t query = 0; query < right.queries; ++query) {
      std::copy_n(within.ids.begin() + within.offsets[query], counts[query + 1], &found.ids[query * right.k]);
      std::copy_n(within.distances.begin() + within.offsets[query], counts[query + 1],
                  &found.distances[query * right.k]);
    }
    const Answer unwritten(1, 1);
    for (std::size_t i = 0; i < right.ids.size(); ++i) {
      if (right.ids[i] >= 0 && sign * right.distances[i] <= sign * radius) continue;
      right.ids[i] = unwritten.ids[0];
      right.distances[i] = unwritten.distances[0];
    }
    return same(found, right) << "\n  radius " << radius;
  }

  AssertionResult check_assign(const Context& context, const Vectors& codebook, const Vectors& rows) {
    Placement& memory = any_memory("results");
    Answer found(rows.rows, 1);
    const MatrixView<std::int64_t> codes{memory.copy(found.ids.data(), rows.rows), 1, rows.rows,
                                         memory.device()};
    if (codebook.device.is_cuda() && rows.device.is_cuda() && codes.device.is_cuda()) {
      engine::cuda::assign(context, {codebook, rows, codes, problem_.metric}, forcing_.route);
    } else {
      assign(context, codebook, rows, codes, problem_.metric);
    }
    const Answer right = expected(rows.rows, 1);
    found.ids = memory.fetch(codes.data, rows.rows);
    found.distances = right.distances;
    return same(found, right);
  }

  void note_passes(const SearchReport& report) {
    for (std::size_t i = 0; i < report.passes.size(); ++i) {
      note(i == 0 ? "first pass" : "later pass",
           fmt::format("{} {}", to_string(report.passes[i].route), to_string(report.passes[i].precision)));
    }
    if (report.passes.size() == 1 && report.passes[0].precision != Precision::float64)
      note("settled", "by the first screen");
  }

  Worker& worker_;
  Random random_;
  const Problem problem_{random_, random_effort(random_)};
  const SearchShape& shape_ = problem_.shape;
  const Input rows_{random_, problem_.rows};
  const Input queries_{random_, problem_.queries};
  const Context own_context_ = worker_.context(worker_.routes_[0].device, 0, 1);
  std::vector<Placement> placements_;
  std::vector<std::string> traits_;

  Question question_ = Question::search;
  Forcing forcing_;
  IndexOptions options_;
  std::int64_t built_with_ = shape_.rows;  ///< the other rows are added
  Ids ids_;
  Ids labels_;
  Ids query_labels_;
  std::optional<Ids> removed_;
  std::optional<Ids> allowed_;
  std::optional<Ids> denied_;
  std::map<std::int64_t, Ids> passing_;  ///< rows, by label
};

Context Worker::context(Device device, std::size_t budget, int threads) {
  const ContextOptions options{.device = device, .threads = threads, .memory_budget = budget};
  if (std::popcount(budget) > 1) return Context(options).with_stream(stream_);
  return contexts_.try_emplace({budget, threads}, options).first->second.with_stream(stream_);
}

std::optional<std::string> Worker::run(std::uint64_t seed) {
  Trial trial(*this, seed);
  std::string fault;
  try {
    if (const AssertionResult result = trial.run(); !result) fault = result.message();
  } catch (const std::exception& error) {
    fault = fmt::format("threw: {}", error.what());
  }
  std::vector<std::string> traits = trial.traits();
  std::ranges::sort(traits);
  traits.erase(std::ranges::unique(traits).begin(), traits.end());
  for (const std::string& trait : traits) ++tally_[trait];
  if (fault.empty()) return std::nullopt;
  return fmt::format("{}\n  {}\n  {}", fault, trial.problem().describe(), fmt::join(traits, "; "));
}

}  // namespace nearcode::tests
