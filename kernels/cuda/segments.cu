// A thread to an id, a warp to a row, a team to a list, and a thread to an entry of a list. The arithmetic is
// shared with the CPU.
#include "kernels/cuda/segments.hpp"
#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = 256;

__global__ void mark_kernel(Marking marking, int* passing) {
  std::int32_t row = -1;
  if (grid_thread() < marking.count) marking.of_rows.find(marking.ids + grid_thread(), 1, &row);
  bool has_changed = false;
  if (is_live(marking.live, row)) {
    std::uint32_t* word = marking.bits + row / mask_word_rows;
    const std::uint32_t bit = bit_of(row);
    has_changed = ((marking.sets ? ~atomicOr(word, bit) : atomicAnd(word, ~bit)) & bit) != 0;
  }
  const int changed = __syncthreads_count(static_cast<int>(has_changed));
  if (threadIdx.x == 0 && changed > 0) atomicAdd(passing, marking.sets ? changed : -changed);
}

__global__ void copy_kernel(const __grid_constant__ RowCopy copy) {
  const std::int64_t row = grid_thread() / warp_size;
  if (row < copy.count) copy.copy(row, warp_lane(), warp_size);
}

__global__ void merge_lists_kernel(const __grid_constant__ Merge merge) {
  const std::int64_t query = grid_thread() / merge.columns;
  if (query < merge.results.queries) merge.place(query, grid_thread() % merge.columns);
}

__global__ void exclude_kernel(const __grid_constant__ Exclusion exclusion) {
  const std::int64_t query = grid_thread() / team_size;
  if (query < exclusion.to.queries) exclusion.copy(query, team_lane(), team_size);
}

}  // namespace

void mark_ids(Queue queue, const Marking& marking, int* passing) {
  launch(mark_kernel, queue, blocks_for(marking.count, threads), threads, 0, marking, passing);
}

void copy_rows(Queue queue, const RowCopy& copy) {
  launch(copy_kernel, queue, blocks_for(copy.count, threads / warp_size), threads, 0, copy);
}

void merge_lists(Queue queue, const Merge& merge) {
  launch(merge_lists_kernel, queue, blocks_for(merge.results.queries * merge.columns, threads), threads, 0,
         merge);
}

void exclude_own_ids(Queue queue, const Exclusion& exclusion) {
  launch(exclude_kernel, queue, blocks_for(exclusion.to.queries, threads / team_size), threads, 0, exclusion);
}

}  // namespace nearcode::kernels::cuda
