// Works out from a text file's first rows how it was saved. Every later row must then agree.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "datasets/text/cells.hpp"
#include "datasets/text/lines.hpp"
#include "nearcode/datasets.hpp"

namespace nearcode::datasets::text {

enum class Column : char {
  value,
  label,
  row_number,  ///< an index that repeats the ids
  empty,       ///< left by a separator at the start or the end of each line
};

struct Dialect {
  Syntax syntax;
  std::vector<Column> columns;
  bool has_header = false;
  std::optional<std::int64_t> stated_rows = {};  ///< in word2vec's first line
};

/// Leaves `lines` at the first row of values.
Dialect read_dialect(Lines& lines, const TextOptions& options);

std::string describe(const Dialect& dialect);

}  // namespace nearcode::datasets::text
