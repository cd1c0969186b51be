// A *team* is eight neighbouring lanes that work on one vector, each on one of the partial sums of
// kernels/distance.hpp. Teams of one warp may diverge from each other.
#pragma once

#include "kernels/cuda/check.hpp"
#include "kernels/cuda/launch.hpp"

namespace nearcode::kernels::cuda {

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = 0xffffffffU;
inline constexpr int team_size = partial_sums;

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Queue queue, dim3 blocks, int threads, int shared_bytes,
            const Arguments&... arguments) {
  if (shared_bytes > 0) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
          "to reserve shared memory");
  }
  const cudaLaunchConfig_t configuration{.gridDim = blocks,
                                         .blockDim = threads,
                                         .dynamicSmemBytes = static_cast<std::size_t>(shared_bytes),
                                         .stream = queue.stream};
  check(cudaLaunchKernelEx(&configuration, kernel, arguments...), "to launch a kernel");
}

inline unsigned blocks_for(std::int64_t items, std::int64_t items_per_block) {
  return static_cast<unsigned>(divide_up(items, items_per_block));
}

__device__ inline int warp_lane() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ inline int team_lane() { return static_cast<int>(threadIdx.x % team_size); }
__device__ inline unsigned team_mask() { return 0xffU << (threadIdx.x & 24U); }
__device__ inline std::int64_t grid_thread() { return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

/// Combines `Width` neighbouring lanes by folding in halves, and gives every one of them the result.
template <int Width, class T, class Combine>
__device__ T fold(unsigned mask, T value, Combine combine) {
#pragma unroll
  for (int distance = Width / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(mask, value, distance));
  }
  return value;
}

struct Larger {
  template <class T>
  __device__ T operator()(T left, T right) const {
    return max(left, right);
  }
};

struct Smaller {
  template <class T>
  __device__ T operator()(T left, T right) const {
    return min(left, right);
  }
};

template <class T>
__device__ T team_total(T value) {
  return fold<team_size>(team_mask(), value, [](T left, T right) { return left + right; });
}

/// `ordered_sum`, by a team.
template <class Add, class Left, class Right>
__device__ double team_sum(Add add, const Left* __restrict__ left, const Right* __restrict__ right,
                           int dimension) {
  constexpr int in_flight = 8;
  double sum = 0;
  int first = 0;
  left += team_lane();
  right += team_lane();
#pragma unroll 1
  for (; first + in_flight * team_size <= dimension; first += in_flight * team_size) {
    Left lefts[in_flight];
    Right rights[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      lefts[i] = left[first + i * team_size];
      rights[i] = right[first + i * team_size];
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) sum = add(sum, widen(lefts[i]), widen(rights[i]));
  }
#pragma unroll 4
  for (; first + team_lane() < dimension; first += team_size)
    sum = add(sum, widen(left[first]), widen(right[first]));
  return team_total(sum);
}

/// Calls `function` with a pointer to one query of a batch.
template <class Function>
__device__ auto with_query(const Vectors& queries, int query, Function function) {
  const std::int64_t first = query * queries.row_stride;
  if (queries.type == ElementType::float64) return function(static_cast<const double*>(queries.data) + first);
  return function(static_cast<const float*>(queries.data) + first);
}

/// Maps floats to unsigned integers of the same order, and back.
__device__ inline unsigned to_ordered(float value) {
  const unsigned bits = __float_as_uint(value);
  return (bits & 0x80000000U) != 0 ? ~bits : bits | 0x80000000U;
}

__device__ inline float from_ordered(unsigned key) {
  return __uint_as_float((key & 0x80000000U) != 0 ? key & 0x7fffffffU : ~key);
}

}  // namespace nearcode::kernels::cuda
