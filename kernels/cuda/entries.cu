// Puts verified neighbours in order in global memory, for the exhaustive pass and for very large k.
#include <cuda/std/__cccl/cuda_capabilities.h>

// CUB's merge sort lets each of its kernels start before the last has ended. In CUDA 13.0 the merge then
// reads its partitions too soon (NVIDIA/cccl#5456), and in PTX for older cards nothing waits at all (#9134).
// On a busy GPU it then sorts wrongly, or faults. CUB tests this macro with or without parentheses, by
// version.
#undef _CCCL_HAS_PDL
#define _CCCL_HAS_PDL() 0  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)

#include <cub/device/device_merge_sort.cuh>

#include "kernels/cuda/best.cuh"
#include "kernels/cuda/select.cuh"

#if _CCCL_HAS_PDL()
#error "a header of CUB has turned its overlapping launches on again"
#endif

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = 256;

struct EntryOrder {
  __device__ bool operator()(const Entry& left, const Entry& right) const {
    return left.slot != right.slot ? left.slot < right.slot
                                   : Neighbor{left.key, left.row} < Neighbor{right.key, right.row};
  }
};

__device__ RowList list_of(const Batch& batch, const Slots& slots, int slot) {
  return batch.selection.list_of(query_in(batch, slots, slot), max_rows);
}

/// How many keys of a slot the matrix has. Until they are delivered, entries name rows by their columns.
__device__ int columns_of(const Batch& batch, const Slots& slots, int slot, const KeyMatrix& matrix) {
  return min(matrix.row_count, list_of(batch, slots, slot).count - matrix.first_row);
}

/// A bar that at least k of the keys beat. Selecting among the first of them costs less than sorting those.
template <int Threads>
__device__ Neighbor first_bar(const double* keys, int columns, int k) {
  __shared__ Select<Threads> select;
  const float kth = -select.largest([&](int column) { return -static_cast<float>(keys[column]); },
                                    min(columns, 64 * Threads), k, k / 32 + 4);
  return {nextafterf(kth, HUGE_VALF), -1};
}

/// A block to a slot. Few keys beat the k-th best so far, so most are only read.
template <class Best>
__global__ __launch_bounds__(Best::threads) void merge_kernel(Batch batch, Slots slots, KeyMatrix matrix,
                                                              Entries entries) {
  constexpr int in_flight = 8;
  Best& best = shared_best<Best>();
  const auto slot = static_cast<int>(blockIdx.x);
  const auto thread = static_cast<int>(threadIdx.x);
  const int k = batch.k;
  const int columns = columns_of(batch, slots, slot, matrix);
  if (columns <= 0 && matrix.first_row > 0) return;
  Entry* kept = entries.data + slot * entries.width;
  const double* keys = matrix.keys + std::int64_t{slot} * matrix.row_count;
  Neighbor bar = matrix.first_row == 0 ? first_bar<Best::threads>(keys, columns, k)
                                       : Neighbor{kept[k - 1].key, kept[k - 1].row};
  int rank = matrix.first_row == 0 ? k : thread;
  int column = thread;

  const auto can_skip_run = [&] {
    if (column + (in_flight - 1) * Best::threads >= columns) return false;
    double least = HUGE_VAL;
#pragma unroll
    for (int i = 0; i < in_flight; ++i) least = fmin(least, keys[column + i * Best::threads]);
    return !(Neighbor{least, matrix.first_row + column} < bar);
  };
  const auto next = [&](Neighbor& neighbor) {
    while (rank < k) {
      neighbor = {kept[rank].key, kept[rank].row};
      rank += Best::threads;
      if (neighbor.row >= 0) return true;
    }
    while (column < columns) {
      if (can_skip_run()) {
        column += in_flight * Best::threads;
        continue;
      }
      neighbor = {keys[column], matrix.first_row + column};
      column += Best::threads;
      if (neighbor < bar) return true;
    }
    return false;
  };
  best.start();
  best.absorb(
      k, next, [](Neighbor*, int) {}, [&] { bar = best[k - 1] < bar ? best[k - 1] : bar; });
  for (int place = thread; place < k; place += Best::threads)
    kept[place] = {best[place].key, best[place].row, slot};
}

/// Puts the matrix's keys after each slot's k best, and fills the rest of its entries with padding.
__global__ void append_kernel(Batch batch, Slots slots, KeyMatrix matrix, Entries entries) {
  const std::int64_t entry = grid_thread();
  const auto slot = static_cast<int>(entry / entries.width);
  const std::int64_t column = entry % entries.width - batch.k;
  if (slot >= slots.count || (column < 0 && matrix.first_row > 0)) return;
  Neighbor neighbor = no_neighbor();
  if (column >= 0 && column < columns_of(batch, slots, slot, matrix)) {
    neighbor = {matrix.keys[std::int64_t{slot} * matrix.row_count + column],
                matrix.first_row + static_cast<int>(column)};
  }
  entries.data[entry] = {neighbor.key, neighbor.row, slot};
}

__global__ void deliver_kernel(Batch batch, Slots slots, Metric metric, Entries entries) {
  const std::int64_t result = grid_thread();
  const auto slot = static_cast<int>(result / batch.results.k);
  if (slot >= slots.count) return;
  const std::int64_t rank = result % batch.results.k;
  const Entry* sorted = entries.data + slot * entries.width;
  // A list may have fewer than k rows, and the index none at all. Any finite key then stands for the k-th.
  const bool may_be_short = batch.k == 0 || batch.selection.members != nullptr;
  if (!conclude(batch, slots, slot, may_be_short ? 0 : sorted[batch.k - 1].key, rank == 0)) return;
  Neighbor neighbor = no_neighbor();
  if (rank < batch.k && sorted[rank].key < HUGE_VAL)
    neighbor = {sorted[rank].key, list_of(batch, slots, slot)[sorted[rank].row]};
  write_result(batch.results, metric, query_in(batch, slots, slot), rank, neighbor);
}

}  // namespace

/// A second copy of the entries, and an offset for each of CUB's tiles, which hold at least 256.
std::size_t sort_space_bytes(std::int64_t entries) { return entries * sizeof(Entry) + entries / 16 + 4096; }

void sort_entries(Queue queue, const Slots& slots, const Entries& entries) {
  const std::int64_t count = slots.count * entries.width;
  std::size_t bytes = sort_space_bytes(count);
  check(cub::DeviceMergeSort::SortKeys(entries.sort_space, bytes, entries.data, count, EntryOrder(),
                                       queue.stream),
        "to sort the neighbours");
}

void merge_keys(Queue queue, const Batch& batch, const Slots& slots, const KeyMatrix& matrix,
                const Entries& entries) {
  const int k = batch.k;
  if (k > longest_block_result) {
    launch(append_kernel, queue, blocks_for(slots.count * entries.width, threads), threads, 0, batch, slots,
           matrix, entries);
    sort_entries(queue, slots, entries);
    return;
  }
  with_best_neighbors(queue, slots.count, k, 0, [&]<class Best>(Best*) {
    launch(merge_kernel<Best>, queue, slots.count, Best::threads, sizeof(Best), batch, slots, matrix,
           entries);
  });
}

void deliver(Queue queue, const Batch& batch, const Slots& slots, Metric metric, const Entries& entries) {
  launch(deliver_kernel, queue, blocks_for(slots.count * batch.results.k, threads), threads, 0, batch, slots,
         metric, entries);
}

}  // namespace nearcode::kernels::cuda
