// Builds the screen's copy of rows of packed bits: the bytes as they are, in tiles of nearly equal counts.
#include "kernels/cuda/bits.cuh"
#include "kernels/cuda/keys.cuh"
#include "kernels/cuda/selection.hpp"
#include "kernels/cuda/tile_terms.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = 256;
constexpr int teams = threads / team_size;

__global__ __launch_bounds__(threads) void key_kernel(Vectors rows, RowRanking ranking) {
  const std::int64_t row = min(grid_thread() / team_size, rows.rows - 1);
  const auto dimension = static_cast<int>(rows.dimension);
  int count = 0;
  for (int word = team_lane(); 4 * word < dimension; word += team_size)
    count += __popc(word_of_bits(vector_in<std::uint8_t>(rows, row), word, dimension));
  count = fold<team_size>(count, Sum());
  if (team_lane() != 0) return;
  ranking.keys[row] = count;
  ranking.rows[row] = static_cast<std::int32_t>(row);
}

/// A block to a tile.
__global__ __launch_bounds__(threads) void pack_kernel(Vectors rows, PackedRows packed) {
  __shared__ int fewest;
  __shared__ int most;
  if (threadIdx.x == 0) fewest = INT32_MAX, most = 0;
  __syncthreads();
  for (auto place = static_cast<int>(threadIdx.x / team_size); place < tile_rows; place += teams) {
    const int position = static_cast<int>(blockIdx.x) * tile_rows + place;
    const int row = packed.order[position];
    const int count = encode_bits<team_size>(vector_in<std::uint8_t>(rows, max(row, 0)),
                                             row < 0 ? 0 : packed.codes.dimension, packed.codes, position);
    if (row < 0 || team_lane() != 0) continue;
    atomicMin(&fewest, count);
    atomicMax(&most, count);
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  write_terms(static_cast<TileHeader<int>*>(packed.headers)[blockIdx.x].terms,
              {0, 0, -0.5F * static_cast<float>(most), -0.5F * static_cast<float>(fewest)}, 1);
}

}  // namespace

void key_bit_rows(Queue queue, const Vectors& rows, const RowRanking& ranking) {
  launch(key_kernel, queue, blocks_for(rows.rows, teams), threads, 0, rows, ranking);
}

void pack_bit_rows(Queue queue, const Vectors& rows, const PackedRows& packed) {
  launch(pack_kernel, queue, packed.tiles, threads, 0, rows, packed);
}

}  // namespace nearcode::kernels::cuda
