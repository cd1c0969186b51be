#include "tests/support/table.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <map>
#include <mutex>
#include <tuple>

#include "kernels/elements.hpp"
#include "tests/support/random.hpp"

namespace nearcode::tests {
namespace {

/// To a binary format of `digits` significant bits whose least normal value is 2^least_exponent.
double round_to_format(double value, int digits, int least_exponent, double largest) {
  if (value == 0) return value;
  const int last_place = std::max(std::ilogb(value), least_exponent) - (digits - 1);
  return std::clamp(std::ldexp(std::rint(std::ldexp(value, -last_place)), last_place), -largest, largest);
}

/// `value` is one that float16 holds. Scaling moves the exponent to float16's bias, for subnormals too.
std::uint16_t float16_bits(double value) {
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value * 0x1p-112));
  return (bits >> 16U & 0x8000U) | (bits >> 13U & 0x7fffU);
}

template <class T>
void store(std::vector<std::byte>& bytes, std::int64_t place, T value) {
  reinterpret_cast<T*>(bytes.data())[place] = value;
}

}  // namespace

double round_to(ElementType type, double value) {
  if (!std::isfinite(value)) return value;
  switch (type) {
    case ElementType::float32: return static_cast<float>(std::clamp<double>(value, -FLT_MAX, FLT_MAX));
    case ElementType::float16: return round_to_format(value, 11, -14, 65504);
    case ElementType::bfloat16: return round_to_format(value, 8, -126, 0x1.fep127);
    case ElementType::int8: return std::clamp(std::rint(value), -128.0, 127.0);
    case ElementType::uint8: return std::clamp(std::rint(value), 0.0, 255.0);
    default: return value;
  }
}

Table::Table(std::int64_t rows, std::int64_t dimension, const Formula& formula, ElementType type)
    : rows_(rows), dimension_(dimension), type_(type), bytes_(rows * dimension * size_of(type)) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < dimension; ++column) set(row, column, formula(row, column));
  }
}

double Table::at(std::int64_t row, std::int64_t column) const {
  return kernels::with_elements(bytes_.data(), type_, [&](const auto* values) -> double {
    return kernels::widen(values[row * dimension_ + column]);
  });
}

void Table::set(std::int64_t row, std::int64_t column, double value) {
  const std::int64_t place = row * dimension_ + column;
  const double held = round_to(type_, value);
  const auto single = static_cast<float>(held);
  switch (type_) {
    case ElementType::float32: return store(bytes_, place, single);
    case ElementType::float64: return store(bytes_, place, held);
    case ElementType::float16: return store(bytes_, place, float16_bits(held));
    case ElementType::bfloat16:
      return store(bytes_, place, static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(single) >> 16U));
    case ElementType::int8: return store(bytes_, place, static_cast<std::int8_t>(held));
    case ElementType::uint8: return store(bytes_, place, static_cast<std::uint8_t>(held));
  }
}

Table table_of(const std::vector<std::vector<double>>& rows, ElementType type) {
  return {std::ssize(rows), std::ssize(rows.front()),
          [&](std::int64_t row, std::int64_t column) { return rows.at(row).at(column); }, type};
}

Table filled(std::int64_t rows, std::int64_t dimension, double value) {
  return {rows, dimension, [&](std::int64_t, std::int64_t) { return value; }};
}

Table equal_pairs(std::int64_t rows) {
  return {rows, 2, [](std::int64_t row, std::int64_t column) {
            const std::int64_t point = row / 2;
            return static_cast<double>(column == 0 ? point % 128 : point / 128);
          }};
}

const Table& normal(std::int64_t rows, std::int64_t dimension, std::uint64_t seed, ElementType type) {
  static std::mutex mutex;
  static std::map<std::tuple<std::int64_t, std::int64_t, std::uint64_t, ElementType>, Table> known;
  Random random(seed);
  const double spread = size_of(type) == 1 ? 48 : 1;
  const double centre = type == ElementType::uint8 ? 128 : 0;
  const auto formula = [&](std::int64_t, std::int64_t) { return centre + spread * random.normal(); };
  const std::lock_guard lock(mutex);
  return known.try_emplace({rows, dimension, seed, type}, rows, dimension, formula, type).first->second;
}

std::vector<Layout> strided_layouts(const Vectors& storage) {
  const std::int64_t rows = storage.rows / 2;
  const std::int64_t pitch = storage.dimension;
  const std::int64_t dimension = (pitch - 3) / 2;
  const auto view = [&](std::int64_t first, std::int64_t row_stride, std::int64_t column_stride) {
    Vectors strided(static_cast<const std::byte*>(storage.data) + first * size_of(storage.type), storage.type,
                    rows, dimension, storage.device);
    strided.row_stride = row_stride;
    strided.column_stride = column_stride;
    return strided;
  };
  return {{"Fortran order", view(0, 1, rows)},
          {"every other column", view(0, pitch, 2)},
          {"every other row", view(0, 2 * pitch, 1)},
          {"a slice of columns", view(3, pitch, 1)},
          {"dense, from an odd address", view(1, dimension, 1)},
          {"reversed rows", view((rows - 1) * dimension, -dimension, 1)},
          {"reversed columns", view(dimension - 1, dimension, -1)},
          {"both reversed", view(storage.rows * pitch - 1, -pitch, -2)},
          {"one row repeated", view(0, 0, 1)},
          {"one column repeated", view(0, 1, 0)},
          {"overlapping windows", view(0, 1, 1)}};
}

}  // namespace nearcode::tests
