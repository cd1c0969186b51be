// Builds the screen's copy of the rows: checks them, sorts them so that a tile's rows are alike, and rounds
// each tile to codes. A team works on each row.
#include <cub/block/block_reduce.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cuda/std/array>
#include <numbers>
#include <numeric>

#include "kernels/cuda/encode.cuh"
#include "kernels/cuda/selection.hpp"
#include "kernels/cuda/tile_terms.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = 256;
constexpr int teams = threads / team_size;
constexpr int key_bits = 32 + 5;  // a length class above a bias

__device__ Placement placement_of(const StoredRows& rows, std::int64_t row) {
  return place_row(rows.metric, rows.squares == nullptr ? 0 : rows.squares[row]);
}

/// In the frame's unit.
template <class T>
__device__ Extent measure_row(const StoredRows& rows, const DeviceFrame& frame, std::int64_t row) {
  const Extent extent = FramedVector(vector_in<T>(rows.vectors, row), frame).measure(placement_of(rows, row));
  const double per_unit = 1 / frame.frame.unit;
  return {extent.peak * per_unit, extent.squares * per_unit * per_unit, extent.along_centre * per_unit, true};
}

/// Class 0 reaches to three units; each further class is four times as long as the one before.
__device__ int length_class(double squares) {
  if (!is_screened(squares)) return length_classes - 1;
  return squares <= 9 ? 0 : 1 + ilogb(squares / 9) / 4;
}

template <class T>
__global__ __launch_bounds__(threads) void check_kernel(Vectors rows, double* squares, unsigned* first_bad) {
  const std::int64_t row = min(grid_thread() / team_size, rows.rows - 1);
  const T* values = vector_in<T>(rows, row);
  const auto dimension = static_cast<int>(rows.dimension);
  if (first_bad != nullptr && !team_accepts(values, dimension))
    atomicMin(first_bad, static_cast<unsigned>(row));
  if (squares == nullptr) return;
  const double sum = team_sum(AddProduct(), values, values, dimension);
  if (team_lane() == 0) squares[row] = sum;
}

template <class T>
__global__ __launch_bounds__(threads) void key_kernel(StoredRows rows, DeviceFrame frame,
                                                      RowRanking ranking) {
  const std::int64_t row = grid_thread() / team_size;
  const Extent extent = measure_row<T>(rows, frame, min(row, rows.vectors.rows - 1));
  if (row >= rows.vectors.rows || team_lane() != 0) return;
  const int group = length_class(extent.squares);
  if (group > 0) atomicAdd(ranking.class_counts + group, 1);
  const float bias = row_bias(frame.frame, extent.squares, extent.along_centre);
  ranking.keys[row] = static_cast<std::uint64_t>(group) << 32U | ~to_ordered(bias);
  ranking.rows[row] = static_cast<std::int32_t>(row);
}

/// A block to a tile, which takes tile `(tile * leap + tiles / 2) % tiles` of the sorted rows.
__global__ void order_kernel(RowRanking ranking, ::cuda::std::array<int, length_classes> counts,
                             std::int64_t leap, std::int32_t* order) {
  auto place = static_cast<int>((blockIdx.x * leap + gridDim.x / 2) % gridDim.x * tile_rows + threadIdx.x);
  int first_rank = 0;
  std::int32_t row = -1;
  for (const int count : counts) {
    if (place >= 0 && place < count) row = ranking.rows[first_rank + place];
    place -= round_up(count, tile_rows);
    first_rank += count;
  }
  order[grid_thread()] = row;
}

struct Worst {
  __device__ RowTerms operator()(const RowTerms& left, const RowTerms& right) const {
    return {fmaxf(left.length, right.length), fmaxf(left.lost, right.lost),
            fminf(left.bias_low, right.bias_low), fmaxf(left.bias_high, right.bias_high)};
  }
};

/// A block to a tile: one sweep finds the scale, and a second, from the cache, rounds the rows.
template <class T>
__global__ __launch_bounds__(threads) void pack_kernel(StoredRows rows, DeviceFrame frame,
                                                       PackedRows packed) {
  using Reduce = cub::BlockReduce<RowTerms, threads>;
  __shared__ typename Reduce::TempStorage reduce_space;
  __shared__ Extent extents[tile_rows];
  __shared__ unsigned peak_bits;
  const int first = static_cast<int>(blockIdx.x) * tile_rows;
  const auto team = static_cast<int>(threadIdx.x / team_size);
  const bool has_biases = packed.codes.precision == Precision::float16;
  if (threadIdx.x == 0) peak_bits = 0;
  __syncthreads();

  for (int place = team; place < tile_rows; place += teams) {
    const int row = packed.order[first + place];
    const Extent extent = measure_row<T>(rows, frame, max(row, 0));
    if (row < 0 || team_lane() != 0) continue;
    extents[place] = extent;
    if (is_screened(extent.squares)) atomicMax(&peak_bits, __float_as_uint(static_cast<float>(extent.peak)));
  }
  __syncthreads();

  const float scale = row_scale(frame.frame, packed.codes.precision, __uint_as_float(peak_bits));
  RowTerms worst = {0, 0, HUGE_VALF, -HUGE_VALF};
  for (int place = team; place < tile_rows; place += teams) {
    const int row = packed.order[first + place];
    const bool is_encoded = row >= 0 && is_screened(extents[place].squares);
    const float lost_squares =
        FramedVector(vector_in<T>(rows.vectors, max(row, 0)), frame)
            .encode(placement_of(rows, max(row, 0)), is_encoded ? 1 / (frame.frame.unit * scale) : 0,
                    packed.codes, first + place);
    float bias = nanf("");
    if (row >= 0) {
      const RowTerms terms =
          row_terms(frame.frame, extents[place].squares, extents[place].along_centre, scale, lost_squares);
      worst = Worst()(worst, terms);
      bias = terms.bias_high;
    }
    if (has_biases && team_lane() == 0) {
      static_cast<TileHeader<float>*>(packed.headers)[blockIdx.x].biases[bias_place(place)] = bias;
    }
  }
  worst = Reduce(reduce_space).Reduce(worst, Worst());
  if (threadIdx.x != 0) return;
  write_terms(has_biases ? static_cast<TileHeader<float>*>(packed.headers)[blockIdx.x].terms
                         : static_cast<TileHeader<int>*>(packed.headers)[blockIdx.x].terms,
              worst, scale);
}

cudaError_t sort_ranking(cudaStream_t stream, std::int64_t rows, RowRanking& ranking) {
  cub::DoubleBuffer<std::uint64_t> keys(ranking.keys, ranking.keys + rows);
  cub::DoubleBuffer<std::int32_t> numbers(ranking.rows, ranking.rows + rows);
  const cudaError_t status = cub::DeviceRadixSort::SortPairs(
      ranking.sort_space, ranking.sort_bytes, keys, numbers, static_cast<int>(rows), 0, key_bits, stream);
  ranking.keys = keys.Current();
  ranking.rows = numbers.Current();
  return status;
}

}  // namespace

void check_rows(Queue queue, const Vectors& rows, double* squares, unsigned* first_bad) {
  with_elements(rows.data, rows.type, [&]<class T>(const T*) {
    launch(check_kernel<T>, queue, blocks_for(rows.rows, teams), threads, 0, rows, squares, first_bad);
  });
}

std::size_t ranking_space_bytes(std::int64_t rows) {
  RowRanking ranking = {};
  check(sort_ranking(nullptr, rows, ranking), "to size a sort");
  return ranking.sort_bytes;
}

void rank_rows(Queue queue, const StoredRows& rows, const DeviceFrame& frame, RowRanking& ranking) {
  with_elements(rows.vectors.data, rows.vectors.type, [&]<class T>(const T*) {
    if (rows.metric == Metric::hamming) return key_bit_rows(queue, rows.vectors, ranking);
    launch(key_kernel<T>, queue, blocks_for(rows.vectors.rows, teams), threads, 0, rows, frame, ranking);
  });
  check(sort_ranking(queue.stream, rows.vectors.rows, ranking), "to sort the rows");
}

int order_rows(Queue queue, const RowRanking& ranking, const ClassCounts& counts, std::int32_t* order) {
  int tiles = 0;
  for (const int count : counts) tiles += divide_up(count, tile_rows);
  // Leaps of the golden section spread any run of tiles evenly over the sorted rows.
  std::int64_t leap = std::llround(tiles / std::numbers::phi);
  while (std::gcd(leap, tiles) != 1) ++leap;
  launch(order_kernel, queue, tiles, tile_rows, 0, ranking,
         std::bit_cast<::cuda::std::array<int, length_classes>>(counts), leap, order);
  return tiles;
}

void pack_rows(Queue queue, const StoredRows& rows, const DeviceFrame& frame, const PackedRows& packed) {
  with_elements(rows.vectors.data, rows.vectors.type, [&]<class T>(const T*) {
    if (packed.codes.are_bits) return pack_bit_rows(queue, rows.vectors, packed);
    launch(pack_kernel<T>, queue, packed.tiles, threads, 0, rows, frame, packed);
  });
  if (packed.codes.precision == Precision::int8)
    mask_tiles(queue, packed, 0, packed.tiles, nullptr, packed.headers);
}

}  // namespace nearcode::kernels::cuda
