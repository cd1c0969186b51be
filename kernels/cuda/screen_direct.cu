// The screen of float32 differences, for any GPU. It separates what products of codes cannot, and serves
// the metrics that are no product. Under hamming a column is a word of 32 bits.
//
// Tile: a block takes 128 queries and one split of the sweep, and brings 32 dimensions of them and of 128
// rows into shared memory at a time. Each lane sums its two queries against its 32 rows, as the epilogues
// want.
//
// Roles and barriers: every thread both loads and sums, with a __syncthreads between the two.
#include "kernels/cuda/bits.cuh"
#include "kernels/cuda/epilogues.cuh"
#include "kernels/cuda/stage.cuh"
#include "kernels/difference_bound.hpp"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = direct_block_queries / warp_queries * warp_size;
constexpr int most_width_bits = 5;
constexpr int most_width = 1 << most_width_bits;

struct Side {
  /// Four spare columns put the vectors that a warp reads together in different banks.
  alignas(16) float values[tile_rows][most_width + 4];
  double gains[tile_rows];
  std::int64_t offsets[tile_rows];

  __device__ void load(const Vectors& vectors, bool is_cosine, int first_column, int width_bits) {
    stage_vectors<threads>(
        vectors, offsets, first_column, width_bits, [&](int place, int column, auto value) {
          values[place][column] =
              is_cosine ? static_cast<float>(value * gains[place]) : static_cast<float>(value);
        });
  }

  /// Rows of bits are uint8, and queries have been widened to float32.
  template <class T>
  __device__ void load_bits(const Vectors& vectors, int first_column, int width_bits) {
    const int column = static_cast<int>(threadIdx.x) & ((1 << width_bits) - 1);
#pragma unroll 2
    for (int place = static_cast<int>(threadIdx.x) >> width_bits; place < tile_rows;
         place += threads >> width_bits) {
      values[place][column] =
          __uint_as_float(word_of_bits(static_cast<const T*>(vectors.data) + offsets[place],
                                       first_column + column, static_cast<int>(vectors.dimension)));
    }
  }

  __device__ float4 four(int place, int column) const {
    return *reinterpret_cast<const float4*>(&values[place][column]);
  }
};
static_assert(direct_block_queries == tile_rows);

struct SubtractSquare {
  __device__ float operator()(float score, float query, float row) const {
    const float difference = query - row;
    return fmaf(-difference, difference, score);
  }
};

struct SubtractMagnitude {
  __device__ float operator()(float score, float query, float row) const {
    return score - fabsf(query - row);
  }
};

/// All three are integers in the bits of floats.
struct SubtractBits {
  __device__ float operator()(float score, float query, float row) const {
    return __int_as_float(__float_as_int(score) - __popc(__float_as_uint(query) ^ __float_as_uint(row)));
  }
};

template <class Subtract>
__device__ void subtract_columns(Scores<float>& scores, const Side& queries, const Side& rows, int columns) {
  const Subtract subtract;
  const int first_query = static_cast<int>(threadIdx.x / warp_size) * warp_queries;
#pragma unroll 1
  for (int column = 0; column < columns; column += 4) {
    const float4 sides[2] = {queries.four(slot_of_side(first_query, 0), column),
                             queries.four(slot_of_side(first_query, 1), column)};
#pragma unroll
    for (int member = 0; member < group_rows; ++member) {
      const float4 row = rows.four(row_in_tile(member), column);
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const float4 query = sides[side];
        float& score = scores.at(side, member);
        score = subtract(subtract(score, query.x, row.x), query.y, row.y);
        score = subtract(subtract(score, query.z, row.z), query.w, row.w);
      }
    }
  }
}

NEARCODE_SHARED int columns_of(const StoredRows& rows) {
  const auto dimension = static_cast<int>(rows.vectors.dimension);
  return rows.metric == Metric::hamming ? divide_up(dimension, 4) : dimension;
}

template <class Epilogue>
__global__ __launch_bounds__(threads, 2) void direct_kernel(Batch batch, const __grid_constant__ Slots slots,
                                                            StoredRows stored,
                                                            const __grid_constant__ Sweep sweep,
                                                            int width_bits) {
  __shared__ Side queries;
  __shared__ Side rows;
  __shared__ unsigned present[tile_rows / warp_size];  // a bit for each row that is there and passes
  const auto dimension = static_cast<int>(stored.vectors.dimension);
  const int columns = columns_of(stored);
  const bool are_bits = stored.metric == Metric::hamming;
  const auto thread = static_cast<int>(threadIdx.x);
  const bool is_cosine = stored.metric == Metric::cosine;
  const auto row_count = static_cast<int>(divide_up<std::int64_t>(stored.vectors.rows, sweep.stride));
  if (thread < direct_block_queries) {
    const int slot = min(static_cast<int>(blockIdx.x) * direct_block_queries + thread, slots.count - 1);
    queries.offsets[thread] = query_in(batch, slots, slot) * batch.queries.row_stride;
    queries.gains[thread] = place_row(stored.metric, slots.squares[slot]).gain;
  }

  const auto warp_slot = static_cast<int>(grid_thread() / warp_size * warp_queries);
  const bool has_queries = warp_slot < slots.count;
  const bool rounded = differences_are_rounded(stored.metric, stored.vectors.type, batch.queries.type);
  Interval intervals[2];
  for (int side = 0; side < 2; ++side) {
    const DifferenceTerms terms =
        difference_terms(stored.metric, dimension, rounded, slots.squares[slot_of_side(warp_slot, side)]);
    intervals[side] = {terms.shrink, terms.slack, 1 / terms.shrink, terms.grow, -terms.slack, 0};
  }
  Epilogue epilogue(slots, sweep, warp_slot);

  const int begin = sweep.split_begin(static_cast<int>(blockIdx.y));
  const int end = sweep.split_begin(static_cast<int>(blockIdx.y) + 1);
  for (int step = begin; step < end; ++step) {
    if (__syncthreads_and(epilogue.is_over()) != 0) break;  // every list has overflowed
    if (thread < tile_rows) {
      const int row = min(step * tile_rows + thread, row_count - 1) * sweep.stride;
      rows.offsets[thread] = row * stored.vectors.row_stride;
      if (is_cosine) rows.gains[thread] = place_row(stored.metric, stored.squares[row]).gain;
      const unsigned bits = __ballot_sync(
          whole_warp, step * tile_rows + thread < row_count && passes(batch.selection.mask, row));
      if (warp_lane() == 0) present[thread / warp_size] = bits;
    }
    Scores<float> scores = {};
    for (int first = 0; first < columns; first += most_width) {
      __syncthreads();
      const bool loads_queries = step == begin || columns > most_width;
      if (are_bits) {
        if (loads_queries) queries.load_bits<float>(batch.queries, first, width_bits);
        rows.load_bits<std::uint8_t>(stored.vectors, first, width_bits);
      } else {
        if (loads_queries) queries.load(batch.queries, is_cosine, first, width_bits);
        rows.load(stored.vectors, is_cosine, first, width_bits);
      }
      __syncthreads();
      if (!has_queries) continue;
      const int count = min(most_width, columns - first);
      if (are_bits) {
        subtract_columns<SubtractBits>(scores, queries, rows, count);
      } else if (stored.metric == Metric::manhattan) {
        subtract_columns<SubtractMagnitude>(scores, queries, rows, count);
      } else {
        subtract_columns<SubtractSquare>(scores, queries, rows, count);
      }
    }
    if (!has_queries) continue;
    if (are_bits) {
#pragma unroll
      for (float& score : scores.values) score = static_cast<float>(__float_as_int(score));
    }
#pragma unroll
    for (int i = 0; i < 2 * group_rows; ++i) {
      float& score = scores.at(i % 2, i / 2);
      // Of a lane's members, each eight are in one word.
      const unsigned own = present[i / 16] >> row_in_tile(0);
      score = (own & 1U << (i / 4 % 4 * 8 + i / 2 % 2)) != 0 ? fmaxf(score, -FLT_MAX) : nanf("");
    }
    epilogue.add(scores, intervals, step);
  }
  epilogue.finish();
}

}  // namespace

void screen_direct(Queue queue, const Batch& batch, const Slots& slots, const StoredRows& rows, Sweep sweep) {
  const int query_blocks = slots.padded / direct_block_queries;
  sweep.split_into(choose_splits(sweep, query_blocks, 2 * queue.processors));
  const auto columns = static_cast<unsigned>(columns_of(rows));
  const int width_bits = std::clamp(static_cast<int>(std::bit_width(columns - 1)), 2, most_width_bits);
  with_epilogue(sweep.epilogue, [&]<class Epilogue>(Epilogue*) {
    launch(direct_kernel<Epilogue>, queue, dim3(query_blocks, sweep.splits), threads, 0, batch, slots, rows,
           sweep, width_bits);
  });
}

}  // namespace nearcode::kernels::cuda
