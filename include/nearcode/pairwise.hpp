// Whole matrices of distances or inner products (docs/matrices.md).
#pragma once

#include <cstdint>
#include <type_traits>

#include "nearcode/context.hpp"
#include "nearcode/views.hpp"

namespace nearcode {

/// Where `pairwise` writes: `count` dense, row-major matrices, one after the other.
struct Matrices {
  void* data = nullptr;
  ElementType type = ElementType::float32;  ///< float32 or float64
  std::int64_t count = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Device device = Device::cpu();

  Matrices() = default;

  template <class T, class = std::enable_if_t<std::is_floating_point_v<T>>>
  Matrices(T* data, std::int64_t count, std::int64_t rows, std::int64_t columns,
           Device device = Device::cpu())
      : data(data), type(element_type_of<T>()), count(count), rows(rows), columns(columns), device(device) {}

  template <class T, class = std::enable_if_t<std::is_floating_point_v<T>>>
  Matrices(T* data, std::int64_t rows, std::int64_t columns, Device device = Device::cpu())
      : Matrices(data, 1, rows, columns, device) {}
};

/// Takes matrices some whole rows at a time. It is called in order and by one thread at a time, though not
/// always by the caller's.
class NEARCODE_API MatrixSink {
 public:
  virtual ~MatrixSink() = default;
  [[nodiscard]] virtual ElementType type() const { return ElementType::float32; }
  /// `rows` are dense and in host memory, valid until it returns.
  virtual void write(std::int64_t pair, std::int64_t first_row, const Vectors& rows) = 0;
};

/// A view of the same memory with rows and columns exchanged. The product A·B is `pairwise` of `A` and
/// `transposed(B)` under the inner product.
inline Vectors transposed(const Vectors& matrix) {
  Vectors view = matrix;
  view.rows = matrix.dimension;
  view.dimension = matrix.rows;
  view.row_stride = matrix.column_stride;
  view.column_stride = matrix.row_stride;
  return view;
}

inline VectorSets transposed(const VectorSets& sets) {
  return {transposed(sets.first), sets.count, sets.stride};
}

/// Sets entry (i, j) of matrix p to the metric of row i of `a[p]` and row j of `b[p]`. A side with one set
/// is paired with every set of the other. `result` must not overlap them.
///
/// The arithmetic is float64 if any of the three is, and float32 otherwise. Distances keep their relative
/// accuracy however small they are. Under the inner product the dimension has no limit.
NEARCODE_API void pairwise(const Context& context, const VectorSets& a, const VectorSets& b,
                           const Matrices& result, Metric metric = Metric::sqeuclidean);

/// The same, in memory that does not depend on the number of rows of `a`.
NEARCODE_API void pairwise(const Context& context, const VectorSets& a, const VectorSets& b, MatrixSink& sink,
                           Metric metric = Metric::sqeuclidean);

}  // namespace nearcode
