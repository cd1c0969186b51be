// Where the values of a binary file lie. Each format has only to say this; one reader serves them all.
#pragma once

#include <cstdint>

#include "datasets/file.hpp"
#include "datasets/format.hpp"
#include "nearcode/datasets.hpp"

namespace nearcode::datasets {

struct Layout {
  Scalar scalar;
  std::uint64_t offset = 0;       ///< of the first row
  std::uint64_t stated_rows = 0;  ///< what the header claims
  std::uint64_t dimension = 0;
  std::size_t row_prefix = 0;  ///< the bytes before each row's values, which repeat the dimension
  bool is_big_endian = false;
  bool is_column_major = false;
  std::int64_t rows = 0;  ///< how many to read

  [[nodiscard]] std::uint64_t row_bytes() const { return row_prefix + dimension * scalar.bytes; }
};

/// Reads the header and checks it against the file's size, so that all of the layout's `rows` are there.
Layout read_layout(const InputFile& file, const ReadOptions& options);

}  // namespace nearcode::datasets
