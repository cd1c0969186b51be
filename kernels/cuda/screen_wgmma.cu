// The Hopper screen: one persistent block to a multiprocessor.
//
// Tile: up to four consumer warpgroups each multiply 64 queries by the same 128 rows, a slab at a time. Each
// waits for its own products and then runs the epilogue, while the others keep the tensor cores busy.
//
// Roles: one thread of the last warpgroup is the producer. It fills two rings of stages by bulk copies, one
// with slabs of queries and one with slabs of rows. An *item* is a block of queries and a split of the sweep.
// If all its slabs of queries fit in their ring they stay there for the item; otherwise they pass through it
// again for every tile.
//
// Barriers: a stage's `full` completes when its bytes have landed; its `empty` when every consumer warp has
// arrived. A tile's header travels with its last slab, whose stage is held until the header has been read.
#include "kernels/cuda/epilogues.cuh"
#include "kernels/cuda/hopper.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int warpgroup_threads = 128;
constexpr int warpgroup_queries = 64;
constexpr int most_consumers = 4;
constexpr int threads = (most_consumers + 1) * warpgroup_threads;
constexpr int most_query_stages = 20;
constexpr int most_row_stages = 12;
constexpr int least_row_stages = 4;

/// A slab of 64 vectors: the unit in which shared memory is dealt to the rings.
struct Panel {
  std::byte bytes[warpgroup_queries * slab_bytes];
};
constexpr int panels_per_tile = tile_rows / warpgroup_queries;

template <int Stages>
struct Barriers {
  hopper::Barrier full[Stages];
  hopper::Barrier empty[Stages];
};

/// As many as fit in 227 KiB beside the headers.
constexpr int panel_count(Precision precision) { return precision == Precision::int8 ? 28 : 27; }

template <class Score>
struct Shared {
  Panel panels[panel_count(std::is_same_v<Score, int> ? Precision::int8 : Precision::float16)];
  TileHeader<Score> headers[most_row_stages];
  Barriers<most_query_stages> queries;
  Barriers<most_row_stages> rows;
};

struct Tiling {
  int consumers;
  int slabs;
  int last_steps;  ///< in the last slab
  int query_stages;
  int row_stages;
  bool queries_stay;
  int query_blocks;
};

Tiling choose_tiling(const Codes& rows, int consumers, int padded_queries) {
  const int panels = panel_count(rows.precision);
  const int slabs = rows.slabs();
  const bool queries_stay = slabs * consumers + least_row_stages * panels_per_tile <= panels;
  // Spare stages let the next item's queries arrive early, as long as the rows keep six.
  const int spare = std::clamp((panels - 6 * panels_per_tile) / consumers - slabs, 0, slabs);
  const int query_stages = queries_stay ? slabs + spare : panels / (consumers + panels_per_tile);
  return {.consumers = consumers,
          .slabs = slabs,
          .last_steps = rows.steps() - (slabs - 1) * (slab_bytes / step_bytes),
          .query_stages = query_stages,
          .row_stages = std::min(most_row_stages, (panels - query_stages * consumers) / panels_per_tile),
          .queries_stay = queries_stay,
          .query_blocks = padded_queries / (consumers * warpgroup_queries)};
}

struct Arguments {
  Slots slots;
  PackedRows rows;
  Sweep sweep;
  Tiling tiling;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// A place in a ring, and the parity of the lap.
struct Cursor {
  int stage = 0;
  unsigned lap = 0;

  __device__ void advance(int stages) {
    if (++stage == stages) stage = 0, lap ^= 1U;
  }
};

/// Calls `function(query block, first step, end)` for this block's items. Blocks that run together share a
/// split, and so find its rows in L2.
template <class Function>
__device__ void for_each_item(const Arguments& arguments, Function function) {
  const int query_blocks = arguments.tiling.query_blocks;
  for (auto item = static_cast<int>(blockIdx.x); item < query_blocks * arguments.sweep.splits;
       item += static_cast<int>(gridDim.x)) {
    const int split = item / query_blocks;
    function(item % query_blocks, arguments.sweep.split_begin(split), arguments.sweep.split_begin(split + 1));
  }
}

template <class Score>
__device__ void produce(const Arguments& arguments, Shared<Score>& shared) {
  const Tiling& tiling = arguments.tiling;
  Panel* row_panels = shared.panels + tiling.query_stages * tiling.consumers;
  const unsigned query_bytes = tiling.consumers * sizeof(Panel);
  constexpr unsigned row_bytes = panels_per_tile * sizeof(Panel);
  Cursor query;
  Cursor row;
  for_each_item(arguments, [&](int query_block, int begin, int end) {
#pragma unroll 1
    for (int step = begin; step < end; ++step) {
      const int tile = arguments.sweep.tile(step);
#pragma unroll 1
      for (int slab = 0; slab < tiling.slabs; ++slab) {
        if (step == begin || !tiling.queries_stay) {
          hopper::Barrier& full = shared.queries.full[query.stage];
          hopper::wait(shared.queries.empty[query.stage], query.lap ^ 1U);
          hopper::expect_bytes(full, query_bytes);
          hopper::bulk_copy(shared.panels + query.stage * tiling.consumers,
                            arguments.slots.codes.slab(query_block, slab), query_bytes, full);
          query.advance(tiling.query_stages);
        }
        const bool is_last = slab == tiling.slabs - 1;
        hopper::Barrier& full = shared.rows.full[row.stage];
        hopper::wait(shared.rows.empty[row.stage], row.lap ^ 1U);
        hopper::expect_bytes(full, row_bytes + (is_last ? sizeof(TileHeader<Score>) : 0));
        hopper::bulk_copy(row_panels + row.stage * panels_per_tile, arguments.rows.codes.slab(tile, slab),
                          row_bytes, full);
        if (is_last) {
          hopper::bulk_copy(shared.headers + row.stage,
                            static_cast<const TileHeader<Score>*>(arguments.rows.headers) + tile,
                            sizeof(TileHeader<Score>), full);
        }
        row.advance(tiling.row_stages);
      }
    }
  });
}

template <int Steps, class Score>
__device__ void multiply_slab(Scores<Score>& scores, unsigned queries, unsigned rows, int add) {
  hopper::begin_multiplying();
#pragma unroll
  for (int step = 0; step < Steps; ++step) {
    const unsigned offset = step * step_bytes / 16;
    hopper::multiply(scores.values, queries + offset, rows + offset, step == 0 ? add : 1);
  }
  hopper::finish_multiplying(scores.values);
}

__device__ void release(hopper::Barrier& empty) {
  if (warp_lane() == 0) ::cuda::ptx::mbarrier_arrive(&empty);
}

template <class Epilogue, class Score>
__device__ void consume(const Arguments& arguments, Shared<Score>& shared, int consumer) {
  constexpr unsigned panel_size = sizeof(Panel) / 16;
  const Tiling& tiling = arguments.tiling;
  const unsigned query_panels = hopper::matrix_address(shared.panels) + consumer * panel_size;
  const unsigned row_panels = hopper::matrix_address(shared.panels + tiling.query_stages * tiling.consumers);
  Cursor first_query;
  Cursor row;
  Scores<Score> scores;
  for_each_item(arguments, [&](int query_block, int begin, int end) {
    const auto warp = static_cast<int>(threadIdx.x / warp_size);
    const int warp_slot = query_block * tiling.consumers * warpgroup_queries + warp * warp_queries;
    const ProductBound bound(arguments.slots, warp_slot);
    Epilogue epilogue(arguments.slots, arguments.sweep, warp_slot);
#pragma unroll 1
    for (int step = begin; step < end; ++step) {
      const bool queries_arrive = step == begin || !tiling.queries_stay;
      const bool queries_leave = step == end - 1 || !tiling.queries_stay;
      Cursor query = first_query;
#pragma unroll 1
      for (int slab = 0;; ++slab) {
        const bool is_last = slab == tiling.slabs - 1;
        const unsigned queries = query_panels + query.stage * tiling.consumers * panel_size;
        const unsigned rows = row_panels + row.stage * panels_per_tile * panel_size;
        if (queries_arrive) hopper::wait(shared.queries.full[query.stage], query.lap);
        hopper::wait(shared.rows.full[row.stage], row.lap);
        if (!is_last || tiling.last_steps > 2) {
          multiply_slab<4>(scores, queries, rows, slab);
        } else if (tiling.last_steps == 2) {
          multiply_slab<2>(scores, queries, rows, slab);
        } else {
          multiply_slab<1>(scores, queries, rows, slab);
        }
        if (queries_leave) release(shared.queries.empty[query.stage]);
        query.advance(tiling.query_stages);
        if (is_last) break;
        release(shared.rows.empty[row.stage]);
        row.advance(tiling.row_stages);
      }
      if (queries_leave) first_query = query;

      Interval intervals[2];
      bound.apply(shared.headers[row.stage], scores, intervals);
      __syncwarp();
      release(shared.rows.empty[row.stage]);
      row.advance(tiling.row_stages);
      epilogue.add(scores, intervals, step);
    }
    epilogue.finish();
  });
}

template <int Stages>
__device__ void start_barriers(Barriers<Stages>& barriers, int consumer_warps) {
  if (threadIdx.x >= Stages) return;
  ::cuda::ptx::mbarrier_init(barriers.full + threadIdx.x, 1);
  ::cuda::ptx::mbarrier_init(barriers.empty + threadIdx.x, consumer_warps);
  ::cuda::ptx::fence_proxy_async();
}

#endif

template <class Epilogue, class Score>
__global__ __launch_bounds__(threads, 1) void wgmma_kernel(const __grid_constant__ Arguments arguments) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) std::byte shared_bytes[];
  auto& shared = *reinterpret_cast<Shared<Score>*>(shared_bytes);
  const int consumer_warps = arguments.tiling.consumers * warpgroup_threads / warp_size;
  start_barriers(shared.queries, consumer_warps);
  start_barriers(shared.rows, consumer_warps);
  __syncthreads();

  // The shuffle tells the compiler that the whole warp takes one branch.
  const int warpgroup = __shfl_sync(whole_warp, static_cast<int>(threadIdx.x / warpgroup_threads), 0);
  if (warpgroup == most_consumers) {
    hopper::lower_registers<32>();
    if (threadIdx.x % warpgroup_threads == 0) produce(arguments, shared);
  } else {
    hopper::raise_registers<112>();
    if (warpgroup < arguments.tiling.consumers) consume<Epilogue>(arguments, shared, warpgroup);
  }
#else
  __trap();
#endif
}

}  // namespace

int wgmma_block_queries(const Codes& rows, std::int64_t queries) {
  // Queries that stay spare L2 more than further consumers do, down to two of them.
  const int staying = (panel_count(rows.precision) - least_row_stages * panels_per_tile) / rows.slabs();
  const int most = staying >= 2 ? std::min(staying, most_consumers) : most_consumers;
  const std::int64_t needed = divide_up<std::int64_t>(queries, warpgroup_queries);
  return static_cast<int>(divide_up(needed, divide_up<std::int64_t>(needed, most))) * warpgroup_queries;
}

void screen_wgmma(Queue queue, const Slots& slots, const PackedRows& rows, Sweep sweep) {
  const Tiling tiling =
      choose_tiling(rows.codes, slots.codes.block_vectors / warpgroup_queries, slots.padded);
  sweep.splits = choose_splits(sweep, tiling.query_blocks, queue.processors);
  const int blocks = std::min(queue.processors, tiling.query_blocks * sweep.splits);
  with_screen(rows.codes.precision, sweep.epilogue, [&]<class Epilogue, class Score>(Epilogue*, Score) {
    static_assert(sizeof(Shared<Score>) <= 227 * 1024);
    launch(wgmma_kernel<Epilogue, Score>, queue, blocks, threads, sizeof(Shared<Score>),
           Arguments{slots, rows, sweep, tiling});
  });
}

}  // namespace nearcode::kernels::cuda
