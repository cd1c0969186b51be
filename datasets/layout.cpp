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

bool is_readable(const Format& format) { return format.family != Family::text; }

bool has_valid_dimension(const Layout& layout) {
  return layout.dimension >= 1 && layout.dimension <= max_dimension;
}

/// Divides, because the product of a damaged header's sizes may overflow.
bool fills_file(const Layout& layout, const InputFile& file) {
  const std::uint64_t bytes = file.size() - layout.offset;
  return has_valid_dimension(layout) && bytes % layout.row_bytes() == 0 &&
         bytes / layout.row_bytes() == layout.stated_rows;
}

Layout read_vecs_header(const InputFile& file, Scalar scalar) {
  Layout layout{.scalar = scalar, .dimension = file.field<std::uint32_t>(0), .row_prefix = 4};
  layout.stated_rows = divide_up(file.size(), layout.row_bytes());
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

Layout read_header(const InputFile& file, const Format& format, const ReadOptions& options) {
  if (format.family == Family::npy) return read_npy_header(file);
  if (format.family == Family::vecs) return read_vecs_header(file, format.scalar.value());
  if (!format.scalar && !options.bin_type) {
    refuse(file.path(), "a .bin file does not say what it holds; give its element type");
  }
  return read_bin_header(file, format.scalar ? *format.scalar : scalar_of(*options.bin_type));
}

/// How many rows to read, having checked that they are all there.
std::int64_t count_rows(const InputFile& file, const Layout& layout, std::uint64_t limit) {
  if (!has_valid_dimension(layout)) {
    refuse(file.path(),
           fmt::format("its dimension is {}; expected 1 to {}", layout.dimension, max_dimension));
  }
  const std::uint64_t wanted = std::min(layout.stated_rows, limit);
  if (fills_file(layout, file)) return static_cast<std::int64_t>(wanted);

  const std::uint64_t bytes = file.size() - layout.offset;
  const std::uint64_t present = bytes / layout.row_bytes();
  const std::string shape =
      fmt::format("{} rows of {} {} values", layout.stated_rows, layout.dimension, name_of(layout.scalar));
  if (present >= layout.stated_rows) {
    refuse(file.path(), fmt::format("its header states {}, but {} more bytes follow them", shape,
                                    bytes - layout.stated_rows * layout.row_bytes()));
  }
  if (layout.is_column_major) {
    refuse(file.path(), fmt::format("its header states {} in Fortran order, but it is cut short", shape));
  }
  if (wanted <= present) return static_cast<std::int64_t>(wanted);
  const std::string remedy =
      present == 0 ? "" : fmt::format("; a row limit of {} reads the whole rows", present);
  if (layout.row_prefix > 0) {
    refuse(file.path(), fmt::format("it ends inside row {}, so it is cut short or its rows are not all {} {} "
                                    "values{}",
                                    present, layout.dimension, name_of(layout.scalar), remedy));
  }
  refuse(file.path(), fmt::format("its header states {}, but it holds only {}{}", shape, present, remedy));
}

/// What a file that was refused seems to be instead, or nothing. Sound files may start the same way.
std::string_view guess_content(const InputFile& file, const std::optional<Format>& format) {
  using Signature = std::pair<std::string_view, std::string_view>;
  constexpr std::array signatures = {
      Signature{"\x1f\x8b\x08", "gzip data, which must be unpacked first"},
      Signature{"PK\x03\x04", "a zip or .npz archive, which must be unpacked first"},
      Signature{"\x89HDF", "an HDF5 file"},
      Signature{"version https://git-lfs", "a Git LFS pointer to the real file"},
  };
  const std::string start = file.text(0, 64);
  for (const auto& [signature, content] : signatures) {
    if (start.starts_with(signature)) return content;
  }
  if (start.starts_with(npy_magic) && (!format || format->family != Family::npy)) return "a .npy file";
  const auto is_text = [](unsigned char byte) { return std::isprint(byte) || std::isspace(byte); };
  return start.size() >= 4 && std::ranges::all_of(start, is_text) ? "text" : "";
}

}  // namespace

Layout read_layout(const InputFile& file, const ReadOptions& options) {
  if (options.row_limit.value_or(0) < 0) {
    throw InvalidInput(fmt::format("the row limit is {}; expected 0 or more", *options.row_limit));
  }
  const std::optional<Format> format = format_of(file.path());
  try {
    if (!format || !is_readable(*format)) {
      refuse(file.path(), "expected a name that ends in one of " + extensions_where(is_readable));
    }
    Layout layout = read_header(file, *format, options);
    layout.rows =
        count_rows(file, layout,
                   std::min(options.row_limit.value_or(INT64_MAX), format->cropped_rows.value_or(INT64_MAX)));
    return layout;
  } catch (const InvalidInput& error) {
    const std::string_view content = guess_content(file, format);
    if (content.empty()) throw;
    throw InvalidInput(fmt::format("{} (it looks like {})", error.what(), content));
  }
}

}  // namespace nearcode::datasets
