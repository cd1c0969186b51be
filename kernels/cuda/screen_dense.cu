// Runs the epilogues over a matrix of products that cuBLAS has written. Each warp reads 16 queries by 128
// rows at a time, straight into the layout that the tensor-core screens have in their accumulators.
#include "kernels/cuda/epilogues.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = dense_block_queries / warp_queries * warp_size;

template <class Epilogue>
__global__ __launch_bounds__(threads, 4) void dense_kernel(const __grid_constant__ Slots slots,
                                                           PackedRows rows,
                                                           const float* __restrict__ products,
                                                           const __grid_constant__ Sweep sweep) {
  const auto warp_slot = static_cast<int>(grid_thread() / warp_size * warp_queries);
  if (warp_slot >= slots.count) return;
  const ProductBound bound(slots, warp_slot);
  Epilogue epilogue(slots, sweep, warp_slot);
  const int end = sweep.split_begin(static_cast<int>(blockIdx.y) + 1);
  for (int step = sweep.split_begin(static_cast<int>(blockIdx.y)); step < end; ++step) {
    Scores<float> scores;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const std::int64_t tile =
          std::int64_t{slot_of_side(warp_slot, side)} * (sweep.end - sweep.begin) + step - sweep.begin;
#pragma unroll
      for (int member = 0; member < group_rows; member += 2) {
        const float2 pair =
            *reinterpret_cast<const float2*>(products + tile * tile_rows + row_in_tile(member));
        scores.at(side, member) = pair.x;
        scores.at(side, member + 1) = pair.y;
      }
    }
    Interval intervals[2];
    bound.apply(static_cast<const TileHeader<float>*>(rows.headers)[step], scores, intervals);
    epilogue.add(scores, intervals, step);
  }
  epilogue.finish();
}

}  // namespace

void screen_dense(Queue queue, const Slots& slots, const PackedRows& rows, const float* products,
                  Sweep sweep) {
  const int query_blocks = slots.padded / dense_block_queries;
  sweep.split_into(choose_splits(sweep, query_blocks, 4 * queue.processors));
  with_epilogue(sweep.epilogue, [&]<class Epilogue>(Epilogue*) {
    launch(dense_kernel<Epilogue>, queue, dim3(query_blocks, sweep.splits), threads, 0, slots, rows, products,
           sweep);
  });
}

}  // namespace nearcode::kernels::cuda
