#include <fmt/format.h>

#include "tools/cli/base.hpp"
#include "tools/cli/reading.hpp"

namespace nearcode::cli {

void run_convert(const ConvertArguments& arguments) {
  const DeferredInterrupt interrupt;  // outlives the writer
  Progress progress("converting");
  const datasets::ReadOptions& reading = arguments.input.options;
  const auto reader = datasets::open_vectors(arguments.input.path, watched(reading, progress));
  const datasets::Description description = reader->description();
  require_label_columns(arguments.input, description);
  const bool keeps_labels = description.has_labels && !arguments.drops_labels;
  const auto writer = datasets::write_vectors(arguments.output, reader->dimension(),
                                              {.type = arguments.type,
                                               .usual_type = description.stored_type,
                                               .may_round = arguments.may_round,
                                               .has_labels = keeps_labels,
                                               .inputs = {arguments.input.path}});
  const auto require_range = [&](std::int64_t rows) {
    if (rows >= reading.row_limit.value_or(reading.first_row > 0 ? 1 : 0)) return;
    throw InvalidInput(fmt::format("{}: --rows asks for row {}, which it does not have", reader->name(),
                                   reading.first_row + rows));
  };
  if (reader->rows()) require_range(*reader->rows());
  require_range(for_each_batch(*reader, [&](const Vectors& rows) {
    writer->write(rows, keeps_labels ? reader->take_labels() : std::vector<std::string>());
  }));
  throw_if_interrupted();
  writer->finish();
}

}  // namespace nearcode::cli
