#include "datasets/values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "datasets/file.hpp"
#include "engine/copy.hpp"
#include "kernels/elements.hpp"

namespace nearcode::datasets {
namespace {

/// The bits of the nearest 16-bit float with this many bits of fraction. Ties go to even.
std::uint16_t round_to_16_bits(double value, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int infinity = (2 * bias + 1) << fraction_bits;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return sign | infinity | (std::isnan(value) ? 1 << (fraction_bits - 1) : 0);
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  // The leading 1, or a carry out of the fraction, adds to the exponent's field.
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(std::fabs(value), fraction_bits - exponent)));
  return sign | std::min(((exponent + bias - 1) << fraction_bits) + steps, infinity);
}

/// Sets `to` to its nearest value, and returns that, or nothing if `value` is out of its range.
template <class Stored>
std::optional<double> narrow(double value, Stored& to) {
  if constexpr (std::is_integral_v<Stored>) {
    const double whole = std::nearbyint(value);
    constexpr auto least = static_cast<double>(std::numeric_limits<Stored>::min());
    constexpr double beyond = static_cast<double>(std::numeric_limits<Stored>::max()) + 1;
    if (std::isnan(whole) || whole < least || whole >= beyond) return {};
    to = static_cast<Stored>(whole);
    return whole;
  } else {
    if constexpr (std::is_floating_point_v<Stored>) {
      to = static_cast<Stored>(value);
    } else {
      to.bits = round_to_16_bits(value, std::is_same_v<Stored, Float16> ? 10 : 7);
    }
    const double nearest = kernels::widen(to);
    return std::isinf(nearest) == std::isinf(value) ? std::optional(nearest) : std::nullopt;
  }
}

}  // namespace

const void* Converter::convert(const Vectors& rows) {
  const std::int64_t first_row = std::exchange(next_row_, next_row_ + rows.rows);
  if (scalar_of(rows.type) == scalar_ && engine::is_dense(rows)) return rows.data;
  wide_row_.resize(rows.dimension);
  converted_.resize(rows.rows * rows.dimension * scalar_.bytes);
  for (std::int64_t row = 0; row < rows.rows; ++row) {
    kernels::with_elements(rows.slice(row, 1).data, rows.type, [&](const auto* values) {
      for (std::int64_t column = 0; column < rows.dimension; ++column) {
        wide_row_[column] = kernels::widen(values[column * rows.column_stride]);
      }
    });
    with_scalar(scalar_, [&]<class Stored>(Stored) {
      auto* to = reinterpret_cast<Stored*>(converted_.data()) + row * rows.dimension;
      for (const double value : wide_row_) {
        const std::optional<double> stored = narrow(value, *to++);
        if (stored && (may_round_ || *stored == value || std::isnan(value))) continue;
        refuse(name_, fmt::format("{} in row {} {} {}{}", value, first_row + row,
                                  stored ? "would be rounded in" : "is out of the range of", name_of(scalar_),
                                  stored ? "; choose a wider type, or the round option" : ""));
      }
    });
  }
  return converted_.data();
}

}  // namespace nearcode::datasets
