#include <fmt/format.h>

#include "tools/cli/commands.hpp"
#include "tools/cli/interrupt.hpp"
#include "tools/cli/report.hpp"

namespace nearcode::cli {
namespace {

void search_into(datasets::ResultWriter& writer, const SearchArguments& arguments) {
  Stopwatch stopwatch;
  const Context context =
      Context(arguments.settings.context).with_cancellation(DeferredInterrupt::is_pending);
  const auto queries = datasets::open_vectors(arguments.queries.path, arguments.queries.options);
  const datasets::LoadedVectors base = datasets::load_vectors(arguments.base.path, arguments.base.options);
  // The index would say so too, but only after the time that it takes to build.
  if (queries->dimension() != base.vectors.dimension) {
    throw InvalidInput(fmt::format("the queries in {} have dimension {} but the base in {} has dimension {}",
                                   arguments.queries.path.native(), queries->dimension(),
                                   arguments.base.path.native(), base.vectors.dimension));
  }

  IndexOptions options = arguments.settings.index;
  options.borrow = true;
  options.expected_queries = queries->rows().value_or(-1);
  const Index index(context, base.vectors, options);
  const double build_time = stopwatch.lap();

  const SearchReport report = index.search(context, *queries, arguments.settings.k, writer);
  context.throw_if_cancelled();
  writer.finish();

  if (arguments.verbose) {
    fmt::print(stderr, "device: {}\nbase: {} x {} {}, indexed in {:.1f} ms\n", to_string(index.device()),
               index.size(), index.dimension(), to_string(base.vectors.type), build_time);
    fmt::print(stderr, "queries: {} x {} {}, searched and written in {:.1f} ms\n{}",
               queries->rows().value_or(-1), queries->dimension(), to_string(queries->type()),
               stopwatch.lap(), describe_passes(report));
  }
}

}  // namespace

void run_search(const SearchArguments& arguments) {
  const SearchSettings& settings = arguments.settings;
  if (arguments.ids || arguments.distances) {
    const DeferredInterrupt interrupt;  // outlives the writer
    const datasets::ResultFiles files{.ids = arguments.ids,
                                      .distances = arguments.distances,
                                      .inputs = {arguments.base.path, arguments.queries.path}};
    search_into(*datasets::write_files(files, settings.k, arguments.distance_type), arguments);
  } else {
    search_into(
        *datasets::write_table(stdout, "standard output", settings.index.metric, arguments.distance_type),
        arguments);
  }
}

}  // namespace nearcode::cli
