// The codecs' jobs. In most, a warp does an item by itself, with no barrier.
//
// In the product a block makes a tile of 128 x 128, and a thread 8 x 8 of that. Slices of 16 terms go through
// shared memory between two barriers, while the next slice is on its way to registers.
#include "kernels/cuda/codecs.hpp"
#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {
namespace {

using namespace codecs;

constexpr int threads = 256;

template <class Step>
__device__ void do_item(const Step& step, std::int64_t item) {
  step(item, Lanes<warp_size>{warp_lane()});
}

/// A part of one codeword's sum, with a few columns in each lane.
struct PartialSum {
  static constexpr int columns_each = SumByIndex::item_columns / warp_size;
  std::int64_t column;
  float sums[columns_each] = {};
  int count = 0;

  /// Adds the rows from `first` whose bits are set in `members`, a few at a time so that their loads overlap.
  __device__ void add(const MatrixView<const float>& rows, std::int64_t first, unsigned members) {
    count += __popc(members);
    while (members != 0) {
      float values[4][columns_each];
      for (auto& member : values) {
        const std::int64_t start = (first + __ffs(members) - 1) * rows.columns;
        for (int i = 0; i < columns_each; ++i) {
          const std::int64_t own = column + i * warp_size;
          member[i] = members != 0 && own < rows.columns ? rows.data[start + own] : 0;
        }
        members &= members - 1;
      }
      for (const auto& member : values) {
        for (int i = 0; i < columns_each; ++i) sums[i] += member[i];
      }
    }
  }
};

/// Here an item is a PartialSum. The warp looks through the indices for its rows.
__device__ void do_item(const SumByIndex& job, std::int64_t item) {
  constexpr int windows = 8;  // of indices, whose loads overlap
  const std::int64_t codeword = item / job.parts();
  const auto book = static_cast<int>(codeword / job.codewords);
  const std::int64_t index = codeword % job.codewords;
  PartialSum part{item % job.parts() * SumByIndex::item_columns + warp_lane()};
  for (std::int64_t first = 0; first < job.rows.rows; first += windows * warp_size) {
    std::int64_t found[windows];
#pragma unroll
    for (int i = 0; i < windows; ++i) {
      const std::int64_t row = first + i * warp_size + warp_lane();
      found[i] = row < job.rows.rows ? index_at(job.indices, book, row) : -1;
    }
#pragma unroll
    for (int i = 0; i < windows; ++i)
      part.add(job.rows, first + i * warp_size, __ballot_sync(whole_warp, found[i] == index));
  }
  for (int i = 0; i < PartialSum::columns_each; ++i) {
    const std::int64_t own = part.column + i * warp_size;
    if (own < job.rows.columns) job.sums[codeword * job.rows.columns + own] = part.sums[i];
  }
  if (part.column == 0) job.counts[codeword] = part.count;
}

/// The best candidates so far, one in each lane, by rising error.
struct Leaders {
  int size;
  float error = HUGE_VALF;
  int candidate = 0;
  float worst = HUGE_VALF;

  /// Each lane offers the candidate `first` + its number. They must come in rising order.
  __device__ void offer(float offered, int first) {
    for (unsigned better = __ballot_sync(whole_warp, offered < worst); better != 0;
         better &= better - 1, better &= __ballot_sync(whole_warp, offered < worst)) {
      const int lane = __ffs(better) - 1;
      const float arriving = __shfl_sync(whole_warp, offered, lane);
      const float error_above = __shfl_up_sync(whole_warp, error, 1);
      const int candidate_above = __shfl_up_sync(whole_warp, candidate, 1);
      if (arriving < error) {
        const bool is_pushed = warp_lane() > 0 && arriving < error_above;
        error = is_pushed ? error_above : arriving;
        candidate = is_pushed ? candidate_above : first + lane;
      }
      worst = __shfl_sync(whole_warp, error, size - 1);
    }
  }
};

template <int Count>
__device__ void offer_codewords(const ExtendBeams& job, std::int64_t row, int rank, Leaders& leaders) {
  const bool is_idle = warp_lane() >= job.codewords;
  for (int first = 0; first < job.codewords; first += Count * warp_size) {
    float errors[Count];
    job.score(row, rank, is_idle ? 0 : first + warp_lane(), warp_size, errors);
#pragma unroll
    for (int i = 0; i < Count; ++i)
      leaders.offer(is_idle ? HUGE_VALF : errors[i], rank * job.codewords + first + i * warp_size);
  }
}

__device__ void do_item(const ExtendBeams& job, std::int64_t row) {
  Leaders leaders{job.kept};
  for (int rank = 0; rank < job.width; ++rank) {
    job.codewords >= 8 * warp_size ? offer_codewords<8>(job, row, rank, leaders)
                                   : offer_codewords<1>(job, row, rank, leaders);
  }
  const float least = __shfl_sync(whole_warp, leaders.error, 0);
  if (warp_lane() < job.kept) job.adopt(row, warp_lane(), leaders.candidate, leaders.error - least);
}

/// A thread takes a row, and a warp reads the same codewords at once.
template <int Count>
__global__ __launch_bounds__(threads / 2) void rebalance_kernel(const Rebalance job) {
  if (grid_thread() >= job.indices.columns) return;
  job.descend(grid_thread(), [](const Rebalance::Run& run) { return run.best<Count>(); });
}

template <class Step>
__global__ __launch_bounds__(threads) void item_kernel(const Step step, std::int64_t items) {
  const std::int64_t item = grid_thread() / warp_size;
  if (item < items) do_item(step, item);
}

constexpr int tile = 128;
constexpr int slice = 16;
constexpr int fetched = tile * slice / threads;

/// A thread's eight rows, or columns, are two runs of four, so that a warp reads shared memory without
/// conflicts.
__device__ int place_in_tile(int group, int i) { return i / 4 * (tile / 2) + group * 4 + i % 4; }

template <bool of_differences>
__global__ __launch_bounds__(threads, 2) void multiply_kernel(const Multiply job) {
  __shared__ __align__(16) float lefts[slice][tile + 4];
  __shared__ __align__(16) float rights[slice][tile];
  const auto thread = static_cast<int>(threadIdx.x);
  const auto rows = static_cast<int>(job.left.rows - std::int64_t{blockIdx.x} * tile);
  const auto columns = static_cast<int>(job.right.columns - blockIdx.y * tile);
  const auto depth = static_cast<int>(job.right.rows);
  const float* left = &at(job.left, std::int64_t{blockIdx.x} * tile + thread / slice, thread % slice);
  const float* right = &at(job.right, thread / tile, blockIdx.y * tile + thread % tile);

  float next_lefts[fetched];
  float next_rights[fetched];
  const auto fetch = [&](int first) {
#pragma unroll
    for (int i = 0; i < fetched; ++i) {
      const int row = i * (threads / slice);
      const int term = first + i * (threads / tile);
      // Adding -0 changes no sum, not even the sign of a zero.
      next_lefts[i] = row + thread / slice < rows && first + thread % slice < depth
                          ? left[row * job.left.row_stride + first * job.left.column_stride]
                          : -0.0F;
      next_rights[i] =
          term + thread / tile < depth && thread % tile < columns ? right[term * job.right.row_stride] : 0.0F;
    }
  };

  float sums[8][8] = {};
  fetch(0);
  for (int first = 0; first < depth; first += slice) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < fetched; ++i) {
      lefts[thread % slice][i * (threads / slice) + thread / slice] = next_lefts[i];
      rights[i * (threads / tile) + thread / tile][thread % tile] = next_rights[i];
    }
    __syncthreads();
    fetch(first + slice);
#pragma unroll 4
    for (int term = 0; term < slice; ++term) {
#pragma unroll
      for (int i = 0; i < 64; ++i) {
        float& sum = sums[i / 8][i % 8];
        sum = add_term<of_differences>(sum, lefts[term][place_in_tile(thread / 16, i / 8)],
                                       rights[term][place_in_tile(thread % 16, i % 8)]);
      }
    }
  }

  float* out = &at(job.out, std::int64_t{blockIdx.x} * tile, blockIdx.y * tile);
  if (rows >= tile && columns >= tile && job.out.column_stride == 1 && job.out.row_stride % 4 == 0 &&
      reinterpret_cast<std::uintptr_t>(out) % sizeof(float4) == 0) {
#pragma unroll
    for (int i = 0; i < 64; i += 4) {
      const float* run = &sums[i / 8][i % 8];
      *reinterpret_cast<float4*>(out + place_in_tile(thread / 16, i / 8) * job.out.row_stride +
                                 place_in_tile(thread % 16, i % 8)) = {run[0], run[1], run[2], run[3]};
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    const int row = place_in_tile(thread / 16, i / 8);
    const int column = place_in_tile(thread % 16, i % 8);
    if (row < rows && column < columns)
      out[row * job.out.row_stride + column * job.out.column_stride] = sums[i / 8][i % 8];
  }
}

template <class Step>
void launch_items(Queue queue, const Step& step, std::int64_t items) {
  launch(item_kernel<Step>, queue, blocks_for(items, threads / warp_size), threads, 0, step, items);
}

template <class Step>
void launch_job(Queue queue, const Step& step) {
  launch_items(queue, step, step.items());
}

void launch_job(Queue queue, const SumByIndex& job) { launch_items(queue, job, job.items() * job.codewords); }

void launch_job(Queue queue, const Rebalance& job) {
  const auto kernel = job.codewords >= 32   ? rebalance_kernel<32>
                      : job.codewords == 16 ? rebalance_kernel<16>
                                            : rebalance_kernel<2>;
  launch(kernel, queue, blocks_for(job.items(), threads / 2), threads / 2, 0, job);
}

void launch_job(Queue queue, const Multiply& job) {
  const dim3 blocks(blocks_for(job.left.rows, tile), blocks_for(job.right.columns, tile));
  launch(job.of_differences ? multiply_kernel<true> : multiply_kernel<false>, queue, blocks, threads, 0, job);
}

}  // namespace

void run_codec_job(Queue queue, const Job& job) {
  std::visit([&](const auto& chosen) { launch_job(queue, chosen); }, job);
}

}  // namespace nearcode::kernels::cuda
