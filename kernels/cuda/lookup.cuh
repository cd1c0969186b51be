// What the kernels of `assign` share: their arguments, and the reading of vectors of any type and strides.
#pragma once

#include "kernels/cuda/keys.cuh"
#include "kernels/cuda/lookup.hpp"

namespace nearcode::kernels::cuda {

/// Whether every head's vectors can be read four floats at a time.
inline bool are_plain(const VectorSets& sets) {
  return are_aligned_floats(sets.first) && sets.first.column_stride == 1 && sets.stride % 4 == 0;
}

/// One head's rows or codewords. Columns past the dimension read as zeros.
class Reader {
 public:
  __device__ Reader(const VectorSets& sets, unsigned head)
      : shape_(sets.first), offset_(head * sets.stride) {}

  __device__ std::int64_t count() const { return shape_.rows; }
  __device__ int dimension() const { return static_cast<int>(shape_.dimension); }
  __device__ ElementType type() const { return shape_.type; }

  /// Where a vector starts, in elements.
  __device__ std::int64_t start(std::int64_t number) const { return offset_ + number * shape_.row_stride; }

  /// For plain vectors.
  __device__ float4 four(std::int64_t start, int column, bool exists = true) const {
    const float* values = pinned(static_cast<const float*>(shape_.data) + start + column);
    return exists && column < dimension() ? __ldg(reinterpret_cast<const float4*>(values)) : float4{};
  }

  /// Reads columns `Step` apart, as a type of the elements' size.
  template <int Step = 1, class T, int Count>
  __device__ void read(std::int64_t start, int column, T (&values)[Count], bool exists = true) const {
    const T* from = static_cast<const T*>(shape_.data) + start + column * shape_.column_stride;
    const int left = exists ? dimension() - column : 0;
#pragma unroll
    for (int i = 0; i < Count; ++i, from += Step * shape_.column_stride) {
      from = pinned(from);
      values[i] = i * Step < left ? *from : T{};
    }
  }

  /// Calls `function` with a value of the elements' type.
  template <class Function>
  __device__ void with_type(Function function) const {
    with_elements(nullptr, shape_.type, [&]<class T>(const T*) { function(T{}); });
  }

  /// Four columns less the centre's, with one rounding.
  template <class T>
  __device__ float4 centred_four(std::int64_t start, int column, float4 centre, bool exists = true) const {
    T values[4];
    read(start, column, values, exists);
    return {static_cast<float>(widen(values[0]) - centre.x), static_cast<float>(widen(values[1]) - centre.y),
            static_cast<float>(widen(values[2]) - centre.z), static_cast<float>(widen(values[3]) - centre.w)};
  }

 private:
  /// Keeps the compiler from working an address out anew, with 64-bit products, under each load's condition.
  template <class T>
  __device__ static const T* pinned(const T* address) {
    asm volatile("" : "+l"(address));
    __builtin_assume(__isGlobal(address));
    return address;
  }

  const Vectors& shape_;
  std::int64_t offset_;
};

__device__ inline float4 subtract(float4 left, float4 right) {
  return {left.x - right.x, left.y - right.y, left.z - right.z, left.w - right.w};
}

__device__ inline float add_products(float sum, float4 left, float4 right) {
  return fmaf(left.w, right.w, fmaf(left.z, right.z, fmaf(left.y, right.y, fmaf(left.x, right.x, sum))));
}

/// The largest in the warp of values that are not negative.
__device__ inline float largest_in_warp(float value) {
#if __CUDA_ARCH__ >= 800
  return __uint_as_float(__reduce_max_sync(whole_warp, __float_as_uint(value)));
#else
  return fold<warp_size>(value, Larger());
#endif
}

struct LookupArguments {
  LookupArguments(const Lookup& lookup, bool is_tf32)
      : lookup(lookup),
        bound(lookup.metric, lookup.rows.first.dimension, is_tf32),
        has_plain_codebooks(are_plain(lookup.codebooks)),
        has_plain_rows(are_plain(lookup.rows)) {}

  /// Blocks that run together take the same rows of different heads, which often share cache lines.
  [[nodiscard]] unsigned blocks(int block_rows) const {
    const std::int64_t count =
        divide_up<std::int64_t>(lookup.rows.first.rows, block_rows) * lookup.rows.count;
    if (count > INT32_MAX) throw InvalidInput("the heads and rows are too many for one call of assign");
    return static_cast<unsigned>(count);
  }

  __device__ unsigned head() const { return blockIdx.x % static_cast<unsigned>(lookup.rows.count); }
  __device__ std::int64_t row_block() const { return blockIdx.x / static_cast<unsigned>(lookup.rows.count); }

  __device__ float centre(unsigned head, int column) const {
    const Vectors codebook = head_of(lookup.codebooks, head);
    return column < codebook.dimension ? assign_centre(lookup.metric, codebook, column) : 0;
  }

  Lookup lookup;
  AssignBound bound;
  bool has_plain_codebooks;
  bool has_plain_rows;
};

/// No sum with a value that is not acceptable is finite.
template <class T>
__device__ double checked(T value) {
  return !std::is_same_v<T, double> || is_acceptable(widen(value)) ? widen(value) : nan("");
}

/// A codeword with its key, or `no_neighbor` if a sum is not finite. `sum(add, left is the row, right is the
/// row)` gives an ordered sum of the row and the codeword, or of either with itself.
template <class OrderedSum>
__device__ Neighbor verified(Metric metric, int code, OrderedSum sum) {
  double sums[3] = {};
#pragma unroll 1
  for (int turn = metric == Metric::cosine ? 2 : 0; turn >= 0; --turn) {
    sums[2] = sums[1];
    sums[1] = sums[0];
    sums[0] = sum(AddForMetric{is_euclidean(metric)}, turn != 2, turn == 1);
  }
  return isfinite(sums[0]) ? Neighbor{key_of(metric, sums[0], sums[1], sums[2]), code} : no_neighbor();
}

__device__ inline Neighbor nearer(Neighbor left, Neighbor right) { return right < left ? right : left; }

/// The nearest that `Width` neighbouring lanes hold.
template <int Width>
__device__ Neighbor nearest_across(Neighbor own) {
#pragma unroll
  for (int distance = Width / 2; distance > 0; distance /= 2)
    own = nearer(own, {__shfl_xor_sync(whole_warp, own.key, distance),
                       __shfl_xor_sync(whole_warp, own.row, distance)});
  return own;
}

}  // namespace nearcode::kernels::cuda
