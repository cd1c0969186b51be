// Views of the caller's memory. None of them owns anything.
#pragma once

#include <cstdint>
#include <type_traits>

#include "nearcode/types.hpp"

namespace nearcode {

/// A matrix in host or device memory. Strides count elements, and may be zero or negative.
template <class T>
struct MatrixView {
  T* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Device device = Device::cpu();
  std::int64_t row_stride = columns;
  std::int64_t column_stride = 1;

  /// For host memory only.
  T& operator()(std::int64_t row, std::int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
};

template <class T>
constexpr ElementType element_type_of() {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, float>) {
    return ElementType::float32;
  } else if constexpr (std::is_same_v<Plain, double>) {
    return ElementType::float64;
  } else if constexpr (std::is_same_v<Plain, Float16>) {
    return ElementType::float16;
  } else if constexpr (std::is_same_v<Plain, BFloat16>) {
    return ElementType::bfloat16;
  } else if constexpr (std::is_same_v<Plain, std::int8_t>) {
    return ElementType::int8;
  } else {
    static_assert(std::is_same_v<Plain, std::uint8_t>, "not one of nearcode's six element types");
    return ElementType::uint8;
  }
}

/// Read-only vectors, one a row, whose element type is known at run time. Any MatrixView converts to it.
struct Vectors {
  const void* data = nullptr;
  ElementType type = ElementType::float32;
  std::int64_t rows = 0;
  std::int64_t dimension = 0;
  Device device = Device::cpu();
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;

  Vectors() = default;

  /// Dense and row-major.
  Vectors(const void* data, ElementType type, std::int64_t rows, std::int64_t dimension,
          Device device = Device::cpu())
      : data(data), type(type), rows(rows), dimension(dimension), device(device), row_stride(dimension) {}

  template <class T>
  Vectors(MatrixView<T> view)  // NOLINT(google-explicit-constructor)
      : Vectors(view.data, element_type_of<T>(), view.rows, view.columns, view.device) {
    row_stride = view.row_stride;
    column_stride = view.column_stride;
  }

  [[nodiscard]] Vectors slice(std::int64_t first, std::int64_t count) const {
    Vectors part = *this;
    part.data =
        static_cast<const char*>(data) + first * row_stride * static_cast<std::int64_t>(size_of(type));
    part.rows = count;
    return part;
  }
};

/// Several sets of vectors of one shape, each `stride` elements after the one before. One set converts to it.
struct VectorSets {
  Vectors first;
  std::int64_t count = 1;
  std::int64_t stride = 0;

  VectorSets() = default;
  VectorSets(const Vectors& only) : first(only) {}  // NOLINT(google-explicit-constructor)

  template <class T>
  VectorSets(MatrixView<T> only) : first(only) {}  // NOLINT(google-explicit-constructor)

  VectorSets(const Vectors& first, std::int64_t count, std::int64_t stride)
      : first(first), count(count), stride(stride) {}

  [[nodiscard]] Vectors operator[](std::int64_t set) const {
    Vectors chosen = first;
    chosen.data =
        static_cast<const char*>(first.data) + set * stride * static_cast<std::int64_t>(size_of(first.type));
    return chosen;
  }
};

/// Where a search writes: two dense, row-major matrices of `queries` rows and `k` columns on one device.
/// Each row runs from the nearest to the farthest, the lower id first among equals. Missing results have
/// id -1 and the worst distance.
struct Results {
  void* distances = nullptr;
  ElementType distance_type = ElementType::float32;  ///< float32 or float64
  std::int64_t* ids = nullptr;
  std::int64_t queries = 0;
  std::int64_t k = 0;
  Device device = Device::cpu();

  Results() = default;

  template <class Distance, class = std::enable_if_t<std::is_floating_point_v<Distance>>>
  Results(Distance* distances, std::int64_t* ids, std::int64_t queries, std::int64_t k,
          Device device = Device::cpu())
      : distances(distances),
        distance_type(element_type_of<Distance>()),
        ids(ids),
        queries(queries),
        k(k),
        device(device) {}

  [[nodiscard]] Results slice(std::int64_t first, std::int64_t count) const {
    Results part = *this;
    part.distances =
        static_cast<char*>(distances) + first * k * static_cast<std::int64_t>(size_of(distance_type));
    part.ids = ids + first * k;
    part.queries = count;
    return part;
  }

  /// For host memory only.
  [[nodiscard]] double distance(std::int64_t query, std::int64_t rank) const {
    return distance_type == ElementType::float64 ? static_cast<const double*>(distances)[query * k + rank]
                                                 : static_cast<const float*>(distances)[query * k + rank];
  }
};

}  // namespace nearcode
