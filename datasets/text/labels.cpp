#include "datasets/text/labels.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace nearcode::datasets::text {
namespace {

/// Such text gets an apostrophe in front. Those it has already are passed over, so that one can be taken off.
bool looks_like_formula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of("' \t\r\n"), text.size()));
  return text.size() > 1 && text.find_first_of("=+-@") == 0 && !parse_number(text, '.');
}

/// So does a label that would make its opening quote look like a word.
bool needs_apostrophe(std::string_view label) {
  label.remove_prefix(std::min(label.find_first_not_of('\''), label.size()));
  return looks_like_formula(label) || makes_quote_a_word(label);
}

}  // namespace

std::string escape_controls(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (const std::size_t place = std::string_view("\\\t\n\r").find(letter); place != std::string::npos) {
      escaped += {'\\', "\\tnr"[place]};
    } else if (byte < 0x20 || byte == 0x7f) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += letter;
    }
  }
  return escaped;
}

std::string label_for_table(std::string_view label) {
  // A quote at the start would open a quoted cell, and take in the lines after it.
  const bool needs_guard = looks_like_formula(label) || label.starts_with('"');
  return std::string(needs_guard ? 1 : 0, '\'').append(escape_controls(label));
}

std::string label_for_csv(std::string_view label) {
  std::string cell = needs_apostrophe(label) ? "\"'" : "\"";
  for (const char letter : label) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

std::string label_from_csv(const Cell& cell) {
  std::string label;
  for (std::size_t place = 0; place < cell.text.size(); ++place) {
    label += cell.text[place];
    if (cell.is_quoted && cell.text[place] == '"') ++place;
  }
  return label.starts_with('\'') && needs_apostrophe(label) ? label.substr(1) : label;
}

}  // namespace nearcode::datasets::text
