// Turns the text of an option into its value. Text that is none is InvalidInput.
#pragma once

#include <fmt/format.h>

#include <charconv>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "nearcode/datasets.hpp"

namespace nearcode::cli {

/// If all of `text` is one.
template <class Number>
std::optional<Number> number_in(const std::string& text) {
  Number value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

[[noreturn]] void refuse_text(const std::string& text, const std::string& expected);

/// A decimal number from `least` to `most`. CLI11's own would read 010 as eight.
template <class Integer>
auto whole_number(Integer least, Integer most = std::numeric_limits<Integer>::max()) {
  return [=](const std::string& text) {
    const std::optional<Integer> value = number_in<Integer>(text);
    if (value && *value >= least && *value <= most) return *value;
    const std::string top = most == std::numeric_limits<Integer>::max() ? "up" : fmt::format("to {}", most);
    refuse_text(text, fmt::format("a whole number from {} {}", least, top));
  };
}

double parse_number(const std::string& text);
double parse_seconds(const std::string& text);
float parse_weight(const std::string& text);
std::filesystem::path parse_path(const std::string& text);
ElementType parse_distance_type(const std::string& text);
bool parse_yes_or_no(const std::string& text);
char parse_decimal_mark(const std::string& text);

/// With commas between, or `none`.
std::vector<std::string> parse_columns(const std::string& text);

/// FIRST:END, as in Python. Either may be left out.
void parse_range(const std::string& text, datasets::ReadOptions& options);

}  // namespace nearcode::cli
