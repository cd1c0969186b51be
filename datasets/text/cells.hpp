// The cells of a row of text, and the numbers in them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nearcode::datasets::text {

struct Syntax {
  char separator = ' ';  ///< a space stands for any run of spaces and tabs, and then quotes mean nothing
  char decimal_mark = '.';
};

struct Cell {
  std::string_view text;  ///< without the quotes or spaces around it
  bool is_quoted = false;
};

/// Splits the first row of `lines`, and returns its length with its line end, or nothing if a quote is still
/// open at their end. An empty line has no cells.
std::optional<std::size_t> split_row(std::string_view lines, char separator, std::vector<Cell>& cells);

/// Word lists separated by tabs have a quote as a word, with its numbers `after` it.
bool makes_quote_a_word(std::string_view after);

/// Whether a row starts with a `#` that stands alone, or with any `#` if it cannot be one of values.
/// `#DIV/0!` and `#tag` start rows that must not be passed over.
bool is_comment(const std::vector<Cell>& cells, bool may_hold_values);

/// The number that is all of `text`. NaN is none: it is how programs write a missing value.
std::optional<double> parse_number(std::string_view text, char decimal_mark);

/// Whether `text` is empty or a usual word for a missing value.
bool is_missing(std::string_view text);

/// Whether `text` is clearly not meant as a number, as "12%", "1.234,5" and "True" may be.
bool is_word(std::string_view text);

/// `text` in quotes, cut short and safe to print.
std::string quote_for_message(std::string_view text);

}  // namespace nearcode::datasets::text
