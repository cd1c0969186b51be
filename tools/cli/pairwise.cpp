#include "nearcode/pairwise.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/cli/base.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/reading.hpp"

namespace nearcode::cli {
namespace {

template <class T>
void print_rows(const Vectors& rows) {
  const auto* values = static_cast<const T*>(rows.data);
  for (std::int64_t row = 0; row < rows.rows; ++row, values += rows.dimension)
    fmt::print("{}\n", fmt::join(values, values + rows.dimension, "\t"));
}

/// Without a `file` it prints the rows.
class Output final : public MatrixSink {
 public:
  Output(Sink* file, ElementType type, std::int64_t rows)
      : file_(file),
        type_(type),
        rows_(rows),
        progress_("comparing", file != nullptr || ::isatty(STDOUT_FILENO) == 0) {}

  [[nodiscard]] ElementType type() const override { return type_; }

  void write(std::int64_t /*pair*/, std::int64_t first_row, const Vectors& rows) override {
    if (file_ == nullptr) {
      type_ == ElementType::float64 ? print_rows<double>(rows) : print_rows<float>(rows);
    } else {
      Results results;
      results.distances = const_cast<void*>(rows.data);
      results.distance_type = type_;
      results.queries = rows.rows;
      results.k = rows.dimension;
      file_->write(first_row, results);
    }
    const std::int64_t done = first_row + rows.rows;
    progress_.show(done, static_cast<double>(done) / static_cast<double>(rows_));
  }

 private:
  Sink* file_;
  ElementType type_;
  std::int64_t rows_;
  Progress progress_;
};

}  // namespace

void run_pairwise(const PairwiseArguments& arguments) {
  if (arguments.a.path == "-" && arguments.b.path == "-")
    throw InvalidInput("A and B are both standard input; leave out B to compare A with itself");
  std::optional<DeferredInterrupt> interrupt;  // outlives the writer
  if (arguments.output) interrupt.emplace();
  const datasets::LoadedVectors a = load_watched("rows of A", arguments.a.path, arguments.a.options);
  const datasets::LoadedVectors b =
      arguments.b.path.empty() ? a : load_watched("rows of B", arguments.b.path, arguments.b.options);
  if (!b.description.has_labels) require_label_columns(arguments.a, a.description);  // one option serves both
  if (b.vectors.rows == 0)
    throw InvalidInput("the matrix would have no columns; expected at least one row to compare with");
  const bool has_float64 = a.vectors.type == ElementType::float64 || b.vectors.type == ElementType::float64;
  const ElementType type = arguments.type.value_or(has_float64 ? ElementType::float64 : ElementType::float32);
  // A file of results, unlike one of vectors, has any number of columns.
  const auto file = arguments.output ? datasets::write_files({.distances = arguments.output,
                                                              .inputs = {arguments.a.path, arguments.b.path}},
                                                             b.vectors.rows, type)
                                     : nullptr;
  const Context context = Context(arguments.context).with_cancellation(DeferredInterrupt::is_pending);
  Output output(file.get(), type, a.vectors.rows);
  pairwise(context, a.vectors, b.vectors, output, arguments.metric);
  context.throw_if_cancelled();
  if (file) file->finish();
}

}  // namespace nearcode::cli
