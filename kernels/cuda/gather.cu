// Makes strided vectors dense.
#include <algorithm>
#include <type_traits>

#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = 256;

template <class From, class To>
__global__ void gather_kernel(Vectors from, To* to) {
  const auto* values = static_cast<const From*>(from.data);
  for (std::int64_t i = grid_thread(); i < from.rows * from.dimension;
       i += std::int64_t{gridDim.x} * threads) {
    const From value = values[i / from.dimension * from.row_stride + i % from.dimension * from.column_stride];
    if constexpr (std::is_same_v<From, To>) {
      to[i] = value;
    } else {
      to[i] = static_cast<To>(widen(value));
    }
  }
}

}  // namespace

void gather(Queue queue, const Vectors& from, void* to, ElementType type) {
  const auto blocks = static_cast<unsigned>(std::min<std::int64_t>(
      divide_up<std::int64_t>(from.rows * from.dimension, threads), 64 * queue.processors));
  with_elements(from.data, from.type, [&]<class T>(const T*) {
    if (type == from.type) {
      launch(gather_kernel<T, T>, queue, blocks, threads, 0, from, static_cast<T*>(to));
    } else {
      launch(gather_kernel<T, float>, queue, blocks, threads, 0, from, static_cast<float*>(to));
    }
  });
}

}  // namespace nearcode::kernels::cuda
