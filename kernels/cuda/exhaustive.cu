// The last resort: the float64 key of every pair, in the order of kernels/distance.hpp.
//
// Tile: a block takes 32 queries and 32 rows, and brings 64 dimensions of them into shared memory at a time.
// Each team sums 4 queries against 8 rows, one partial sum to a lane, and then folds the sums so that each
// lane ends with one row's. Where the block's queries have different lists of rows, it does that for each
// run of them that share one.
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

/// The sums of a team's queries and rows, whose offsets are in place or will be after a barrier.
template <class Add>
__device__ void sum_tile(const Batch& batch, const StoredRows& stored, Side& queries, Side& rows,
                         int first_query, int first_row, double (&sums)[team_queries][team_rows]) {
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
}

template <class Add>
__global__ __launch_bounds__(threads, 2) void keys_kernel(Batch batch, Slots slots, StoredRows stored,
                                                          KeyMatrix matrix) {
  __shared__ Side queries;
  __shared__ Side rows;
  __shared__ RowList lists[block_vectors];
  const auto thread = static_cast<int>(threadIdx.x);
  const unsigned query_blocks = divide_up(slots.count, block_vectors);
  const auto block_slot = static_cast<int>(blockIdx.x % query_blocks * block_vectors);
  const auto block_column = static_cast<int>(blockIdx.x / query_blocks * block_vectors);
  const int block_queries = min(block_vectors, slots.count - block_slot);
  const Selection& selection = batch.selection;
  if (thread < block_vectors) {
    const int query = query_in(batch, slots, block_slot + min(thread, block_queries - 1));
    queries.offsets[thread] = query * batch.queries.row_stride;
    lists[thread] = selection.list_of(query, max_rows);
  }
  __syncthreads();
  const int first_query = thread / team_size % (block_vectors / team_queries) * team_queries;
  const int first_row = thread / team_size / (block_vectors / team_queries) * team_rows;
  const bool is_cosine = stored.metric == Metric::cosine;

#pragma unroll 1
  for (int begin = 0, end = selection.starts == nullptr ? block_queries : 0; begin < block_queries;
       begin = end) {
    while (end < block_queries && lists[end] == lists[begin]) ++end;
    const int columns = min(matrix.row_count, lists[begin].count - matrix.first_row);
    if (block_column >= columns) continue;
    if (thread < block_vectors) {
      rows.offsets[thread] = lists[begin][matrix.first_row + min(block_column + thread, columns - 1)] *
                             stored.vectors.row_stride;
    }
    double sums[team_queries][team_rows] = {};
    sum_tile<Add>(batch, stored, queries, rows, first_query, first_row, sums);

    const int column = block_column + first_row + team_lane();
#pragma unroll
    for (int query = 0; query < team_queries; ++query) {
      const double sum = total_across<team_size>(sums[query]);
      if (first_query + query < begin || first_query + query >= end || column >= columns) continue;
      const int slot = block_slot + first_query + query;
      const std::int32_t row = lists[begin][matrix.first_row + column];
      const double key = key_of(stored.metric, sum, is_cosine ? slots.squares[slot] : 0,
                                is_cosine ? stored.squares[row] : 0);
      // A bad query is reported later; until then its keys must not upset a sort.
      const bool counts = isfinite(key) && selection.admits(query_in(batch, slots, slot), row);
      matrix.keys[std::int64_t{slot} * matrix.row_count + column] = counts ? key : HUGE_VAL;
    }
  }
}

}  // namespace

void compute_keys(Queue queue, const Batch& batch, const Slots& slots, const StoredRows& rows,
                  const KeyMatrix& matrix) {
  with_sum_of(rows.metric, [&]<class Add>(Add) {
    launch(keys_kernel<Add>, queue,
           blocks_for(slots.count, block_vectors) * blocks_for(matrix.row_count, block_vectors), threads, 0,
           batch, slots, rows, matrix);
  });
}

}  // namespace nearcode::kernels::cuda
