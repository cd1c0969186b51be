// What the kernels of `assign` share: reading vectors of any type and strides, and float64 keys by single
// lanes.
#pragma once

#include "kernels/cuda/keys.cuh"
#include "kernels/cuda/lookup.hpp"

namespace nearcode::kernels::cuda {

/// Whether every head's vectors can be read four floats at a time.
inline bool are_plain(const VectorSets& sets) {
  return are_aligned_floats(sets.first) && sets.first.column_stride == 1 && sets.stride % 4 == 0;
}

/// One head's rows or codewords. Columns past the dimension read as zeros.
struct Reader {
  Vectors vectors;
  bool is_plain;

  __device__ float4 plain_four(std::int64_t row, int column) const {
    return column < vectors.dimension
               ? __ldg(reinterpret_cast<const float4*>(vector_in<float>(vectors, row) + column))
               : float4{};
  }

  /// Calls `take(i, value)` for `Count` columns from `column`.
  template <int Count, class Take>
  __device__ void read(std::int64_t row, int column, Take take) const {
    with_elements(vectors.data, vectors.type, [&](const auto* values) {
      values += row * vectors.row_stride + column * vectors.column_stride;
#pragma unroll
      for (int i = 0; i < Count; ++i)
        take(i, column + i < vectors.dimension ? widen(values[i * vectors.column_stride]) : 0);
    });
  }

  /// Four columns less the centre's, with one rounding.
  __device__ float4 centred_four(std::int64_t row, int column, float4 centre) const {
    if (is_plain) return less(plain_four(row, column), centre);
    float four[4] = {centre.x, centre.y, centre.z, centre.w};
    read<4>(row, column, [&](int i, auto value) { four[i] = static_cast<float>(value - four[i]); });
    return {four[0], four[1], four[2], four[3]};
  }

  __device__ static float4 less(float4 left, float4 right) {
    return {left.x - right.x, left.y - right.y, left.z - right.z, left.w - right.w};
  }
};

__device__ inline float add_products(float sum, float4 left, float4 right) {
  return fmaf(left.w, right.w, fmaf(left.z, right.z, fmaf(left.y, right.y, fmaf(left.x, right.x, sum))));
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
  __device__ Reader codebook() const { return {head_of(lookup.codebooks, head()), has_plain_codebooks}; }
  __device__ Reader rows() const { return {head_of(lookup.rows, head()), has_plain_rows}; }

  Lookup lookup;
  AssignBound bound;
  bool has_plain_codebooks;
  bool has_plain_rows;
};

/// A codeword with its key, in the order of `ordered_sum`; `no_neighbor` if either vector is not acceptable.
/// Plain vectors have `Runs` runs of eight values in flight.
template <int Runs>
__device__ Neighbor verify_codeword(const LookupArguments& arguments, std::int64_t row, int code) {
  const Metric metric = arguments.lookup.metric;
  const Reader rows = arguments.rows();
  const Reader codebook = arguments.codebook();
  const auto dimension = static_cast<int>(rows.vectors.dimension);
  const bool are_both_plain = rows.is_plain && codebook.is_plain;
  bool acceptable = true;
  double totals[3] = {};  // with each other; under cosine, then each with itself
#pragma unroll 1
  for (int turn = 0; turn < (metric == Metric::cosine ? 3 : 1); ++turn) {
    double sums[partial_sums] = {};
    const auto add = [&](int i, double left, double right) {
      sums[i] = is_euclidean(metric)
                    ? AddSquaredDifference()(sums[i], left, right)
                    : AddProduct()(sums[i], turn == 2 ? right : left, turn == 1 ? left : right);
    };
#pragma unroll 1
    for (int first = 0; are_both_plain && first < dimension; first += Runs * partial_sums) {
      float4 lefts[2 * Runs];
      float4 rights[2 * Runs];
#pragma unroll
      for (int i = 0; i < 2 * Runs; ++i) {
        lefts[i] = rows.plain_four(row, first + 4 * i);
        rights[i] = codebook.plain_four(code, first + 4 * i);
      }
#pragma unroll
      for (int i = 0; i < 2 * Runs; ++i) {
        if (first + 4 * i >= dimension) break;
        add(i % 2 * 4, lefts[i].x, rights[i].x);
        add(i % 2 * 4 + 1, lefts[i].y, rights[i].y);
        add(i % 2 * 4 + 2, lefts[i].z, rights[i].z);
        add(i % 2 * 4 + 3, lefts[i].w, rights[i].w);
      }
    }
#pragma unroll 1
    for (int first = 0; !are_both_plain && first < dimension; first += partial_sums) {
      double lefts[partial_sums];
      double rights[partial_sums];
      rows.read<partial_sums>(row, first, [&](int i, double value) { lefts[i] = value; });
      codebook.read<partial_sums>(code, first, [&](int i, double value) { rights[i] = value; });
#pragma unroll
      for (int i = 0; i < partial_sums; ++i) {
        acceptable &= is_acceptable(lefts[i]) && is_acceptable(rights[i]);
        add(i, lefts[i], rights[i]);
      }
    }
    const double total =
        ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
    acceptable &= isfinite(total);  // which it is for finite floats, and only for those
    (turn == 0 ? totals[0] : (turn == 1 ? totals[1] : totals[2])) = total;
  }
  return acceptable ? Neighbor{key_of(metric, totals[0], totals[1], totals[2]), code} : no_neighbor();
}

/// The nearest that `Width` neighbouring lanes hold.
template <int Width>
__device__ Neighbor nearest_across(Neighbor own) {
#pragma unroll
  for (int distance = Width / 2; distance > 0; distance /= 2) {
    const Neighbor other = {__shfl_xor_sync(whole_warp, own.key, distance),
                            __shfl_xor_sync(whole_warp, own.row, distance)};
    if (other < own) own = other;
  }
  return own;
}

/// The warp compares a row with every codeword, and writes its code.
template <int Runs>
__device__ void settle_exhaustively(const LookupArguments& arguments, std::int64_t row) {
  Neighbor best = no_neighbor();
#pragma unroll 1
  for (int code = warp_lane(); code < arguments.lookup.codebooks.first.rows; code += warp_size) {
    const Neighbor found = verify_codeword<Runs>(arguments, row, code);
    if (found < best) best = found;
  }
  __syncwarp();
  best = nearest_across<warp_size>(best);
  if (warp_lane() == 0) arguments.lookup.write(arguments.head(), row, best.row);
}

}  // namespace nearcode::kernels::cuda
