// The screen for sm_80 and later, on `mma.sync`.
//
// Tile: a block takes 128 queries and one split of the sweep. Each of its eight warps multiplies 16 queries
// by the tile's 128 rows, a slab at a time.
//
// Roles and barriers: every thread both copies and multiplies. Three stages are filled by `cp.async`, two
// slabs ahead; one __syncthreads a slab says both that a stage has landed and that the one before is free.
#include <cuda_pipeline_primitives.h>

#include "kernels/cuda/mma.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = mma_block_queries / warp_queries * warp_size;
constexpr int stages = 3;

template <class Score>
struct alignas(128) Stage {
  std::byte queries[mma_block_queries * slab_bytes];
  std::byte rows[tile_rows * slab_bytes];
  TileHeader<Score> header;  ///< with a tile's last slab
};

// The most that a block can have on compute capability 8.6.
static_assert(stages * sizeof(Stage<float>) <= 99 * 1024);

#if __CUDA_ARCH__ >= 800

template <int Bytes>
__device__ void copy_async(std::byte (&shared)[Bytes], const std::byte* global) {
#pragma unroll
  for (int first = 0; first < Bytes; first += threads * 16) {
    __pipeline_memcpy_async(shared + first + threadIdx.x * 16, global + first + threadIdx.x * 16, 16);
  }
}

#endif

template <class Epilogue, class Score, class Instruction>
__global__ __launch_bounds__(threads, 2) void mma_kernel(const __grid_constant__ Slots slots, PackedRows rows,
                                                         const __grid_constant__ Sweep sweep) {
#if __CUDA_ARCH__ >= 800
  extern __shared__ __align__(128) std::byte shared_bytes[];
  auto* ring = reinterpret_cast<Stage<Score>*>(shared_bytes);
  const int begin = sweep.split_begin(static_cast<int>(blockIdx.y));
  const int end = sweep.split_begin(static_cast<int>(blockIdx.y) + 1);
  const int slabs = rows.codes.slabs();

  int next_step = begin;
  int next_slab = 0;
  const auto fetch = [&](Stage<Score>& stage) {
    if (next_step < end) {
      copy_async(stage.queries, slots.codes.slab(blockIdx.x, next_slab));
      copy_async(stage.rows, rows.codes.slab(next_step, next_slab));
      if (++next_slab == slabs) {
        const auto* header = static_cast<const TileHeader<Score>*>(rows.headers) + next_step;
        if (threadIdx.x < sizeof *header / 16) {
          __pipeline_memcpy_async(reinterpret_cast<uint4*>(&stage.header) + threadIdx.x,
                                  reinterpret_cast<const uint4*>(header) + threadIdx.x, 16);
        }
        next_slab = 0, ++next_step;
      }
    }
    __pipeline_commit();
  };
  for (int stage = 0; stage < stages - 1; ++stage) fetch(ring[stage]);

  const auto warp_slot = static_cast<int>(grid_thread() / warp_size * warp_queries);
  const bool has_queries = warp_slot < slots.count;
  const ProductBound bound(slots, warp_slot);
  Epilogue epilogue(slots, sweep, warp_slot);
  int stage = 0;
  for (int step = begin; step < end; ++step) {
    Scores<Score> scores = {};
    for (int slab = 0; slab < slabs; ++slab, stage = (stage + 1) % stages) {
      __pipeline_wait_prior(stages - 2);
      __syncthreads();
      fetch(ring[(stage + stages - 1) % stages]);
      if (has_queries)
        mma::multiply_slab<Instruction>(scores, ring[stage].queries, ring[stage].rows,
                                        rows.codes.steps() - slab * (slab_bytes / step_bytes));
    }
    if (!has_queries) continue;
    Interval intervals[2];
    const TileHeader<Score>& header = ring[(stage + stages - 1) % stages].header;
    bound.apply(header, scores, intervals);
    add_tile(epilogue, scores, intervals, step, members_of(header));
  }
  epilogue.finish();
#else
  __trap();
#endif
}

}  // namespace

void screen_mma(Queue queue, const Slots& slots, const PackedRows& rows, Sweep sweep) {
  const int query_blocks = slots.padded / mma_block_queries;
  sweep.split_into(choose_splits(sweep, query_blocks, 2 * queue.processors));
  with_screen(
      rows.codes, sweep.epilogue, [&]<class Epilogue, class Score, class Bits>(Epilogue*, Score, Bits) {
        launch(mma_kernel<Epilogue, Score, std::conditional_t<Bits::value, mma::OfBits, mma::OfCodes>>, queue,
               dim3(query_blocks, sweep.splits), threads, stages * sizeof(Stage<Score>), slots, rows, sweep);
      });
}

}  // namespace nearcode::kernels::cuda
