#include "tools/cli/shards.hpp"

#include <fmt/format.h>

#include <cstring>

#include "datasets/file.hpp"
#include "datasets/format.hpp"
#include "kernels/portable.hpp"
#include "tools/cli/base.hpp"
#include "tools/cli/reading.hpp"
#include "tools/cli/report.hpp"

namespace nearcode::cli {
namespace {

/// From the header alone.
std::int64_t count_rows(const InputArguments& input) {
  const auto refuse = [&](const char* what) {
    datasets::refuse(datasets::display_name(input.path),
                     fmt::format("{} cannot be divided among ranks; expected a file that states its number "
                                 "of rows, such as .npy or .fbin",
                                 what));
  };
  std::error_code left_to_opening;
  if (input.path == "-" || std::filesystem::is_other(input.path, left_to_opening)) refuse("a pipe");
  if (is_saved_index(input)) refuse("a saved index");
  const auto reader = datasets::open_vectors(input.path, input.options);
  if (!reader->rows()) refuse("text, or packed rows without a count,");
  require_label_columns(input, reader->description());
  const std::string shape =
      fmt::format("{} x {} {}", *reader->rows(), reader->dimension(), to_string(reader->type()));
  if (!all_agree_on(shape))
    datasets::refuse(input.path, fmt::format("it is {} here, but not on every rank", shape));
  return *reader->rows();
}

Part load_base(const SearchArguments& arguments) {
  const auto format =
      arguments.truth ? datasets::format_of(datasets::locate(*arguments.truth).file) : std::nullopt;
  if (format && format->family == datasets::Family::hdf5) {
    throw InvalidInput(
        "--truth in HDF5 holds the whole base, so it does not work over ranks; expected .ivecs or .bin");
  }
  return load_part("base", arguments.base);
}

}  // namespace

Part load_part(std::string_view role, const InputArguments& input) {
  if (!is_sharded()) {
    datasets::LoadedVectors loaded = load_watched(role, input.path, input.options);
    require_label_columns(input, loaded.description);
    const std::int64_t total = loaded.vectors.rows;
    return {std::move(loaded), 0, total};
  }
  const std::int64_t total = count_rows(input);
  const auto start_of = [&](int rank) {
    return std::min(total, divide_up(divide_up(total, run_alignment) * rank, std::int64_t{ranks().count()}) *
                               run_alignment);
  };
  datasets::ReadOptions options = input.options;
  options.first_row = start_of(ranks().rank());
  options.row_limit = start_of(ranks().rank() + 1) - options.first_row;
  return {load_watched(role, input.path, options), options.first_row, total};
}

Vectors pool_spread(const Part& part, std::int64_t most, std::vector<std::int64_t>& memory) {
  const Vectors& own = part.loaded.vectors;
  const std::int64_t step = divide_up(part.total, most);
  const std::int64_t count = divide_up(part.total, step);
  const std::size_t row_bytes = own.dimension * size_of(own.type);
  // The other ranks' rows are zeros, so the sum fills them in.
  memory.assign(divide_up(count * row_bytes, sizeof(std::int64_t)), 0);
  for (std::int64_t i = divide_up(part.first, step); i * step < part.first + own.rows; ++i) {
    std::memcpy(reinterpret_cast<std::byte*>(memory.data()) + i * row_bytes,
                own.slice(i * step - part.first, 1).data, row_bytes);
  }
  ranks().add(memory);
  return {memory.data(), own.type, count, own.dimension};
}

ShardedBase::ShardedBase(const SearchArguments& arguments)
    : context(Context(for_this_rank(arguments.settings.context))
                  .with_cancellation(DeferredInterrupt::is_pending)),
      part(load_base(arguments)),
      arguments_(arguments) {}

void ShardedBase::search(Metric metric,
                         const std::function<SearchReport(const ShardedIndex&)>& take_part) const {
  Stopwatch stopwatch;
  IndexOptions options = arguments_.settings.index;
  options.metric = metric;
  options.borrow = true;
  const Vectors& rows = part.loaded.vectors;
  const ShardedIndex index(context, ranks(), rows, options);
  const double build_time = stopwatch.lap();
  const SearchReport report = take_part(index);
  context.throw_if_cancelled();
  if (arguments_.verbose) {
    fmt::print(stderr, "rank {}: rows {}:{} on {}, indexed in {:.1f} ms, searched in {:.1f} ms\n{}",
               ranks().rank(), part.first, part.first + rows.rows, to_string(index.device()), build_time,
               stopwatch.lap(), describe_passes(report));
  }
}

void serve_search(const SearchArguments& arguments) {
  const ShardedBase base(arguments);
  // Rank 0 may take the root where this does not, or the reverse, but the keys are the same.
  base.search(arguments.settings.index.metric,
              [&](const ShardedIndex& index) { return index.serve(base.context); });
}

}  // namespace nearcode::cli
