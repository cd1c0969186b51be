// Where the values of a binary file lie. Each format has only to say this; one reader serves them all.
#pragma once

#include <cstdint>

#include "datasets/file.hpp"
#include "datasets/format.hpp"
#include "nearcode/datasets.hpp"

namespace nearcode::datasets {

/// The rows of a stream that does not state their number.
inline constexpr std::int64_t uncounted = INT64_MAX;

struct Layout {
  Scalar scalar;
  std::uint64_t offset = 0;       ///< of the first row
  std::uint64_t stated_rows = 0;  ///< what the header claims, or `uncounted`
  bool is_counted = true;         ///< tells the two apart, since a header may claim any number
  std::uint64_t dimension = 0;
  std::size_t row_prefix = 0;  ///< the bytes before each row's values, which repeat the dimension
  bool is_big_endian = false;
  bool is_column_major = false;
  std::int64_t end_row = 0;  ///< where to stop reading, or `uncounted`

  [[nodiscard]] std::uint64_t row_bytes() const { return row_prefix + dimension * scalar.bytes; }
};

/// Reads the header and checks it against the file's size, if it has one, so that the rows to read are there.
Layout read_layout(const InputFile& file, const Format& format, const ReadOptions& options);

/// The row after the last that `options` ask for.
std::int64_t end_row_of(const ReadOptions& options);

void require_dimension(const std::filesystem::path& path, std::uint64_t dimension);

/// Refuses a file that has only `present` whole rows.
[[noreturn]] void refuse_cut(const InputFile& file, const Layout& layout, std::uint64_t present);

/// Refuses a file whose name is of no known format.
[[noreturn]] void refuse_name(const InputFile& file);

/// What a file that was refused seems to be instead, in brackets, or nothing.
std::string guess_content(const InputFile& file, std::optional<Family> expected);

bool starts_as_idx(std::string_view start);

}  // namespace nearcode::datasets
