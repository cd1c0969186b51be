// The last resort: the float64 key of every pair, in the order of kernels/distance.hpp.
//
// Tile: a block takes 32 queries and 32 rows, and brings 64 dimensions of them into shared memory at a time.
// Each team sums 4 queries against 8 rows, one partial sum to a lane, and then folds the sums so that each
// lane ends with one row's.
//
// Roles and barriers: every thread both loads and sums, with a __syncthreads between the two.
#include "kernels/cuda/stage.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int block_vectors = 32;
constexpr int team_queries = 4;
constexpr int team_rows = team_size;
constexpr int threads = block_vectors / team_queries * (block_vectors / team_rows) * team_size;
constexpr int width_bits = 6;
constexpr int width = 1 << width_bits;

struct Side {
  /// Two spare columns put the queries of neighbouring teams in different banks.
  double values[block_vectors][width + 2];
  std::int64_t offsets[block_vectors];

  __device__ void load(const Vectors& vectors, int first_column) {
    stage_vectors<threads>(vectors, offsets, first_column, width_bits,
                           [&](int place, int column, double value) { values[place][column] = value; });
  }
};

template <class Add>
__global__ __launch_bounds__(threads, 2) void keys_kernel(Batch batch, Slots slots, StoredRows stored,
                                                          KeyMatrix matrix) {
  __shared__ Side queries;
  __shared__ Side rows;
  const auto thread = static_cast<int>(threadIdx.x);
  const unsigned query_blocks = divide_up(slots.count, block_vectors);
  const auto block_slot = static_cast<int>(blockIdx.x % query_blocks * block_vectors);
  const auto block_row = static_cast<int>(blockIdx.x / query_blocks * block_vectors);
  if (thread < block_vectors) {
    queries.offsets[thread] =
        query_in(batch, slots, min(block_slot + thread, slots.count - 1)) * batch.queries.row_stride;
    rows.offsets[thread] =
        (matrix.first_row + min(block_row + thread, matrix.row_count - 1)) * stored.vectors.row_stride;
  }
  const int first_query = thread / team_size % (block_vectors / team_queries) * team_queries;
  const int first_row = thread / team_size / (block_vectors / team_queries) * team_rows;

  double sums[team_queries][team_rows] = {};
  const auto dimension = static_cast<int>(stored.vectors.dimension);
  for (int first = 0; first < dimension; first += width) {
    __syncthreads();
    queries.load(batch.queries, first);
    rows.load(stored.vectors, first);
    __syncthreads();
    const int columns = min(width, round_up(dimension - first, team_size));
#pragma unroll 2
    for (int column = team_lane(); column < columns; column += team_size) {
#pragma unroll
      for (int row = 0; row < team_rows; ++row) {
#pragma unroll
        for (int query = 0; query < team_queries; ++query) {
          sums[query][row] = Add()(sums[query][row], queries.values[first_query + query][column],
                                   rows.values[first_row + row][column]);
        }
      }
    }
  }

  const int row = block_row + first_row + team_lane();
  const bool is_cosine = stored.metric == Metric::cosine;
#pragma unroll
  for (int query = 0; query < team_queries; ++query) {
    const double sum = total_across<team_size>(sums[query]);
    const int slot = block_slot + first_query + query;
    if (slot >= slots.count || row >= matrix.row_count) continue;
    const double key = key_of(stored.metric, sum, is_cosine ? slots.squares[slot] : 0,
                              is_cosine ? stored.squares[matrix.first_row + row] : 0);
    // A bad query is reported later; until then its keys must not upset a sort.
    matrix.keys[std::int64_t{slot} * matrix.row_count + row] = isfinite(key) ? key : HUGE_VAL;
  }
}

}  // namespace

void compute_keys(Queue queue, const Batch& batch, const Slots& slots, const StoredRows& rows,
                  const KeyMatrix& matrix) {
  launch(is_euclidean(rows.metric) ? keys_kernel<AddSquaredDifference> : keys_kernel<AddProduct>, queue,
         blocks_for(slots.count, block_vectors) * blocks_for(matrix.row_count, block_vectors), threads, 0,
         batch, slots, rows, matrix);
}

}  // namespace nearcode::kernels::cuda
