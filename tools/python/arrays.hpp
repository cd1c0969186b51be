// Views of DLPack arrays.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "nearcode/views.hpp"

namespace nearcode::python {

using Input = nanobind::ndarray<nanobind::ro>;
using Output = nanobind::ndarray<>;

/// The memory that DLPack's device is. `what` names the array in errors.
Device memory_of(const char* what, int device_type, int ordinal);

/// A matrix with a vector in each row.
Vectors base_view(const Input& rows);

/// A matrix or one vector. A matrix with no rows and no columns is taken to have `dimension` columns.
Vectors queries_view(const Input& queries, std::int64_t dimension, const char* what = "queries");

/// A matrix, which is one set with a stride of 0, or a stack of matrices. `what` names it in errors.
VectorSets sets_view(const char* what, const Input& array);

/// An int64 matrix with any strides, or a vector as its only row.
MatrixView<std::int64_t> integers_view(const char* what, const Output& array);

/// Dense arrays that the package has made for `queries` rows of `k` results.
Results results_view(const Output& distances, const Output& ids, std::int64_t queries, std::int64_t k);

}  // namespace nearcode::python
