// What lets one header serve both the host compiler and nvcc.
#pragma once

#ifdef __CUDACC__
#define NEARCODE_SHARED __host__ __device__ __forceinline__
#else
#define NEARCODE_SHARED inline __attribute__((always_inline))
#endif

namespace nearcode {

template <class Integer>
NEARCODE_SHARED constexpr Integer divide_up(Integer value, Integer step) {
  return (value + step - 1) / step;
}

template <class Integer>
NEARCODE_SHARED constexpr Integer round_up(Integer value, Integer step) {
  return divide_up(value, step) * step;
}

}  // namespace nearcode
