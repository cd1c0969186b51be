// Chooses the lists that each query probes, and groups the pairs by list.
//
// A block takes a query. Its estimates, which are lower ends, leave most centroids surely among the nearest
// or surely not, and only those at the border get keys.
#include "kernels/cuda/keys.cuh"
#include "kernels/cuda/lists.hpp"
#include "kernels/cuda/select.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = 128;

/// With more centroids than this at the border, all get keys. If even those tie in float32, the lower lists
/// win.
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
  unsigned highest_outside;  ///< as `to_ordered` gives it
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
#pragma unroll 1
    for (bool are_keys = false;; are_keys = true) {
      const float last = find_border(are_keys);
      if (shared_.border_count <= longest_border) break;
      if (are_keys) return take_ties(last);
      estimate_by_keys();
    }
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

  /// Calls `function(list, lower end, upper end)` for this thread's centroids, one of each tile.
  template <class Function>
  __device__ void for_each_centroid(bool are_keys, Function function) const {
    static_assert(threads == tile_rows);
    const auto* headers = static_cast<const TileHeader<float>*>(arguments_.lists.packed_centroids.headers);
#pragma unroll 4
    for (int list = thread(); list < count_; list += threads) {
      const float error = are_keys ? 0 : score_error(terms_, headers[list / tile_rows].terms.rows);
      function(list, estimates_[list],
               fmaf(2.125F, error, estimates_[list]));  // with room for its own rounding
    }
  }

  /// Takes the lists that are surely wanted, and returns the estimate of the last that is.
  __device__ float find_border(bool are_keys) {
    if (threadIdx.x == 0) {
      shared_.border_count = shared_.chosen_count = shared_.sampled_count = 0;
      shared_.highest_outside = 0;
    }
    const float last = shared_.select.largest([&](int list) { return estimates_[list]; }, count_, probes_, 0);
    float highest = -HUGE_VALF;
    for_each_centroid(are_keys, [&](int, float lower, float upper) {
      if (lower <= last) highest = fmaxf(highest, upper);
    });
    highest = fold<warp_size>(highest, Larger());
    if (warp_lane() == 0) atomicMax(&shared_.highest_outside, to_ordered(highest));
    __syncthreads();
    highest = from_ordered(shared_.highest_outside);
    for_each_centroid(are_keys, [&](int list, float lower, float upper) {
      if (lower > highest) return take(list);
      if (upper < last) return;
      const int place = atomicAdd(&shared_.border_count, 1);
      if (place < longest_border) shared_.border[place] = {0, list};
    });
    __syncthreads();
    return last;
  }

  /// Calls `store(i, key)` with the key of list `list_of(i)`, for each i below `count`.
  template <class ListOf, class Store>
  __device__ void for_each_key(int count, ListOf list_of, Store store) const {
    const StoredRows& centroids = arguments_.lists.centroids;
    const Batch& batch = arguments_.batch;
    with_query(batch.queries, query_in(batch, arguments_.slots, slot_), [&]<class T>(const T* query) {
      for (int i = thread() / team_size; __any_sync(whole_warp, i < count) != 0; i += threads / team_size) {
        const int list = list_of(min(i, count - 1));
        const double sum =
            sum_of_readers<2>(AddForMetric{is_euclidean(centroids.metric)}, ByElements<T>{query},
                              ByElements<float>{vector_in<float>(centroids.vectors, list)},
                              static_cast<int>(centroids.vectors.dimension));
        const double squares = centroids.squares == nullptr ? 0 : centroids.squares[list];
        if (team_lane() == 0 && i < count)
          store(i, key_of(centroids.metric, sum, arguments_.slots.squares[slot_], squares));
      }
    });
  }

  __device__ void verify_border() {
    for_each_key(
        shared_.border_count, [&](int i) { return shared_.border[i].row; },
        [&](int i, double key) { shared_.border[i].key = key; });
  }

  /// Rounding keeps the keys' order, but for ties.
  __device__ void estimate_by_keys() {
    const double span = arguments_.slots.scales[slot_].span;
    for_each_key(
        count_, [](int list) { return list; },
        [&](int list, double key) {
          estimates_[list] = static_cast<float>(fmin(fmax(0 - key / span, -largest_score), largest_score)) +
                             0.0F;  // never -0
        });
    __syncthreads();
  }

  __device__ void take_ties(float last) {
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
  float* estimates_;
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
