// Computes the float64 keys of the candidates that matter, a team to each, and writes the proven answers.
#include "kernels/cuda/best.cuh"
#include "kernels/cuda/select.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int team_kernel_threads = 128;

struct Arguments {
  Batch batch;
  Slots slots;
  StoredRows rows;
  const std::int32_t* order;
};

/// One slot's candidates.
class List {
 public:
  __device__ List(const Arguments& arguments, int slot)
      : arguments_(arguments),
        slot_(slot),
        query(query_in(arguments.batch, arguments.slots, slot)),
        count(min(arguments.slots.counts[slot], arguments.slots.capacity)) {}

  __device__ Candidate operator[](int place) const {
    return arguments_.slots.candidates[std::int64_t{slot_} * arguments_.slots.capacity + place];
  }

  /// -1 for a place that pads a tile.
  __device__ int row_of(Candidate candidate) const {
    return arguments_.order == nullptr ? candidate.position : arguments_.order[candidate.position];
  }

  /// A candidate whose upper end is below this loses to a row with `key`.
  __device__ float cut_for(double key) const { return score_floor(arguments_.slots.scales[slot_], key); }

  /// By a team.
  template <class Row>
  __device__ double key(int row) const {
    const StoredRows& rows = arguments_.rows;
    const Row* values = static_cast<const Row*>(rows.vectors.data) + row * rows.vectors.row_stride;
    const auto dimension = static_cast<int>(rows.vectors.dimension);
    const double sum = with_query(arguments_.batch.queries, query, [&](const auto* query_values) {
      return is_euclidean(rows.metric) ? team_sum(AddSquaredDifference(), query_values, values, dimension)
                                       : team_sum(AddProduct(), query_values, values, dimension);
    });
    if (rows.metric != Metric::cosine) return key_of(rows.metric, sum, 0, 0);
    return key_of(rows.metric, sum, arguments_.slots.squares[slot_], rows.squares[row]);
  }

  /// Calls `function` with a null pointer to the rows' element type.
  template <class Function>
  __device__ void with_row_type(Function function) const {
    with_elements(nullptr, arguments_.rows.vectors.type, function);
  }

 private:
  const Arguments& arguments_;
  int slot_;

 public:
  const int query;
  const int count;
};

/// Starts a vector on its way from memory, up to its first kilobyte. By a team.
__device__ void prefetch(const Vectors& vectors, int vector) {
  with_query(vectors, vector, [&](const auto* values) {
    const auto first = static_cast<std::int64_t>(team_lane() * 128 / sizeof *values);
    if (first < vectors.dimension) asm volatile("prefetch.global.L2 [%0];" ::"l"(values + first));
  });
}

__global__ __launch_bounds__(team_kernel_threads) void nearest_kernel(
    const __grid_constant__ Arguments arguments) {
  const auto slot = static_cast<int>(grid_thread() / team_size);
  if (slot >= arguments.slots.count) return;
  const List list(arguments, slot);
  prefetch(arguments.batch.queries, list.query);
  Neighbor best = no_neighbor();
  list.with_row_type([&]<class Row>(const Row*) {
    for (int place = 0; place < list.count; ++place) {
      const Candidate candidate = list[place];
      if (place > 0 && candidate.upper < list.cut_for(best.key)) continue;
      const int row = list.row_of(candidate);
      const Neighbor found = {list.key<Row>(row), row};
      if (found < best) best = found;
    }
  });
  if (!conclude(arguments.batch, arguments.slots, slot, best.key, team_lane() == 0)) return;
  for (std::int64_t rank = team_lane(); rank < arguments.batch.results.k; rank += team_size) {
    write_result(arguments.batch.results, arguments.rows.metric, list.query, rank,
                 rank == 0 ? best : no_neighbor());
  }
}

/// A block to a query. It verifies the candidates in rounds, from the highest upper ends down, until the k-th
/// exact score is above all the rest.
template <class Best>
__global__ __launch_bounds__(Best::threads, 1024 / Best::threads) void best_kernel(
    const __grid_constant__ Arguments arguments) {
  __shared__ Best best;
  __shared__ WarpSelect select;
  __shared__ float pivot;
  const auto slot = static_cast<int>(blockIdx.x);
  const auto thread = static_cast<int>(threadIdx.x);
  const int k = arguments.batch.k;
  const List list(arguments, slot);
  const auto verify = [&](Neighbor* neighbors, int count) {
    list.with_row_type([&]<class Row>(const Row*) {
      for (int i = thread / team_size; i < count; i += Best::threads / team_size) {
        const double key = list.key<Row>(neighbors[i].row);
        if (team_lane() == 0) neighbors[i].key = key;
      }
    });
  };
  best.start();

  float cut = -HUGE_VALF;
  float done_from = nanf("");  // no upper end is at or above it
  for (int wanted = k + k / 16 + 4;; wanted = 2 * wanted + 64) {
    if (thread < warp_size) {
      const float found =
          select.largest([&](int i) { return list[i].upper; }, list.count, wanted, wanted / 16 + 2);
      if (thread == 0) pivot = found;
    }
    __syncthreads();
    const float from = pivot;
    int place = thread;
    const auto next = [&](Neighbor& neighbor) {
      while (place < list.count) {
        const Candidate candidate = list[place];
        place += Best::threads;
        if (candidate.upper < fmaxf(from, cut) || candidate.upper >= done_from) continue;
        neighbor.row = list.row_of(candidate);
        if (neighbor.row >= 0) return true;
      }
      return false;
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
  const std::int64_t entry = grid_thread() / team_size;
  const auto slot = static_cast<int>(entry / entries.width);
  if (slot >= arguments.slots.count) return;
  const List list(arguments, slot);
  const auto place = static_cast<int>(entry % entries.width);
  Neighbor found = no_neighbor();
  if (place < list.count) found.row = list.row_of(list[place]);
  if (found.row >= 0)
    list.with_row_type([&]<class Row>(const Row*) { found.key = list.key<Row>(found.row); });
  if (team_lane() == 0) entries.data[entry] = {found.key, found.row, slot};
}

}  // namespace

void verify_nearest(Queue queue, const Batch& batch, const Slots& slots, const StoredRows& rows,
                    const std::int32_t* order) {
  launch(nearest_kernel, queue, blocks_for(slots.count, team_kernel_threads / team_size), team_kernel_threads,
         0, Arguments{batch, slots, rows, order});
}

void verify_best(Queue queue, const Batch& batch, const Slots& slots, const StoredRows& rows,
                 const std::int32_t* order) {
  with_best_neighbors(batch.k, [&]<class Best>(Best*) {
    launch(best_kernel<Best>, queue, slots.count, Best::threads, 0, Arguments{batch, slots, rows, order});
  });
}

void verify_all(Queue queue, const Batch& batch, const Slots& slots, const StoredRows& rows,
                const std::int32_t* order, const Entries& entries) {
  launch(all_kernel, queue, blocks_for(slots.count * entries.width, team_kernel_threads / team_size),
         team_kernel_threads, 0, Arguments{batch, slots, rows, order}, entries);
}

}  // namespace nearcode::kernels::cuda
