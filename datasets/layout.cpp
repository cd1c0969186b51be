#include "datasets/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "datasets/npy.hpp"
#include "kernels/portable.hpp"

namespace nearcode::datasets {
namespace {

bool has_valid_dimension(const Layout& layout) {
  return layout.dimension >= 1 && layout.dimension <= max_dimension;
}

/// Divides, because the product of a damaged header's sizes may overflow.
bool fills_file(const Layout& layout, const InputFile& file) {
  const std::uint64_t bytes = file.size() - layout.offset;
  return file.has_size() && has_valid_dimension(layout) && bytes % layout.row_bytes() == 0 &&
         bytes / layout.row_bytes() == layout.stated_rows;
}

Layout read_vecs_header(const InputFile& file, Scalar scalar) {
  Layout layout{.scalar = scalar, .dimension = file.field<std::uint32_t>(0), .row_prefix = 4};
  layout.is_counted = file.has_size();
  layout.stated_rows = layout.is_counted ? divide_up(file.size(), layout.row_bytes()) : uncounted;
  return layout;
}

template <class Count>
Layout read_bin_counts(const InputFile& file, Scalar scalar) {
  return {.scalar = scalar,
          .offset = 2 * sizeof(Count),
          .stated_rows = file.field<Count>(0),
          .dimension = file.field<Count>(sizeof(Count))};
}

/// No flag says whether the two counts have 32 bits or 64, so the file's size decides. If it is cut, the
/// upper half of a 64-bit row count still shows as a dimension of 0.
Layout read_bin_header(const InputFile& file, Scalar scalar) {
  const Layout narrow = read_bin_counts<std::uint32_t>(file, scalar);
  if (fills_file(narrow, file) || file.size() < 16) return narrow;
  const Layout wide = read_bin_counts<std::uint64_t>(file, scalar);
  return fills_file(wide, file) || (narrow.dimension == 0 && has_valid_dimension(wide)) ? wide : narrow;
}

/// Two zeros, the type, the number of axes, and their sizes. All axes but the first make up a row.
Layout read_idx_header(const InputFile& file) {
  file.require_header(4);
  const std::string start = file.text(0, 4);
  if (!starts_as_idx(start)) refuse(file.path(), "it does not start as an IDX file does");
  const auto size = [&](std::uint64_t axis) {
    return __builtin_bswap32(file.field<std::uint32_t>(4 + 4 * axis));
  };
  const std::uint64_t axes = start[3];
  Layout layout{
      .scalar = *idx_scalar(start[2]), .offset = 4 + 4 * axes, .stated_rows = size(0), .dimension = 1};
  for (std::uint64_t axis = 1; axis < axes && has_valid_dimension(layout); ++axis)
    layout.dimension *= size(axis);
  layout.is_big_endian = layout.scalar.bytes > 1;
  return layout;
}

Layout read_header(const InputFile& file, const Format& format, const ReadOptions& options) {
  if (format.family == Family::npy) return read_npy_header(file);
  if (format.family == Family::idx) return read_idx_header(file);
  if (format.family == Family::vecs) return read_vecs_header(file, format.scalar.value());
  if (!format.scalar && !options.bin_type) {
    refuse(file.path(), "a .bin file does not say what it holds; give its element type");
  }
  return read_bin_header(file, format.scalar ? *format.scalar : scalar_of(*options.bin_type));
}

std::string shape_of(const Layout& layout) {
  return fmt::format("{} rows of {} {} values", layout.stated_rows, layout.dimension, name_of(layout.scalar));
}

/// Where to stop reading, having checked what can be checked beforehand.
std::int64_t find_end(const InputFile& file, const Layout& layout, std::uint64_t limit) {
  require_dimension(file.path(), layout.dimension);
  const auto wanted = static_cast<std::int64_t>(std::min(layout.stated_rows, limit));
  if (fills_file(layout, file)) return wanted;
  if (!file.has_size()) {
    if (layout.is_column_major)
      refuse(file.path(), "an array in Fortran order must be in a file, and unpacked");
    return wanted;
  }

  const std::uint64_t bytes = file.size() - layout.offset;
  const std::uint64_t present = bytes / layout.row_bytes();
  if (present >= layout.stated_rows) {
    refuse(file.path(), fmt::format("its header states {}, but {} more bytes follow them", shape_of(layout),
                                    bytes - layout.stated_rows * layout.row_bytes()));
  }
  if (layout.is_column_major) {
    refuse(file.path(),
           fmt::format("its header states {} in Fortran order, but it is cut short", shape_of(layout)));
  }
  if (std::cmp_greater(wanted, present)) refuse_cut(file, layout, present);
  return wanted;
}

}  // namespace

bool starts_as_idx(std::string_view start) {
  return start.size() >= 4 && start[0] == 0 && start[1] == 0 && idx_scalar(start[2]) && start[3] > 0;
}

std::int64_t end_row_of(const ReadOptions& options) {
  return options.first_row + std::min(options.row_limit.value_or(uncounted), uncounted - options.first_row);
}

void require_dimension(const std::filesystem::path& path, std::uint64_t dimension) {
  if (dimension < 1 || dimension > max_dimension) {
    refuse(path, fmt::format("its dimension is {}; expected 1 to {}", dimension, max_dimension));
  }
}

void refuse_cut(const InputFile& file, const Layout& layout, std::uint64_t present) {
  const std::string remedy =
      present == 0 ? "" : fmt::format("; a row limit of {} reads the whole rows", present);
  if (layout.row_prefix > 0) {
    refuse(file.path(), fmt::format("it ends inside row {}, so it is cut short or its rows are not all {} {} "
                                    "values{}",
                                    present, layout.dimension, name_of(layout.scalar), remedy));
  }
  refuse(file.path(),
         fmt::format("its header states {}, but it holds only {}{}", shape_of(layout), present, remedy));
}

void refuse_name(const InputFile& file) {
  refuse(file.path(),
         fmt::format("expected a name that ends in one of {}, or its format as an option{}",
                     extensions_where([](const Format&) { return true; }), guess_content(file, {})));
}

/// Sound files may start the same way.
std::string guess_content(const InputFile& file, std::optional<Family> expected) {
  using Signature = std::pair<std::string_view, std::string_view>;
  constexpr std::array signatures = {
      Signature{"\x1f\x8b\x08", "gzip data, whose name must end in .gz"},
      Signature{"PK\x03\x04", "a zip or .npz archive, which must be unpacked first"},
      Signature{"\x89HDF", "an HDF5 file"},
      Signature{"NEARCODE", "a saved index or codec, not a file of vectors"},
      Signature{"PAR1", "Parquet, whose columns the Python package takes from pyarrow"},
      Signature{"ARROW1", "an Arrow file, whose columns the Python package takes from pyarrow"},
      Signature{"version https://git-lfs", "a Git LFS pointer to the real file"},
  };
  const std::string start = file.text(0, 64);
  const auto guess = [](std::string_view content) { return fmt::format(" (it looks like {})", content); };
  for (const auto& [signature, content] : signatures) {
    if (start.starts_with(signature)) return guess(content);
  }
  if (start.starts_with(npy_magic) && expected != Family::npy) return guess("a .npy file");
  const auto is_text = [](unsigned char byte) { return std::isprint(byte) || std::isspace(byte); };
  return expected != Family::text && start.size() >= 4 && std::ranges::all_of(start, is_text) ? guess("text")
                                                                                              : "";
}

Layout read_layout(const InputFile& file, const Format& format, const ReadOptions& options) {
  try {
    Layout layout = read_header(file, format, options);
    layout.end_row =
        find_end(file, layout, std::min(end_row_of(options), format.cropped_rows.value_or(uncounted)));
    return layout;
  } catch (const InvalidInput& error) {
    throw InvalidInput(error.what() + guess_content(file, format.family));
  }
}

}  // namespace nearcode::datasets
