// The names of nearcode/types.hpp, and their parsers.
#include "engine/names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "nearcode/types.hpp"

namespace nearcode {
namespace {

// In the order of the enumerations.
constexpr std::array element_type_names = {"float32", "float64", "float16", "bfloat16", "int8", "uint8"};
constexpr std::array metric_names = {"sqeuclidean",   "euclidean", "cosine",
                                     "inner_product", "manhattan", "hamming"};
constexpr std::array route_names = {"auto", "wgmma", "mma", "cublas", "direct", "highway"};
constexpr std::array precision_names = {"auto", "int8", "float16", "float32", "float64"};

template <class Enumeration, class Names>
Enumeration parse(const char* what, std::string_view name, const Names& names) {
  const auto found = std::ranges::find(names, lower_case(name));
  if (found == names.end()) {
    throw InvalidInput(fmt::format("{} is '{}'; expected one of {}", what, name, fmt::join(names, ", ")));
  }
  return static_cast<Enumeration>(found - names.begin());
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return lower;
}

std::string to_string(ElementType type) { return element_type_names.at(static_cast<std::size_t>(type)); }
std::string to_string(Metric metric) { return metric_names.at(static_cast<std::size_t>(metric)); }
std::string to_string(Route route) { return route_names.at(static_cast<std::size_t>(route)); }
std::string to_string(Precision precision) { return precision_names.at(static_cast<std::size_t>(precision)); }

std::string to_string(Device device) {
  if (device.is_cuda()) return fmt::format("cuda:{}", device.ordinal);
  return device.kind == Device::Kind::cpu ? "cpu" : "auto";
}

ElementType parse_element_type(std::string_view name) {
  return parse<ElementType>("the element type", name, element_type_names);
}

Metric parse_metric(std::string_view name) {
  if (lower_case(name) == "l2") {
    throw InvalidInput(fmt::format("metric '{}' is ambiguous; use sqeuclidean (squared) or euclidean", name));
  }
  return parse<Metric>("metric", name, metric_names);
}

Route parse_route(std::string_view name) { return parse<Route>("route", name, route_names); }
Precision parse_precision(std::string_view name) {
  return parse<Precision>("precision", name, precision_names);
}

Device parse_device(std::string_view name) {
  const std::string lower = lower_case(name);
  if (lower == "auto") return {};
  if (lower == "cpu") return Device::cpu();
  if (lower == "cuda") return Device::cuda();
  if (constexpr std::string_view prefix = "cuda:"; lower.starts_with(prefix)) {
    int ordinal = -1;
    const char* end = lower.data() + lower.size();
    if (std::from_chars(lower.data() + prefix.size(), end, ordinal).ptr == end && ordinal >= 0) {
      return Device::cuda(ordinal);
    }
  }
  throw InvalidInput(fmt::format("device is '{}'; expected auto, cpu, cuda or cuda:N", name));
}

std::size_t parse_bytes(std::string_view text) {
  constexpr std::array prefixes = {"", "k", "m", "g", "t"};
  double number = -1;
  const char* first = text.data();
  const char* end = first + text.size();
  std::string unit = lower_case({std::from_chars(first, end, number).ptr, end});
  std::erase(unit, ' ');
  for (std::size_t power = 0; power < prefixes.size(); ++power) {
    const std::string prefix = prefixes.at(power);
    const double bytes = std::ldexp(number, 10 * static_cast<int>(power));
    const bool matches = unit == prefix || unit == prefix + "b" || (power > 0 && unit == prefix + "ib");
    if (matches && (bytes == 0 || bytes >= 1) && bytes < 0x1p63) return static_cast<std::size_t>(bytes);
  }
  throw InvalidInput(
      fmt::format("the memory size is '{}'; expected bytes, or a size such as 256M or 2G", text));
}

std::string_view version() { return NEARCODE_VERSION; }

}  // namespace nearcode
