// The faults in the caller's data that show only while the engine reads it.
#pragma once

#include <cstdint>

#include "nearcode/types.hpp"

namespace nearcode::engine {

/// Lets a caller that works on a part of its rows, or reorders them, name the row as the user knows it.
struct RefusedValue : InvalidInput {
  static constexpr const char* not_acceptable = "holds NaN, infinity or a value beyond float32's range";
  static constexpr const char* too_long_to_rotate =
      "is too long for opq: its rotation has a value beyond float32's range";

  /// `what` names the rows, as "base" or "queries" do.
  RefusedValue(const char* what, std::int64_t row, const char* fault = not_acceptable);

  std::int64_t row;
  const char* fault;
};

/// Returns what `call` returns. It reads the rows of `what` from `first` on, and counts them from 0.
template <class Call>
auto numbered_from(const char* what, std::int64_t first, const Call& call) {
  try {
    return call();
  } catch (const RefusedValue& refused) {
    throw RefusedValue(what, first + refused.row, refused.fault);
  }
}

/// Throws InvalidInput if `metric` cannot take vectors of this type.
void check_type(Metric metric, const char* what, ElementType type);

/// Returns the count that `Source::read` gave, unless it cannot be right.
std::int64_t checked_count(std::int64_t rows_read, std::int64_t capacity);

}  // namespace nearcode::engine
