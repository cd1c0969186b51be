// Chooses the lists that each query probes, and groups the pairs by list.
//
// A block takes a query. Its estimates leave most centroids surely among the nearest or surely not, and only
// those at the border get keys.
#include "kernels/cuda/keys.cuh"
#include "kernels/cuda/lists.hpp"
#include "kernels/cuda/select.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = 128;

/// With more centroids than this at the border, the estimates decide.
constexpr int longest_border = 512;

struct Arguments {
  Batch batch;
  Slots slots;
  Lists lists;
  Probing probing;
};

struct Shared {
  Select<threads> select;
  Neighbor border[longest_border];
  int border_count;
  int chosen_count;
  int sampled_count;
  unsigned lowest_inside;  ///< as `to_ordered` gives them
  unsigned highest_outside;
};

class Chooser {
 public:
  __device__ Chooser(const Arguments& arguments, Shared& shared)
      : arguments_(arguments),
        shared_(shared),
        slot_(static_cast<int>(blockIdx.x)),
        count_(arguments.lists.count),
        probes_(arguments.probing.probes),
        terms_(arguments.slots.terms[slot_]),
        estimates_(arguments.probing.estimates + std::int64_t{slot_} * round_up(count_, tile_rows)),
        chosen_(arguments.probing.chosen + std::int64_t{slot_} * probes_) {}

  __device__ void choose() {
    if (threadIdx.x == 0) {
      shared_.border_count = shared_.chosen_count = shared_.sampled_count = 0;
      shared_.lowest_inside = ~0U;
      shared_.highest_outside = 0;
    }
    const float last = shared_.select.largest([&](int list) { return estimates_[list]; }, count_, probes_, 0);
    find_border(last);
    if (shared_.border_count > longest_border) return go_by_estimates(last);
    const int wanted = probes_ - shared_.chosen_count;
    if (wanted < shared_.border_count) verify_border();
    __syncthreads();
    for (int i = thread(); i < shared_.border_count; i += threads) {
      int rank = 0;
      for (int other = 0; other < shared_.border_count; ++other)
        rank += shared_.border[other] < shared_.border[i] ? 1 : 0;
      if (rank < wanted) take(shared_.border[i].row);
    }
  }

  __device__ void enrol() {
    const Probing& probing = arguments_.probing;
    const auto estimate = [&](int probe) { return estimates_[chosen_[probe].list]; };
    const float last =
        probing.sampled == 0 ? HUGE_VALF : shared_.select.largest(estimate, probes_, probing.sampled, 0);
    __syncthreads();
    for (int probe = thread(); probe < probes_; probe += threads) {
      const int list = chosen_[probe].list;
      const bool is_sampled =
          estimates_[list] >= last && atomicAdd(&shared_.sampled_count, 1) < probing.sampled;
      chosen_[probe] = {list, atomicAdd(probing.of_probes.counts + list, 1),
                        is_sampled ? atomicAdd(probing.of_sample.counts + list, 1) : -1};
    }
  }

 private:
  __device__ static int thread() { return static_cast<int>(threadIdx.x); }

  __device__ void take(int list) { chosen_[atomicAdd(&shared_.chosen_count, 1)].list = list; }

  /// Calls `function(list, estimate, error)` for this thread's centroids, one of each tile.
  template <class Function>
  __device__ void for_each_centroid(Function function) const {
    static_assert(threads == tile_rows);
    const auto* headers = static_cast<const TileHeader<float>*>(arguments_.lists.packed_centroids.headers);
#pragma unroll 4
    for (int list = thread(); list < count_; list += threads)
      function(list, estimates_[list], score_error(terms_, headers[list / tile_rows].terms.rows));
  }

  /// `last` is the estimate of the last that is wanted. Takes those that are surely wanted.
  __device__ void find_border(float last) {
    float lowest = HUGE_VALF;
    float highest = -HUGE_VALF;
    for_each_centroid([&](int, float estimate, float error) {
      if (estimate >= last) lowest = fminf(lowest, estimate - error);
      if (estimate <= last) highest = fmaxf(highest, estimate + error);
    });
    lowest = fold<warp_size>(lowest, Smaller());
    highest = fold<warp_size>(highest, Larger());
    if (warp_lane() == 0) {
      atomicMin(&shared_.lowest_inside, to_ordered(lowest));
      atomicMax(&shared_.highest_outside, to_ordered(highest));
    }
    __syncthreads();
    lowest = from_ordered(shared_.lowest_inside);
    highest = from_ordered(shared_.highest_outside);
    for_each_centroid([&](int list, float estimate, float error) {
      if (estimate - error > highest) return take(list);
      if (estimate + error < lowest) return;
      const int place = atomicAdd(&shared_.border_count, 1);
      if (place < longest_border) shared_.border[place] = {0, list};
    });
    __syncthreads();
  }

  __device__ void verify_border() {
    const StoredRows& centroids = arguments_.lists.centroids;
    const Batch& batch = arguments_.batch;
    with_query(batch.queries, query_in(batch, arguments_.slots, slot_), [&]<class T>(const T* query) {
      for (int i = thread() / team_size; __any_sync(whole_warp, i < shared_.border_count) != 0;
           i += threads / team_size) {
        Neighbor& own = shared_.border[min(i, shared_.border_count - 1)];
        const double key = team_key<4>(centroids, own.row, ByElements<T>{query},
                                       ByElements<float>{vector_in<float>(centroids.vectors, own.row)},
                                       arguments_.slots.squares[slot_]);
        if (team_lane() == 0 && i < shared_.border_count) own.key = key;
      }
    });
  }

  __device__ void go_by_estimates(float last) {
    if (threadIdx.x == 0) shared_.chosen_count = 0;
    __syncthreads();
    for_each_centroid([&](int list, float estimate, float) {
      if (estimate > last) take(list);
    });
    __syncthreads();
    for (int list = 0; threadIdx.x == 0 && shared_.chosen_count < probes_; ++list) {
      if (estimates_[list] == last) take(list);
    }
  }

  const Arguments& arguments_;
  Shared& shared_;
  int slot_;
  int count_;
  int probes_;
  QueryTerms terms_;
  const float* estimates_;
  Probe* chosen_;
};

__global__ __launch_bounds__(threads) void choose_kernel(const __grid_constant__ Arguments arguments) {
  __shared__ Shared shared;
  follow_previous_kernel();
  const Slots& slots = arguments.slots;
  const std::int64_t slot = blockIdx.x;
  for (unsigned bin = threadIdx.x; bin < slots.bin_count; bin += threads)
    slots.bins[slot * slots.bin_count + bin] = -HUGE_VALF;
  if (arguments.batch.statuses[query_in(arguments.batch, slots, static_cast<int>(slot))] == Status::bad) {
    for (unsigned probe = threadIdx.x; probe < arguments.probing.probes; probe += threads)
      arguments.probing.chosen[slot * arguments.probing.probes + probe] = {0, -1, -1};
    return;
  }
  Chooser chooser(arguments, shared);
  chooser.choose();
  __syncthreads();
  chooser.enrol();
}

/// A thread to a list of each grouping. Pairs and items get their places in any order.
__global__ void itemize_kernel(Probing probing, int lists) {
  follow_previous_kernel();
  const Grouping grouping = blockIdx.y == 0 ? probing.of_probes : probing.of_sample;
  const auto list = static_cast<int>(grid_thread());
  const int pairs = list < lists ? grouping.counts[list] : 0;
  if (pairs == 0) return;
  const int start = atomicAdd(grouping.totals, pairs);
  Item* item = grouping.items + atomicAdd(grouping.totals + 1, divide_up(pairs, item_pairs));
  grouping.counts[list] = start;
  for (int first = 0; first < pairs; first += item_pairs)
    *item++ = {list, start + first, min(item_pairs, pairs - first)};
}

__global__ void scatter_kernel(Probing probing, int pairs) {
  follow_previous_kernel();
  const auto pair = static_cast<int>(grid_thread());
  if (pair >= pairs) return;
  const Probe probe = probing.chosen[pair];
  const auto put = [&](const Grouping& grouping, int place) {
    if (place >= 0) grouping.slots[grouping.counts[probe.list] + place] = pair / probing.probes;
  };
  put(probing.of_probes, probe.place);
  put(probing.of_sample, probe.sample_place);
}

/// A warp to a row.
__global__ void decode_kernel(CodedRows rows, int first, int count, int dimension, float* to) {
  const std::int64_t row = grid_thread() / warp_size;
  if (row >= count) return;
  const auto position = static_cast<int>(first + row);
  const float* centroid = rows.centroid(rows.list_at(position));
  for (int column = warp_lane(); column < dimension; column += warp_size)
    to[row * dimension + column] = rows.decoder(rows.code(position), centroid, column);
}

}  // namespace

void choose_probes(Queue queue, const Batch& batch, const Slots& slots, const Lists& lists,
                   const Probing& probing) {
  launch_chained(choose_kernel, queue, slots.count, threads, 0, Arguments{batch, slots, lists, probing});
  launch_chained(itemize_kernel, queue, dim3(blocks_for(lists.count, threads), 2), threads, 0, probing,
                 lists.count);
  const int pairs = slots.count * probing.probes;
  launch_chained(scatter_kernel, queue, blocks_for(pairs, 2 * threads), 2 * threads, 0, probing, pairs);
}

void decode_rows(Queue queue, const CodedRows& rows, int first, int count, int dimension, float* to) {
  launch(decode_kernel, queue, blocks_for(count, threads / warp_size), threads, 0, rows, first, count,
         dimension, to);
}

}  // namespace nearcode::kernels::cuda
