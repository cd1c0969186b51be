// The k best neighbours of one query, kept in order in a block's shared memory.
#pragma once

#include <cub/block/block_merge_sort.cuh>
#include <cub/thread/thread_search.cuh>

#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {

/// Holds `Threads * Items` neighbours, which must be more than k. Every thread of the block makes every call.
template <int Threads, int Items>
class BestNeighbors {
 public:
  static constexpr int threads = Threads;

  __device__ void start() {
    if (threadIdx.x == 0) size_ = 0, filled_ = 0;
    __syncthreads();
  }

  __device__ Neighbor operator[](int rank) const { return rank < size_ ? space_.items[rank] : no_neighbor(); }

  /// Takes in neighbours until every thread's `next(neighbor)` returns false; no row may come twice.
  /// Whenever the room runs out, and at the end, `complete(first, count)` may fill in the newcomers' keys,
  /// all are sorted and cut to k, and `sorted()` is called. Only there and after the call may the ranks be
  /// read.
  template <class Next, class Complete, class Sorted>
  __device__ void absorb(int k, Next next, Complete complete, Sorted sorted) {
    Neighbor neighbor = no_neighbor();
    bool has_one = next(neighbor);
    for (bool more = true; more;) {
      __syncthreads();
      for (; has_one; has_one = next(neighbor)) {
        const int place = atomicAdd(&filled_, 1);
        if (place >= capacity) break;
        space_.items[place] = neighbor;
      }
      more = __syncthreads_or(has_one) != 0;
      const int known = size_;
      const int count = min(filled_, capacity);
      if (count == known) return;
      complete(space_.items + known, count - known);
      __syncthreads();
      const int total = known == k ? drop_losers(known, count) : count;
      if ((total - known) * divide_up(total, Threads) <= most_comparisons) {
        merge_by_counting(known, total);
      } else {
        sort(total);
      }
      if (threadIdx.x == 0) size_ = filled_ = min(total, k);
      __syncthreads();
      sorted();
    }
  }

 private:
  static constexpr int capacity = Threads * Items;
  using Sort = cub::BlockMergeSort<Neighbor, Threads, Items>;

  /// Up to this many comparisons a thread, counting is quicker than sorting.
  static constexpr int most_comparisons = 160;

  /// Removes the newcomers that are not among the k best, and returns how many neighbours are left in all.
  __device__ int drop_losers(int known, int count) {
    const Neighbor last = space_.items[known - 1];
    if (threadIdx.x == 0) filled_ = known;
#pragma unroll 1
    for (int first = known; first < count; first += Threads) {
      const int place = first + static_cast<int>(threadIdx.x);
      const Neighbor own = place < count ? space_.items[place] : last;
      __syncthreads();
      if (own < last) space_.items[atomicAdd(&filled_, 1)] = own;
    }
    __syncthreads();
    return filled_;
  }

  /// A neighbour's rank is its rank among the known ones plus the number of nearer newcomers.
  __device__ void merge_by_counting(int known, int count) {
    Neighbor own[Items] = {};
    int ranks[Items] = {};
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      const int place = i * Threads + static_cast<int>(threadIdx.x);
      if (place >= count) break;
      own[i] = space_.items[place];
      ranks[i] = place < known ? place : cub::LowerBound(space_.items, known, own[i]);
#pragma unroll 4
      for (int other = known; other < count; ++other) ranks[i] += space_.items[other] < own[i] ? 1 : 0;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      if (i * Threads + static_cast<int>(threadIdx.x) < count) space_.items[ranks[i]] = own[i];
    }
  }

  __device__ void sort(int count) {
    const auto thread = static_cast<int>(threadIdx.x);
    Neighbor own[Items];
#pragma unroll
    for (int i = 0; i < Items; ++i)
      own[i] = thread * Items + i < count ? space_.items[thread * Items + i] : no_neighbor();
    __syncthreads();
    Sort(space_.sort).Sort(own, [](const Neighbor& left, const Neighbor& right) { return left < right; });
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Items; ++i) space_.items[thread * Items + i] = own[i];
  }

  union {
    Neighbor items[capacity];
    typename Sort::TempStorage sort;
  } space_;
  int size_;
  int filled_;
};

/// The block's `Best`, for a kernel launched with that much shared memory.
template <class Best>
__device__ Best& shared_best() {
  extern __shared__ __align__(16) std::byte best_bytes[];
  return *reinterpret_cast<Best*>(best_bytes);
}

/// Calls `function` with a null pointer to the smallest BestNeighbors that suits k, or to a wide one if there
/// are too few queries to fill the chip. A lone warp wastes least on selecting and sorting, but is slow to
/// verify rows of many `dimensions`. The largest fits in Turing's 64 KiB.
template <class Function>
void with_best_neighbors(Queue queue, int queries, int k, std::int64_t dimensions, Function function) {
  static_assert(longest_block_result < 512 * 7);
  if (k > 1100) return function(static_cast<BestNeighbors<512, 7>*>(nullptr));
  if (queries <= 2 * queue.processors) return function(static_cast<BestNeighbors<512, 3>*>(nullptr));
  if (k <= 64 && dimensions <= 128 && queries >= 96 * queue.processors)
    return function(static_cast<BestNeighbors<32, 3>*>(nullptr));
  if (k <= 300) return function(static_cast<BestNeighbors<128, 3>*>(nullptr));
  function(static_cast<BestNeighbors<256, 5>*>(nullptr));
}

/// Whether a slot's k best so far, the last with `kth_key`, are its answer. Thread `is_writer` records it.
__device__ inline bool conclude(const Batch& batch, const Slots& slots, int slot, double kth_key,
                                bool is_writer, bool is_complete = true) {
  const bool is_settled = is_complete && (kth_key < HUGE_VAL || slots.may_be_short) &&
                          slots.counts[slot] <= slots.capacity &&
                          is_proven(slots.scales[slot], kth_key, slots.thresholds[slot]);
  if (!is_writer) return is_settled;
  const int query = query_in(batch, slots, slot);
  if (is_settled) {
    batch.statuses[query] = Status::settled;
  } else {
    batch.bars[query] = batch.open == nullptr ? kth_key : fmin(kth_key, batch.bars[query]);
    batch.signals->any_open = 1;
  }
  return is_settled;
}

}  // namespace nearcode::kernels::cuda
