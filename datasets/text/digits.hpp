// Whether float32 is enough for a number as it was written.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <string_view>

namespace nearcode::datasets::text {

/// The power of ten of a number's last digit.
inline int last_place(std::string_view number, char decimal_mark) {
  std::size_t mark = 0;
  while (mark < number.size() && number[mark] != decimal_mark) ++mark;
  std::size_t end = number.size();
  int exponent = 0;
  for (std::size_t place = end - std::min<std::size_t>(end, 5); place < end; ++place) {  // as in e-308
    if (number[place] != 'e' && number[place] != 'E') continue;
    std::from_chars(number.begin() + place + (number[place + 1] == '+' ? 2 : 1), number.end(), exponent);
    end = place;
  }
  return exponent - (mark < end ? static_cast<int>(end - mark - 1) : 0);
}

/// Whether `narrow`, printed to as many places, is `number` again. `value` is the number in float64.
inline bool keeps_digits(std::string_view number, char decimal_mark, double value, float narrow) {
  if (narrow == value) return true;
  if (std::isinf(narrow)) return false;
  if (number.size() <= FLT_DIG + 1 && std::fabs(narrow) >= FLT_MIN) return true;  // one is the mark or the e
  static constexpr std::array<double, 23> units = {1e0,   1e-1,  1e-2,  1e-3,  1e-4,  1e-5,  1e-6,  1e-7,
                                                   1e-8,  1e-9,  1e-10, 1e-11, 1e-12, 1e-13, 1e-14, 1e-15,
                                                   1e-16, 1e-17, 1e-18, 1e-19, 1e-20, 1e-21, 1e-22};
  const int place = last_place(number, decimal_mark);
  const double unit = place <= 0 && place > -23 ? units[-place] : std::pow(10.0, place);
  // Floats lie twice as far apart above a power of two, so its shortest form may be rounded the far way.
  const bool is_power_of_two = (std::bit_cast<std::uint32_t>(narrow) << 9U) == 0 && narrow != 0 && place != 0;
  const double allowed = unit * (is_power_of_two && number.size() < 16 ? 0.75 : 0.5);
  return std::fabs(narrow - value) <= allowed + std::fabs(value) * 0x1p-53;
}

}  // namespace nearcode::datasets::text
