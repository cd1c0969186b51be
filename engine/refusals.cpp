#include "engine/refusals.hpp"

#include <fmt/format.h>

namespace nearcode::engine {

RefusedValue::RefusedValue(const char* what, std::int64_t row, const char* fault)
    : InvalidInput(fmt::format("row {} of the {} {}", row, what, fault)), row(row), fault(fault) {}

void check_type(Metric metric, const char* what, ElementType type) {
  if (metric != Metric::hamming || type == ElementType::uint8) return;
  throw InvalidInput(
      fmt::format("the element type of the {} is {}; hamming expects uint8, with eight bits packed in each",
                  what, to_string(type)));
}

std::int64_t checked_count(std::int64_t rows_read, std::int64_t capacity) {
  if (rows_read >= 0 && rows_read <= capacity) return rows_read;
  throw InvalidInput(fmt::format("the source returned {} rows; expected 0 to {}", rows_read, capacity));
}

}  // namespace nearcode::engine
