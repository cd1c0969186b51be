// The float64 sums and keys of kernels/distance.hpp, by a team: each lane has one of the partial sums.
#pragma once

#include <type_traits>

#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {

/// Of every 32 elements, a lane needs four that lie eight apart. Readers give zeros past the dimension.
inline constexpr int team_run = 4 * team_size;

/// Reads each element by itself. That asks for 32 bytes a team, which is cheap only from the L1 cache.
template <class T>
struct ByElements {
  struct Four {
    T values[4];
  };
  const T* values;

  __device__ Four load(int first, int dimension) const {
    Four four = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (first + i * team_size < dimension - team_lane())
        four.values[i] = (values + team_lane())[first + i * team_size];
    }
    return four;
  }
  __device__ static Four arrange(const Four& four) { return four; }
};

/// Reads whole cache lines of aligned floats, and then transposes them within each four lanes.
struct ByLines {
  using Four = ByElements<float>::Four;
  const float* values;

  __device__ Four load(int first, int dimension) const {
    const int own = team_lane() % 4 * 8 + team_lane() / 4 * 4;
    const float4 four =
        first < dimension - own ? __ldg(reinterpret_cast<const float4*>(values + own + first)) : float4{};
    return {{four.x, four.y, four.z, four.w}};
  }

  __device__ static Four arrange(Four four) {
    trade<2>(four.values[0], four.values[2]);
    trade<2>(four.values[1], four.values[3]);
    trade<1>(four.values[0], four.values[1]);
    trade<1>(four.values[2], four.values[3]);
    return four;
  }

  /// The lower lane's `high` changes places with the upper lane's `low`.
  template <int Distance>
  __device__ static void trade(float& low, float& high) {
    const bool is_upper = (threadIdx.x & Distance) != 0;
    const float received = __shfl_xor_sync(whole_warp, is_upper ? low : high, Distance);
    low = is_upper ? received : low;
    high = is_upper ? high : received;
  }
};

/// The step of a sum of squared differences or of products, for code that is not worth having twice.
struct AddForMetric {
  bool takes_differences;

  __device__ double operator()(double sum, double left, double right) const {
    return takes_differences ? AddSquaredDifference()(sum, left, right) : AddProduct()(sum, left, right);
  }
};

/// `ordered_sum` of what two readers read, with the loads of `Runs` runs in flight.
template <int Runs, class Add, class Left, class Right>
__device__ double sum_of_readers(Add add, Left left, Right right, int dimension) {
  double sum = 0;
#pragma unroll 1
  for (int first = 0; first < dimension; first += Runs * team_run) {
    typename Left::Four lefts[Runs];
    typename Right::Four rights[Runs];
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
      lefts[run] = left.load(first + run * team_run, dimension);
      rights[run] = right.load(first + run * team_run, dimension);
    }
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
      if (run > 0 && first + run * team_run >= dimension) break;
      const auto from_left = Left::arrange(lefts[run]);
      const auto from_right = Right::arrange(rights[run]);
#pragma unroll
      for (int i = 0; i < 4; ++i) sum = add(sum, widen(from_left.values[i]), widen(from_right.values[i]));
    }
  }
  return fold<team_size>(sum, Sum());
}

template <class Add, class Left, class Right>
__device__ double team_sum(Add add, const Left* left, const Right* right, int dimension) {
  return sum_of_readers<2>(add, ByElements<Left>{left}, ByElements<Right>{right}, dimension);
}

/// The key of a query and row `row`, as the two readers read them.
template <int Runs, class Query, class Row>
__device__ double team_key(const StoredRows& rows, int row, Query query, Row values, double query_squares) {
  const auto dimension = static_cast<int>(rows.vectors.dimension);
  if (is_euclidean(rows.metric))
    return sum_of_readers<Runs>(AddSquaredDifference(), query, values, dimension);
  if (rows.metric == Metric::manhattan)
    return sum_of_readers<1>(AddAbsoluteDifference(), query, values, dimension);
  if constexpr (std::is_same_v<Row, ByElements<std::uint8_t>>) {
    if (rows.metric == Metric::hamming)
      return sum_of_readers<1>(AddDifferingBits(), query, values, dimension);
  }
  const double row_squares = rows.metric == Metric::cosine ? rows.squares[row] : 0;
  return key_of(rows.metric, sum_of_readers<Runs>(AddProduct(), query, values, dimension), query_squares,
                row_squares);
}

/// Whether `ByLines` can read every one of the vectors.
inline bool are_aligned_floats(const Vectors& vectors) {
  return vectors.type == ElementType::float32 && vectors.dimension % 4 == 0 && vectors.row_stride % 4 == 0 &&
         reinterpret_cast<std::uintptr_t>(vectors.data) % sizeof(float4) == 0;
}

template <class T>
__device__ const T* vector_in(const Vectors& vectors, std::int64_t number) {
  return static_cast<const T*>(vectors.data) + number * vectors.row_stride;
}

}  // namespace nearcode::kernels::cuda
