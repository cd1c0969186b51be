// Users' text on its way in and out of tables, where it must stay text.
#pragma once

#include <string>
#include <string_view>

#include "datasets/text/cells.hpp"
#include "nearcode/error.hpp"

namespace nearcode::datasets::text {

/// With backslashes and control characters as \\, \t, \n, \r and \xNN.
NEARCODE_API std::string escape_controls(std::string_view text);

/// A label as one cell on one line of the tab-separated results, which no spreadsheet runs as a formula.
std::string label_for_table(std::string_view label);

/// A label as a cell of CSV or TSV, which no spreadsheet runs as a formula.
std::string label_for_csv(std::string_view label);

/// The inverse of `label_for_csv`.
std::string label_from_csv(const Cell& cell);

}  // namespace nearcode::datasets::text
