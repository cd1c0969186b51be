// Small kernels that turn masks and lists of rows into each other, and into what the screens read.
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_select.cuh>

#include "kernels/cuda/epilogues.cuh"
#include "kernels/cuda/selection.hpp"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = 256;

/// A block to a tile, and a warp to each of its groups.
template <class Score>
__global__ __launch_bounds__(tile_rows) void mask_kernel(PackedRows rows, int begin,
                                                         const std::uint32_t* mask,
                                                         TileHeader<Score>* headers) {
  static_assert(group_rows == warp_size);
  follow_previous_kernel();
  const int tile = begin + static_cast<int>(blockIdx.x);
  const int place = position_of(static_cast<int>(threadIdx.x));
  const std::int32_t row = rows.order[std::int64_t{tile} * tile_rows + place];
  const bool is_kept = row >= 0 && passes(mask, row);
  const TileHeader<Score>& from = static_cast<const TileHeader<Score>*>(rows.headers)[tile];
  TileHeader<Score>& to = headers[tile];
  if (threadIdx.x == 0) to.terms = from.terms;
  if constexpr (std::is_same_v<Score, int>) {
    const unsigned members = __ballot_sync(whole_warp, is_kept);
    if (warp_lane() == 0) to.members[threadIdx.x / warp_size] = members;
  } else {
    to.biases[bias_place(place)] = is_kept ? from.biases[bias_place(place)] : nanf("");
  }
}

struct RowAt {
  RowList rows;
  __host__ __device__ std::int32_t operator()(std::int32_t column) const { return rows[column]; }
};

struct Passes {
  const std::uint32_t* mask;
  __device__ bool operator()(std::int32_t row) const { return passes(mask, row); }
};

__global__ void mark_kernel(RowList rows, std::uint32_t* mask) {
  if (grid_thread() >= rows.count) return;
  const std::int32_t row = rows[grid_thread()];
  atomicOr(mask + row / mask_word_rows, 1U << row % mask_word_rows);
}

/// A warp to a row. `width` and `stride` count pieces.
template <class Piece>
__global__ void gather_rows_kernel(const Piece* from, std::int64_t stride, std::int64_t width, RowList rows,
                                   Piece* to) {
  const std::int64_t column = grid_thread() / warp_size;
  if (column >= rows.count) return;
  from += rows[column] * stride;
#pragma unroll 4
  for (std::int64_t i = warp_lane(); i < width; i += warp_size) to[column * width + i] = from[i];
}

__global__ void rename_kernel(RowList rows, std::int64_t* ids, std::int64_t count) {
  const std::int64_t i = grid_thread();
  if (i < count && ids[i] >= 0) ids[i] = rows[ids[i]];
}

__global__ void find_kernel(Batch batch, Slots slots, KeyMatrix matrix, Finds finds) {
  const std::int64_t place = grid_thread();
  if (place >= std::int64_t{slots.count} * matrix.row_count) return;
  const double key = matrix.keys[place];
  if (key > batch.limit || key == HUGE_VAL) return;
  finds.entries[atomicAdd(finds.count, 1)] = {
      key, matrix.first_row + static_cast<int>(place % matrix.row_count),
      query_in(batch, slots, static_cast<int>(place / matrix.row_count))};
}

}  // namespace

void mask_tiles(Queue queue, const PackedRows& rows, int begin, int end, const std::uint32_t* mask,
                void* headers) {
  if (rows.codes.precision == Precision::int8) {
    launch_chained(mask_kernel<int>, queue, end - begin, tile_rows, 0, rows, begin, mask,
                   static_cast<TileHeader<int>*>(headers));
  } else {
    launch_chained(mask_kernel<float>, queue, end - begin, tile_rows, 0, rows, begin, mask,
                   static_cast<TileHeader<float>*>(headers));
  }
}

void list_passing(Queue queue, RowList rows, const std::uint32_t* mask, std::int32_t* to, int* count,
                  std::byte* space) {
  std::size_t bytes = select_space_bytes(rows.count);
  const thrust::transform_iterator listed(thrust::counting_iterator<std::int32_t>(0), RowAt{rows});
  check(cub::DeviceSelect::If(space, bytes, listed, to, count, rows.count, Passes{mask}, queue.stream),
        "to list the rows that pass");
}

void mark_rows(Queue queue, RowList rows, std::uint32_t* mask, std::int64_t words) {
  check(cudaMemsetAsync(mask, 0, words * sizeof *mask, queue.stream), "to clear memory");
  if (rows.count > 0) launch(mark_kernel, queue, blocks_for(rows.count, threads), threads, 0, rows, mask);
}

void gather_rows(Queue queue, const Vectors& from, RowList rows, void* to) {
  const auto size = static_cast<std::int64_t>(size_of(from.type));
  const auto start = [&]<class Piece>(Piece) {
    constexpr auto piece = static_cast<std::int64_t>(sizeof(Piece));
    launch(gather_rows_kernel<Piece>, queue, blocks_for(rows.count, threads / warp_size), threads, 0,
           static_cast<const Piece*>(from.data), from.row_stride * size / piece,
           from.dimension * size / piece, rows, static_cast<Piece*>(to));
  };
  const auto alignment = reinterpret_cast<std::intptr_t>(from.data) | reinterpret_cast<std::intptr_t>(to) |
                         from.row_stride * size | from.dimension * size;
  if (alignment % sizeof(uint4) == 0) return start(uint4{});
  if (alignment % sizeof(unsigned) == 0) return start(unsigned{});
  start(std::uint8_t{});
}

void rename_rows(Queue queue, RowList rows, std::int64_t* ids, std::int64_t count) {
  launch(rename_kernel, queue, blocks_for(count, threads), threads, 0, rows, ids, count);
}

void find_keys(Queue queue, const Batch& batch, const Slots& slots, const KeyMatrix& matrix,
               const Finds& finds) {
  launch(find_kernel, queue, blocks_for(std::int64_t{slots.count} * matrix.row_count, threads), threads, 0,
         batch, slots, matrix, finds);
}

}  // namespace nearcode::kernels::cuda
