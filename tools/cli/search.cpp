#include <fmt/format.h>

#include <atomic>
#include <deque>
#include <mutex>

#include "tools/cli/commands.hpp"
#include "tools/cli/reading.hpp"
#include "tools/cli/report.hpp"

namespace nearcode::cli {
namespace {

/// The file of queries. It keeps what the output needs of them until their results are written, which
/// happens on another thread.
class Queries final : public Source {
 public:
  Queries(const InputArguments& input, bool keeps_labels, datasets::TruthWriter* truth) : truth_(truth) {
    datasets::ReadOptions options = input.options;
    options.on_progress = [this](const datasets::ReadProgress& state) {
      throw_if_interrupted();
      if (state.fraction.value_or(0) > 0) likely_rows_ = static_cast<double>(state.rows) / *state.fraction;
    };
    try {
      reader_ = datasets::open_vectors(input.path, options);
    } catch (const InvalidInput& error) {
      const std::string message = error.what();
      if (message.find("header option") != std::string::npos)
        throw InvalidInput(message + " (--query-header)");
      if (message.find("format as an option") != std::string::npos)
        throw InvalidInput(message + " (--query-format)");
      throw;
    }
    has_labels_ = keeps_labels && reader_->description().has_labels;
  }

  [[nodiscard]] ElementType type() const override { return reader_->type(); }
  [[nodiscard]] std::int64_t dimension() const override { return reader_->dimension(); }
  [[nodiscard]] const datasets::VectorReader& reader() const { return *reader_; }
  [[nodiscard]] bool has_labels() const { return has_labels_; }

  [[nodiscard]] std::int64_t rows_read() const { return rows_read_; }

  /// From the share of the file that the rows so far took; 0 for a pipe.
  [[nodiscard]] double likely_rows() const { return likely_rows_; }

  /// Reads the first batch, so that the number of queries is known or can be guessed.
  std::int64_t expected_rows() {
    if (reader_->rows()) return *reader_->rows();
    const std::int64_t capacity = 4 * max_dimension / dimension();
    ahead_.resize(capacity * row_bytes());
    const std::int64_t count = read_file(ahead_.data(), capacity);
    ahead_.resize(count * row_bytes());
    if (count < capacity) return count;
    return likely_rows_ > 0 ? static_cast<std::int64_t>(likely_rows_) : -1;
  }

  std::int64_t read(void* rows, std::int64_t capacity) override {
    const std::size_t bytes = ahead_.copy(static_cast<char*>(rows), capacity * row_bytes());
    ahead_.erase(0, bytes);
    const auto held = static_cast<std::int64_t>(bytes / row_bytes());
    return held + read_file(static_cast<char*>(rows) + bytes, capacity - held);
  }

  std::string next_label() {
    const std::scoped_lock lock(mutex_);
    std::string label = std::move(labels_.front());
    labels_.pop_front();
    return label;
  }

 private:
  [[nodiscard]] std::size_t row_bytes() const { return dimension() * size_of(type()); }

  std::int64_t read_file(void* rows, std::int64_t capacity) {
    const std::int64_t count = reader_->read(rows, capacity);
    rows_read_ += count;
    if (truth_ != nullptr) truth_->write_queries({rows, type(), count, dimension()});
    if (has_labels_) {
      const std::scoped_lock lock(mutex_);
      std::ranges::move(reader_->take_labels(), std::back_inserter(labels_));
    }
    return count;
  }

  datasets::TruthWriter* truth_;
  std::atomic<double> likely_rows_ = 0;
  std::unique_ptr<datasets::VectorReader> reader_;
  bool has_labels_ = false;
  std::int64_t rows_read_ = 0;
  std::string ahead_;
  std::mutex mutex_;
  std::deque<std::string> labels_;
};

/// Passes the results on, and shows how far they are.
class ShownSink final : public Sink {
 public:
  ShownSink(Sink& sink, bool is_shown, std::function<double()> likely_total)
      : sink_(sink), progress_("searching", is_shown), likely_total_(std::move(likely_total)) {}

  [[nodiscard]] ElementType distance_type() const override { return sink_.distance_type(); }

  void write(std::int64_t first_query, const Results& results) override {
    sink_.write(first_query, results);
    const std::int64_t done = first_query + results.queries;
    const double total = likely_total_();
    progress_.show(
        done, total > 0 ? std::optional(std::min(1.0, static_cast<double>(done) / total)) : std::nullopt);
  }

 private:
  Sink& sink_;
  Progress progress_;
  std::function<double()> likely_total_;
};

/// The index would refuse these too, but only after the time that it takes to build.
void require_same_dimension(const Queries& queries, const Vectors& base, const SearchArguments& arguments) {
  if (queries.dimension() == base.dimension) return;
  const bool is_text = queries.reader().description().format.find("text") != std::string::npos;
  throw InvalidInput(fmt::format(
      "the queries in {} have dimension {} but the base in {} has dimension {}{}", queries.reader().name(),
      queries.dimension(), arguments.base.path.native(), base.dimension,
      is_text && queries.dimension() > base.dimension ? "; --query-labels names columns to leave out" : ""));
}

void write_vectors(datasets::TruthWriter& truth, const Vectors& base, const SearchArguments& arguments) {
  const std::int64_t candidates = std::max<std::int64_t>(0, base.rows - (arguments.is_self ? 1 : 0));
  if (arguments.settings.k > candidates) {
    throw InvalidInput(fmt::format("k is {}, but ground truth can list only the {} rows there are",
                                   arguments.settings.k, candidates));
  }
  const std::int64_t step = 64 * max_dimension / base.dimension;
  for (std::int64_t first = 0; first < base.rows; first += step) {
    throw_if_interrupted();
    const Vectors part = base.slice(first, std::min(step, base.rows - first));
    truth.write_base(part);
    if (arguments.is_self) truth.write_queries(part);
  }
}

std::unique_ptr<datasets::ResultWriter> make_table(const SearchArguments& arguments,
                                                   const datasets::LoadedVectors& base,
                                                   std::optional<Queries>& queries) {
  datasets::TableLabels labels{.of_rows = base.labels};
  if (queries && queries->has_labels()) labels.of_query = [&](std::int64_t) { return queries->next_label(); };
  if (!queries && !base.labels.empty()) labels.of_query = [&](std::int64_t row) { return base.labels[row]; };
  return datasets::write_table(stdout, "standard output", arguments.settings.index.metric,
                               arguments.distance_type, labels);
}

/// Without `files` it prints the table. `truth` is `files` again, if they are ground truth.
void search_into(datasets::ResultWriter* files, datasets::TruthWriter* truth,
                 const SearchArguments& arguments) {
  Stopwatch stopwatch;
  const Context context =
      Context(arguments.settings.context).with_cancellation(DeferredInterrupt::is_pending);
  std::optional<Queries> queries;
  if (!arguments.is_self) queries.emplace(arguments.queries, files == nullptr, truth);
  const datasets::LoadedVectors base = load_watched("base", arguments.base.path, arguments.base.options);
  if (queries) require_same_dimension(*queries, base.vectors, arguments);
  if (truth != nullptr) write_vectors(*truth, base.vectors, arguments);

  IndexOptions options = arguments.settings.index;
  options.borrow = true;
  options.expected_queries = queries ? queries->expected_rows() : base.vectors.rows;
  if (truth != nullptr) options.metric = truth->metric();
  const Index index(context, base.vectors, options);
  const double build_time = stopwatch.lap();

  const auto table = files == nullptr ? make_table(arguments, base, queries) : nullptr;
  datasets::ResultWriter& writer = table ? *table : *files;
  const SearchReport report = [&] {
    // On a terminal the table is its own progress.
    ShownSink sink(writer, !table || ::isatty(STDOUT_FILENO) == 0,
                   [&] { return queries ? queries->likely_rows() : static_cast<double>(index.size()); });
    return queries ? index.search(context, *queries, arguments.settings.k, sink)
                   : index.search_self(context, base.vectors, arguments.settings.k, sink);
  }();
  context.throw_if_cancelled();
  writer.finish();

  if (arguments.verbose) {
    fmt::print(stderr, "device: {}\nbase: {} x {} {}, indexed in {:.1f} ms\n", to_string(index.device()),
               index.size(), index.dimension(), to_string(base.vectors.type), build_time);
    fmt::print(stderr, "queries: {} x {} {}, searched and written in {:.1f} ms\n{}",
               queries ? queries->rows_read() : index.size(), index.dimension(),
               to_string(queries ? queries->type() : base.vectors.type), stopwatch.lap(),
               describe_passes(report));
  }
}

}  // namespace

void run_search(const SearchArguments& arguments) {
  if (arguments.base.path == "-" && arguments.queries.path == "-") {
    throw InvalidInput("BASE and QUERIES are both standard input; expected a file for one of them");
  }
  if (!arguments.ids && !arguments.distances && !arguments.truth)
    return search_into(nullptr, nullptr, arguments);
  const DeferredInterrupt interrupt;  // outlives the writer
  const SearchSettings& settings = arguments.settings;
  const std::vector<std::filesystem::path> inputs = {arguments.base.path, arguments.queries.path};
  if (arguments.truth) {
    const auto truth = datasets::write_truth(*arguments.truth, settings.k, settings.index.metric, inputs);
    return search_into(truth.get(), truth.get(), arguments);
  }
  const auto files = datasets::write_files({arguments.ids, arguments.distances, inputs}, settings.k,
                                           arguments.distance_type);
  search_into(files.get(), nullptr, arguments);
}

}  // namespace nearcode::cli
