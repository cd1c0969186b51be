// The six element types: their exact values, and the one switch from a run-time type to a static one.
#pragma once

#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>

#include "kernels/portable.hpp"
#include "nearcode/types.hpp"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace nearcode::kernels {

NEARCODE_SHARED double widen(double value) { return value; }
NEARCODE_SHARED float widen(float value) { return value; }
NEARCODE_SHARED float widen(std::int8_t value) { return value; }
NEARCODE_SHARED float widen(std::uint8_t value) { return value; }

NEARCODE_SHARED float widen(BFloat16 value) { return std::bit_cast<float>(std::uint32_t{value.bits} << 16U); }

NEARCODE_SHARED float widen(Float16 value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(value.bits));
#else
  // Moving the fields into float32's places leaves the exponent 112 too low, for subnormal values too.
  const std::uint32_t magnitude = value.bits & 0x7fffU;
  const std::uint32_t sign = (value.bits & 0x8000U) << 16U;
  const std::uint32_t not_finite = magnitude >= 0x7c00U ? 0x7f800000U : 0U;
  return std::bit_cast<float>(sign | not_finite | magnitude << 13U) * 0x1p112F;
#endif
}

/// Whether a value may be stored or searched for: finite, and within float32's range.
NEARCODE_SHARED bool is_acceptable(double value) { return std::fabs(value) <= FLT_MAX; }
NEARCODE_SHARED bool is_acceptable(float value) { return std::fabs(value) <= FLT_MAX; }

/// Calls `function` with `data` as a pointer to its element type.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Function>
NEARCODE_SHARED auto with_elements(const void* data, ElementType type, Function&& function) {
  switch (type) {
    case ElementType::float32: return function(static_cast<const float*>(data));
    case ElementType::float64: return function(static_cast<const double*>(data));
    case ElementType::float16: return function(static_cast<const Float16*>(data));
    case ElementType::bfloat16: return function(static_cast<const BFloat16*>(data));
    case ElementType::int8: return function(static_cast<const std::int8_t*>(data));
    default: return function(static_cast<const std::uint8_t*>(data));
  }
}

}  // namespace nearcode::kernels
