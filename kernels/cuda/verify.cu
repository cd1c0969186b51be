// Computes the float64 keys of the candidates that matter, a team to each, and writes the proven answers.
#include "kernels/cuda/best.cuh"
#include "kernels/cuda/keys.cuh"
#include "kernels/cuda/lists.hpp"
#include "kernels/cuda/select.cuh"
#include "kernels/cuda/selection.hpp"

namespace nearcode::kernels::cuda {
namespace {

constexpr int team_kernel_threads = 128;
constexpr int longest_prefetch = 4096;

struct Arguments {
  Batch batch;
  Slots slots;
  StoredRows rows;
  const std::int32_t* order;
  CodedRows coded = {};
  bool reads_lines = are_aligned_floats(rows.vectors) && are_aligned_floats(batch.queries);
};

/// A reader of keys.cuh for a row that is stored as a code.
struct ByCode {
  using Four = ByElements<float>::Four;
  const Decoder& decoder;
  const std::uint8_t* code;
  const float* centroid;

  __device__ Four load(int first, int /*dimension*/) const {
    Four four;
#pragma unroll
    for (int i = 0; i < 4; ++i) four.values[i] = decoder(code, centroid, first + i * team_size + team_lane());
    return four;
  }
  __device__ static Four arrange(const Four& four) { return four; }
};

/// Of a query that one team reads, so many bytes are on their way from memory.
constexpr int query_lead = 1024;

/// A reader of keys.cuh that keeps that lead.
struct ByLinesAhead {
  using Four = ByLines::Four;
  const float* values;

  __device__ Four load(int first, int dimension) const {
    const int later = first + query_lead / static_cast<int>(sizeof(float)) + team_lane() * team_run;
    if (first % (4 * team_run) == 0 && team_lane() < 4 && later < dimension) prefetch_line(values + later);
    return ByLines{values}.load(first, dimension);
  }
  __device__ static Four arrange(const Four& four) { return ByLines::arrange(four); }
};

/// One slot's candidates.
class List {
 public:
  __device__ List(const Arguments& arguments, int slot)
      : arguments_(arguments),
        slot_(slot),
        candidates_(arguments.slots.candidates + std::int64_t{slot} * arguments.slots.capacity),
        query(query_in(arguments.batch, arguments.slots, slot)),
        count(min(arguments.slots.counts[slot], arguments.slots.capacity)) {}

  __device__ Candidate operator[](int place) const {
    const int2 bits = *reinterpret_cast<const int2*>(candidates_ + place);  // in one load
    return {__int_as_float(bits.x), bits.y};
  }

  __device__ int row_of(std::int32_t name) const {
    const int position = position_of(name);
    return arguments_.order == nullptr ? position : arguments_.order[position];
  }

  /// For an index of codes, by a team. An idle one passes any name.
  __device__ Neighbor verify_code(std::int32_t name) const {
    const CodedRows& coded = arguments_.coded;
    const int position = position_of(name);
    const ByCode row{coded.decoder, coded.code(position), coded.centroid(coded.list_at(position))};
    const Metric metric = arguments_.rows.metric;
    const double sum = with_query(arguments_.batch.queries, query, [&]<class Query>(const Query* values) {
      return sum_of_readers<2>(AddForMetric{is_euclidean(metric)}, ByElements<Query>{values}, row,
                               static_cast<int>(arguments_.rows.vectors.dimension));
    });
    return {key_of(metric, sum, 1, 1), row_of(name)};
  }

  /// A candidate whose upper end is below this loses to a row with `key`.
  __device__ float cut_for(double key) const { return score_floor(arguments_.slots.scales[slot_], key); }

  /// Starts up to `most` bytes of a row on their way from memory. By a team.
  __device__ void prefetch_row(int row, int most) const {
    const Vectors& rows = arguments_.rows.vectors;
    const auto size = static_cast<int>(size_of(rows.type));
    prefetch<team_size>(static_cast<const std::byte*>(rows.data) + row * rows.row_stride * size,
                        min(most, static_cast<int>(rows.dimension) * size));
  }

  /// Calls `function` with a function from a row to its key, which a warp calls together, a team to a row.
  /// An idle team passes -1, and reads only what is cached. A query that many teams share is in the L1 cache.
  template <bool QueryIsShared, class Function>
  __device__ void with_keys(Function function) const {
    const StoredRows& rows = arguments_.rows;
    const Vectors& queries = arguments_.batch.queries;
    const double squares = rows.metric == Metric::cosine ? arguments_.slots.squares[slot_] : 0;
    if (arguments_.reads_lines) {
      using Query = std::conditional_t<QueryIsShared, ByElements<float>, ByLinesAhead>;
      return function([&](int wanted) {
        const int row = max(wanted, 0);
        if (QueryIsShared && rows.vectors.dimension > 4 * team_run) prefetch_row(row, longest_prefetch);
        return team_key<4>(rows, row,
                           Query{vector_in<float>(queries, QueryIsShared || wanted >= 0 ? query : 0)},
                           ByLines{vector_in<float>(rows.vectors, row)}, squares);
      });
    }
    function([&](int wanted) {
      const int row = max(wanted, 0);
      prefetch_row(row, longest_prefetch);
      return with_elements(nullptr, rows.vectors.type, [&]<class Row>(const Row*) {
        return with_query(queries, query, [&]<class Query>(const Query* values) {
          return team_key<2>(rows, row, ByElements<Query>{values},
                             ByElements<Row>{vector_in<Row>(rows.vectors, row)}, squares);
        });
      });
    });
  }

 private:
  const Arguments& arguments_;
  int slot_;
  const Candidate* candidates_;

 public:
  const int query;
  const int count;
};

/// A team to a query. It verifies the candidates from the highest upper end down, while they can matter.
/// A query with too many is left for a later pass.
__global__ __launch_bounds__(team_kernel_threads) void nearest_kernel(
    const __grid_constant__ Arguments arguments) {
  constexpr int most_rounds = 64;  // each reads the whole list
  follow_previous_kernel();
  const auto own_slot = static_cast<int>(grid_thread() / team_size);
  const int slot = min(own_slot, arguments.slots.count - 1);
  const List list(arguments, slot);
  with_query(arguments.batch.queries, list.query, [&](const auto* values) {
    prefetch<team_size>(
        values, min(query_lead, static_cast<int>(arguments.batch.queries.dimension * sizeof *values)));
  });
  Neighbor best = no_neighbor();
  bool is_complete = true;
  list.with_keys<false>([&](auto key_of_row) {
    std::uint64_t taken = UINT64_MAX;  // the last candidate's upper end above its name
    for (int round = 0; __any_sync(whole_warp, round < list.count) != 0; ++round) {
      std::uint64_t next = 0;
      for (int place = team_lane(); place < list.count; place += team_size) {
        const Candidate candidate = list[place];
        const std::uint64_t both =
            std::uint64_t{to_ordered(candidate.upper)} << 32U | static_cast<unsigned>(candidate.position);
        if (both < taken) next = max(next, both);
      }
      taken = fold<team_size>(next, Larger());
      const bool matters = taken != 0 && (round == 0 || from_ordered(taken >> 32U) >= list.cut_for(best.key));
      if (__any_sync(whole_warp, matters) == 0) break;
      if (round == most_rounds) {
        is_complete = !matters;
        break;
      }
      const int row = matters ? list.row_of(static_cast<std::int32_t>(taken)) : -1;
      const Neighbor found = {key_of_row(row), row};
      if (row >= 0 && found < best) best = found;
    }
  });
  if (own_slot != slot ||
      !conclude(arguments.batch, arguments.slots, slot, best.key, team_lane() == 0, is_complete))
    return;
  for (std::int64_t rank = team_lane(); rank < arguments.batch.results.k; rank += team_size) {
    write_result(arguments.batch.results, arguments.rows.metric, list.query, rank,
                 rank == 0 ? best : no_neighbor());
  }
}

/// A block to a query. It first verifies the candidates with the k highest upper ends; the k-th exact score
/// then rules out nearly all the others.
template <class Best, bool IsCoded>
__global__ __launch_bounds__(Best::threads, 1024 / Best::threads) void best_kernel(
    const __grid_constant__ Arguments arguments) {
  Best& best = shared_best<Best>();
  __shared__ Select<Best::threads> select;
  follow_previous_kernel();
  const auto slot = static_cast<int>(blockIdx.x);
  const auto thread = static_cast<int>(threadIdx.x);
  constexpr int teams = Best::threads / team_size;
  const int k = arguments.batch.k;
  const List list(arguments, slot);
  const auto verify = [&](Neighbor* neighbors, int count) {
    if constexpr (IsCoded) {
      for (int i = thread / team_size; __any_sync(whole_warp, i < count) != 0; i += teams) {
        const Neighbor found = list.verify_code(i < count ? neighbors[i].row : 0);
        __syncwarp();  // the whole team has read the entry
        if (i < count && team_lane() == 0) neighbors[i] = found;
      }
    } else {
      for (int i = thread; i < count; i += Best::threads) neighbors[i].row = list.row_of(neighbors[i].row);
      __syncthreads();
      list.with_keys<true>([&](auto key_of_row) {
        for (int i = thread / team_size; __any_sync(whole_warp, i < count) != 0; i += teams) {
          if (i + teams < count) list.prefetch_row(neighbors[i + teams].row, 512);
          const int row = i < count ? neighbors[i].row : -1;
          const double key = key_of_row(row);
          if (row >= 0 && team_lane() == 0) neighbors[i].key = key;
        }
      });
    }
  };
  // A group's upper end is that of one row, so each group counts once. If a mask denies that row the pivot
  // may be too high, and the second round has more to do.
  const auto leader = [&](int place) {
    const Candidate candidate = list[place];
    return candidate.position < 0 ? nanf("") : candidate.upper;
  };
  // Teams that would be idle may as well take more, which often spares the second round.
  const float pivot =
      select.largest(leader, list.count, max(k + 2, teams * 3 / 4), max(k / 32 + 4, teams / 4));
  best.start();

  float cut = -HUGE_VALF;
  float done_from = nanf("");  // no upper end is at or above it
#pragma unroll 1
  for (float from = pivot;; from = -HUGE_VALF) {
    constexpr int in_flight = 8;
    int first = thread - in_flight * Best::threads;
    unsigned wanted = 0;  // of the thread's places from `first` on
    const auto next = [&](Neighbor& neighbor) {
      while (wanted == 0) {
        first += in_flight * Best::threads;
        if (first >= list.count) return false;
#pragma unroll
        for (int i = 0; i < in_flight; ++i) {
          const int place = first + i * Best::threads;
          const float upper = list[min(place, list.count - 1)].upper;
          wanted |= (place < list.count && upper >= fmaxf(from, cut) && !(upper >= done_from) ? 1U : 0U) << i;
        }
      }
      neighbor.row = list[first + (__ffs(static_cast<int>(wanted)) - 1) * Best::threads].position;
      wanted &= wanted - 1;
      return true;
    };
    best.absorb(k, next, verify, [&] { cut = list.cut_for(best[k - 1].key); });
    // After an overflow the query stays open, and a round is enough to give it a bar.
    if (from <= cut || (arguments.slots.counts[slot] > list.count && cut > -HUGE_VALF)) break;
    done_from = from;
  }

  if (!conclude(arguments.batch, arguments.slots, slot, best[k - 1].key, thread == 0)) return;
  for (std::int64_t rank = thread; rank < arguments.batch.results.k; rank += Best::threads) {
    write_result(arguments.batch.results, arguments.rows.metric, list.query, rank,
                 best[static_cast<int>(rank)]);
  }
}

__global__ __launch_bounds__(team_kernel_threads) void all_kernel(const __grid_constant__ Arguments arguments,
                                                                  Entries entries) {
  const std::int64_t entry = min(grid_thread() / team_size, arguments.slots.count * entries.width - 1);
  const auto slot = static_cast<int>(entry / entries.width);
  const List list(arguments, slot);
  const auto place = static_cast<int>(entry % entries.width);
  Neighbor found = no_neighbor();
  if (place < list.count) found.row = list.row_of(list[place].position);
  const bool has_work = __any_sync(whole_warp, found.row >= 0) != 0;
  if (has_work && arguments.coded.codes != nullptr) {
    const double key = list.verify_code(found.row >= 0 ? list[place].position : 0).key;
    if (found.row >= 0) found.key = key;
  } else if (has_work) {
    list.with_keys<true>([&](auto key_of_row) {
      const double key = key_of_row(found.row);
      if (found.row >= 0) found.key = key;
    });
  }
  if (team_lane() == 0) entries.data[entry] = {found.key, found.row, slot};
}

/// A row of blocks to a query, whose teams take its candidates in turn.
__global__ __launch_bounds__(team_kernel_threads) void range_kernel(
    const __grid_constant__ Arguments arguments, int first_slot, Finds finds) {
  constexpr int teams = team_kernel_threads / team_size;
  follow_previous_kernel();
  const Batch& batch = arguments.batch;
  const int slot = first_slot + static_cast<int>(blockIdx.x);
  const List list(arguments, slot);
  const bool has_overflowed = arguments.slots.counts[slot] > list.count;
  if (blockIdx.y == 0 && threadIdx.x == 0 && batch.statuses[list.query] != Status::bad) {
    batch.statuses[list.query] = has_overflowed ? Status::open : Status::settled;
    batch.bars[list.query] = batch.limit;
    if (has_overflowed) batch.signals->any_open = 1;
  }
  if (has_overflowed) return;
  list.with_keys<true>([&](auto key_of_row) {
    for (auto place = static_cast<int>(blockIdx.y * teams + threadIdx.x / team_size);
         __any_sync(whole_warp, place < list.count) != 0; place += static_cast<int>(gridDim.y) * teams) {
      int row = place < list.count ? list.row_of(list[place].position) : -1;
      if (row >= 0 && !batch.selection.admits(list.query, row)) row = -1;
      const double key = key_of_row(row);
      if (row < 0 || !(key <= batch.limit) || team_lane() != 0) continue;
      const int entry = atomicAdd(finds.count, 1);
      if (entry < finds.room) finds.entries[entry] = {key, row, list.query};
    }
  });
}

}  // namespace

void verify_range(Queue queue, const Batch& batch, const Slots& slots, int first, int count,
                  const StoredRows& rows, const std::int32_t* order, const Finds& finds) {
  // A long list must not keep the chip waiting for one block.
  const int blocks_each = std::min(std::max(16 * queue.processors / count, 4), divide_up(slots.capacity, 64));
  launch_chained(range_kernel, queue, dim3(count, blocks_each), team_kernel_threads, 0,
                 Arguments{batch, slots, rows, order}, first, finds);
}

void verify_nearest(Queue queue, const Batch& batch, const Slots& slots, const StoredRows& rows,
                    const std::int32_t* order) {
  launch_chained(nearest_kernel, queue, blocks_for(slots.count, team_kernel_threads / team_size),
                 team_kernel_threads, 0, Arguments{batch, slots, rows, order});
}

void verify_best(Queue queue, const Batch& batch, const Slots& slots, const StoredRows& rows,
                 const std::int32_t* order, const CodedRows* coded) {
  with_best_neighbors(queue, slots.count, batch.k, rows.vectors.dimension, [&]<class Best>(Best*) {
    launch_chained(coded == nullptr ? best_kernel<Best, false> : best_kernel<Best, true>, queue, slots.count,
                   Best::threads, sizeof(Best),
                   Arguments{batch, slots, rows, order, coded == nullptr ? CodedRows{} : *coded});
  });
}

void verify_all(Queue queue, const Batch& batch, const Slots& slots, const StoredRows& rows,
                const std::int32_t* order, const CodedRows* coded, const Entries& entries) {
  launch(all_kernel, queue, blocks_for(slots.count * entries.width, team_kernel_threads / team_size),
         team_kernel_threads, 0,
         Arguments{batch, slots, rows, order, coded == nullptr ? CodedRows{} : *coded}, entries);
}

}  // namespace nearcode::kernels::cuda
