#include "datasets/text/cells.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "datasets/text/labels.hpp"
#include "datasets/text/lines.hpp"
#include "engine/names.hpp"

namespace nearcode::datasets::text {
namespace {

std::size_t split_at_blanks(std::string_view lines, std::vector<Cell>& cells) {
  std::size_t place = lines.find_first_not_of(" \t");
  while (!is_line_end(lines[place])) {
    const std::size_t end = lines.find_first_of(" \t\r\n", place);
    cells.push_back({lines.substr(place, end - place)});
    place = lines.find_first_not_of(" \t", end);
  }
  return place + line_end_length(lines.substr(place));
}

std::size_t find_closing_quote(std::string_view lines, std::size_t opening) {
  std::size_t place = lines.find('"', opening + 1);
  while (place != std::string::npos && lines[place + 1] == '"') place = lines.find('"', place + 2);
  return place;
}

}  // namespace

std::optional<std::size_t> split_row(std::string_view lines, char separator, std::vector<Cell>& cells) {
  cells.clear();
  if (separator == ' ') return split_at_blanks(lines, cells);
  const auto is_padding = [&](char letter) { return letter == ' ' || (letter == '\t' && separator != '\t'); };
  const auto ends_cell = [&](char letter) { return letter == separator || is_line_end(letter); };
  std::size_t place = 0;
  do {
    while (is_padding(lines[place])) ++place;
    const std::size_t first = place;
    if (lines[first] == '"' && (separator != '\t' || !makes_quote_a_word(lines.substr(first + 1)))) {
      const std::size_t closing = find_closing_quote(lines, first);
      if (closing == std::string::npos) return {};
      for (place = closing + 1; is_padding(lines[place]);) ++place;
      if (ends_cell(lines[place])) {
        cells.push_back({lines.substr(first + 1, closing - first - 1), true});
        continue;
      }
      place = first;  // the quote is just the first letter
    }
    while (!ends_cell(lines[place])) ++place;
    std::size_t end = place;
    while (end > first && is_padding(lines[end - 1])) --end;
    cells.push_back({lines.substr(first, end - first)});
  } while (lines[place++] == separator);
  if (cells.size() == 1 && cells[0].text.empty() && !cells[0].is_quoted) cells.clear();
  return place - 1 + line_end_length(lines.substr(place - 1));
}

bool makes_quote_a_word(std::string_view after) {
  return after.starts_with('\t') && after.substr(1, 1).find_first_of("0123456789+-.") == 0;
}

bool is_comment(const std::vector<Cell>& cells, bool may_hold_values) {
  const std::string_view first = cells[0].is_quoted ? "" : cells[0].text;
  return first == "#" || first.starts_with("# ") || (first.starts_with('#') && !may_hold_values);
}

std::optional<double> parse_number(std::string_view text, char decimal_mark) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = fast_float::from_chars_advanced(
      text.begin(), text.end(), value,
      fast_float::parse_options(fast_float::chars_format::general, decimal_mark));
  if (error != std::errc() || end != text.end() || std::isnan(value)) return {};
  if (std::isinf(value) && text.find_first_of("iI") == std::string::npos) return {};  // an overflow
  return value;
}

bool is_missing(std::string_view text) {
  constexpr std::array words = {"",    "-",    "?",   "na",   "n/a",  "#n/a",
                                "#nv", "<na>", "nan", "-nan", "null", "none"};
  return text.size() <= 4 && std::ranges::find(words, lower_case(text)) != words.end();
}

bool is_word(std::string_view text) {
  if (is_missing(text) || parse_number(text, '.')) return false;
  if (const std::string lower = lower_case(text); lower == "true" || lower == "false") return false;
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  const auto is_letter = [](char letter) {
    return letter != 'e' && letter != 'E' &&
           ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'));
  };
  return std::ranges::none_of(text, is_digit) || std::ranges::any_of(text, is_letter);
}

std::string quote_for_message(std::string_view text) {
  std::size_t length = std::min<std::size_t>(text.size(), 40);
  const auto continues_letter = [](unsigned char byte) { return byte >> 6U == 2; };
  while (length > 0 && length < text.size() && continues_letter(text[length])) --length;
  return fmt::format("'{}{}'", escape_controls(text.substr(0, length)), length < text.size() ? "..." : "");
}

}  // namespace nearcode::datasets::text
