// Test inputs of any element type, in host memory.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "nearcode/views.hpp"

namespace nearcode::tests {

inline constexpr std::array all_metrics = {Metric::sqeuclidean, Metric::euclidean, Metric::cosine,
                                           Metric::inner_product};
inline constexpr std::array all_types = {ElementType::float32,  ElementType::float64, ElementType::float16,
                                         ElementType::bfloat16, ElementType::int8,    ElementType::uint8};

/// The nearest value that `type` holds, ties to even. A finite value stays finite.
double round_to(ElementType type, double value);

/// A dense, row-major matrix.
class Table {
 public:
  using Formula = std::function<double(std::int64_t row, std::int64_t column)>;

  /// `formula` is called in row-major order, and its values go through `round_to`.
  Table(std::int64_t rows, std::int64_t dimension, const Formula& formula,
        ElementType type = ElementType::float32);

  operator Vectors() const { return view(); }  // NOLINT(google-explicit-constructor)
  [[nodiscard]] Vectors view() const { return {bytes_.data(), type_, rows_, dimension_}; }
  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::int64_t dimension() const { return dimension_; }

  [[nodiscard]] double at(std::int64_t row, std::int64_t column) const;
  void set(std::int64_t row, std::int64_t column, double value);

  friend bool operator==(const Table&, const Table&) = default;

 private:
  std::int64_t rows_;
  std::int64_t dimension_;
  ElementType type_;
  std::vector<std::byte> bytes_;
};

Table table_of(const std::vector<std::vector<double>>& rows, ElementType type = ElementType::float32);
Table filled(std::int64_t rows, std::int64_t dimension, double value);

/// Points of a grid, each twice: the only other row at distance 0 from row i is row i ^ 1.
Table equal_pairs(std::int64_t rows);

/// Normal values. Integer types get a spread and a centre that use their range. It is remembered, since every
/// route asks for the same.
const Table& normal(std::int64_t rows, std::int64_t dimension, std::uint64_t seed,
                    ElementType type = ElementType::float32);

/// Views the output of a generator.
inline Vectors view_of(const std::vector<float>& values, std::int64_t dimension) {
  return {values.data(), ElementType::float32, std::ssize(values) / dimension, dimension};
}

/// A view into a table that is not dense.
struct Layout {
  const char* name;
  Vectors view;
};

/// Views of `rows` by `dimension` values with every kind of stride. `storage` is a dense matrix, on any
/// device, of 2 * rows by 2 * dimension + 3.
std::vector<Layout> strided_layouts(const Vectors& storage);

}  // namespace nearcode::tests
