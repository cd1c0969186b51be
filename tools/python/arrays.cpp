#include "tools/python/arrays.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <string>
#include <utility>

namespace nearcode::python {
namespace {

namespace nb = nanobind;
using Code = nb::dlpack::dtype_code;

constexpr nb::dlpack::dtype scalar(Code code, std::uint8_t bits) {
  return {static_cast<std::uint8_t>(code), bits, 1};
}

std::string name_of(nb::dlpack::dtype type) {
  switch (static_cast<Code>(type.code)) {
    case Code::Bool: return "bool";
    case Code::Int: return fmt::format("int{}", type.bits);
    case Code::UInt: return fmt::format("uint{}", type.bits);
    case Code::Complex: return fmt::format("complex{}", type.bits);
    default: return fmt::format("float{}", type.bits);
  }
}

ElementType element_type(const char* what, nb::dlpack::dtype type) {
  constexpr std::array types = {std::pair(scalar(Code::Float, 32), ElementType::float32),
                                std::pair(scalar(Code::Float, 64), ElementType::float64),
                                std::pair(scalar(Code::Float, 16), ElementType::float16),
                                std::pair(scalar(Code::Bfloat, 16), ElementType::bfloat16),
                                std::pair(scalar(Code::Int, 8), ElementType::int8),
                                std::pair(scalar(Code::UInt, 8), ElementType::uint8)};
  for (const auto& [theirs, ours] : types) {
    if (theirs == type) return ours;
  }
  throw nb::type_error(fmt::format("the element type of the {} is {}; expected float32, float64, float16, "
                                   "bfloat16, int8 or uint8",
                                   what, name_of(type))
                           .c_str());
}

/// CuPy divides byte strides as unsigned numbers, so a negative one is right only once multiplied back.
template <class Array>
std::int64_t stride_of(const Array& array, std::size_t axis) {
  const std::size_t size = array.itemsize();
  return static_cast<std::int64_t>(array.stride(axis) * size) / static_cast<std::int64_t>(size);
}

Vectors view(const char* what, const Input& array) {
  const std::size_t last = array.ndim() - 1;
  Vectors vectors(array.data(), element_type(what, array.dtype()),
                  last == 0 ? 1 : array.shape_ptr()[last - 1], array.shape_ptr()[last],
                  memory_of(what, array.device_type(), array.device_id()));
  // Frameworks put any number in the stride of an axis that has one element.
  if (vectors.rows > 1) vectors.row_stride = stride_of(array, last - 1);
  if (vectors.dimension > 1) vectors.column_stride = stride_of(array, last);
  return vectors;
}

template <class Array>
[[noreturn]] void refuse_shape(const char* what, const Array& array, const char* expected) {
  throw InvalidInput(fmt::format("the shape of the {} is ({}{}); expected {}", what,
                                 fmt::join(array.shape_ptr(), array.shape_ptr() + array.ndim(), ", "),
                                 array.ndim() == 1 ? "," : "", expected));
}

}  // namespace

Device memory_of(const char* what, int device_type, int ordinal) {
  switch (device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return Device::cpu();
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return Device::cuda(ordinal);
    default:
      throw InvalidInput(fmt::format("the memory of the {} is of DLPack device type {}; expected CPU or CUDA",
                                     what, device_type));
  }
}

Vectors base_view(const Input& rows) {
  if (rows.ndim() != 2) refuse_shape("base", rows, "(rows, dimension)");
  return view("base", rows);
}

Vectors queries_view(const Input& queries, std::int64_t dimension, const char* what) {
  if (queries.ndim() != 1 && queries.ndim() != 2) {
    refuse_shape(what, queries, fmt::format("({}, dimension) or (dimension,)", what).c_str());
  }
  Vectors vectors = view(what, queries);
  if (vectors.rows == 0 && vectors.dimension == 0) vectors.dimension = dimension;
  return vectors;
}

VectorSets sets_view(const char* what, const Input& array) {
  if (array.ndim() == 2) return view(what, array);
  if (array.ndim() != 3) refuse_shape(what, array, "(rows, dimension) or (sets, rows, dimension)");
  const std::int64_t count = array.shape_ptr()[0];
  return {view(what, array), count, count > 1 ? stride_of(array, 0) : 0};
}

MatrixView<std::int64_t> integers_view(const char* what, const Output& array) {
  if (array.dtype() != scalar(Code::Int, 64)) {
    throw nb::type_error(
        fmt::format("the element type of the {} is {}; expected int64", what, name_of(array.dtype()))
            .c_str());
  }
  if (array.ndim() != 1 && array.ndim() != 2) refuse_shape(what, array, "one axis or two");
  const std::size_t last = array.ndim() - 1;
  return {static_cast<std::int64_t*>(array.data()),
          last == 0 ? 1 : array.shape_ptr()[0],
          array.shape_ptr()[last],
          memory_of(what, array.device_type(), array.device_id()),
          stride_of(array, 0),
          stride_of(array, last)};
}

Results results_view(const Output& distances, const Output& ids, std::int64_t queries, std::int64_t k) {
  Results results;
  results.distances = distances.data();
  results.distance_type = element_type("distances", distances.dtype());
  results.ids = static_cast<std::int64_t*>(ids.data());
  results.queries = queries;
  results.k = k;
  results.device = memory_of("results", ids.device_type(), ids.device_id());
  return results;
}

}  // namespace nearcode::python
