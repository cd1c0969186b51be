// Picks the reader for a file, and loads whole files.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <utility>

#include "datasets/input_stream.hpp"
#include "datasets/layout.hpp"
#include "datasets/npy.hpp"
#include "datasets/readers.hpp"

namespace nearcode::datasets {
namespace {

constexpr std::size_t bytes_a_step = 4U << 20U;

bool is_pipe(const std::filesystem::path& path) {
  std::error_code left_to_opening;
  return path == "-" || std::filesystem::is_other(path, left_to_opening);
}

/// A pipe has no name to go by, but these formats show in their first bytes.
Format format_in(const InputFile& pipe) {
  const std::string start = pipe.text(0, 8);
  if (start.starts_with(npy_magic)) return {Family::npy};
  return {starts_as_idx(start) ? Family::idx : Family::text};
}

std::unique_ptr<Reader> open_reader(const std::filesystem::path& name, ReadOptions options) {
  if (options.first_row < 0) {
    throw InvalidInput(fmt::format("the first row is {}; expected 0 or more", options.first_row));
  }
  if (options.row_limit.value_or(0) < 0) {
    throw InvalidInput(fmt::format("the row limit is {}; expected 0 or more", *options.row_limit));
  }
  if (!options.on_progress) options.on_progress = [](const ReadProgress&) {};
  const Location location = locate(name);
  const std::filesystem::path& path = location.file;
  std::optional<Format> format = options.format.empty() ? format_of(path) : parse_format(options.format);
  if (format && format->family == Family::hdf5) {
    if (path == "-" || format->is_gzip) refuse(display_name(path), "HDF5 must be in a file, and unpacked");
    return open_hdf5(location, options);
  }

  const bool is_stream = is_pipe(path) || (format && (format->is_gzip || format->family == Family::text));
  const auto on_wait = [report = options.on_progress] { report({}); };
  InputFile file = is_stream ? InputFile(std::make_unique<InputStream>(path, on_wait)) : InputFile(path);
  if (!format && is_stream) format = format_in(file);
  if (!format) refuse_name(file);
  if (format->family == Family::text) return open_text(std::move(file), options);
  return open_binary(std::move(file), *format, options);
}

LoadedVectors load(Reader& reader, bool may_map) {
  if (reader.rows().value_or(0) > max_rows) {
    refuse(reader.name(),
           fmt::format("it has {} rows; at most {} can be loaded at once", *reader.rows(), max_rows));
  }
  std::optional<LoadedVectors> mapped = may_map ? reader.map() : std::nullopt;
  if (!mapped) return load_next(reader, uncounted);
  mapped->description = reader.description();
  return *mapped;
}

}  // namespace

/// The memory grows with the rows that arrive, since a packed file's header may claim any number.
LoadedVectors load_next(VectorReader& reader, std::int64_t most) {
  const std::size_t row_bytes = reader.dimension() * size_of(reader.type());
  const std::int64_t step = std::clamp<std::int64_t>(std::min(most, reader.rows().value_or(most)), 1,
                                                     static_cast<std::int64_t>(bytes_a_step / row_bytes));
  std::unique_ptr<void, decltype(&std::free)> memory(nullptr, std::free);
  LoadedVectors loaded;
  std::int64_t rows = 0;
  for (std::int64_t capacity = 0, count = 1; count > 0 && rows < most; rows += count) {
    if (rows > max_rows)
      refuse(reader.name(), fmt::format("at most {} rows can be loaded at once", max_rows));
    if (rows + step > capacity) {
      capacity += std::max(step, capacity / 4);
      void* grown = std::realloc(memory.get(), capacity * row_bytes);  // moves pages, not bytes
      if (grown == nullptr) {
        throw OutOfMemory(
            fmt::format("loading {} needs {} bytes of host memory", reader.name(), capacity * row_bytes));
      }
      std::ignore = memory.release();
      memory.reset(grown);
    }
    count = reader.read(static_cast<char*>(memory.get()) + rows * row_bytes, std::min(step, most - rows));
    std::ranges::move(reader.take_labels(), std::back_inserter(loaded.labels));
  }
  loaded.vectors = {memory.get(), reader.type(), rows, reader.dimension()};
  loaded.memory = std::move(memory);
  loaded.description = reader.description();
  return loaded;
}

std::unique_ptr<VectorReader> open_vectors(const std::filesystem::path& path, const ReadOptions& options) {
  return open_reader(path, options);
}

LoadedVectors load_vectors(const std::filesystem::path& path, const ReadOptions& options) {
  try {
    return load(*open_reader(path, options), options.may_map);
  } catch (const NeedsFloat64&) {
    if (is_pipe(path)) throw;
    ReadOptions wider = options;
    wider.text.type = ElementType::float64;
    return load(*open_reader(path, wider), false);
  }
}

}  // namespace nearcode::datasets
