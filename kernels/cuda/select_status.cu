// Compacts a batch's queries by their status.
#include <thrust/iterator/counting_iterator.h>

#include <cub/device/device_select.cuh>

#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {
namespace {

struct HasStatus {
  const Status* statuses;
  Status wanted;

  __device__ bool operator()(std::int32_t query) const { return statuses[query] == wanted; }
};

}  // namespace

/// Eight bytes for each of CUB's tiles, which hold at least 128, and some padding.
std::size_t select_space_bytes(std::int64_t queries) { return queries / 8 + 4096; }

void select_status(Queue queue, const Batch& batch, Status status, std::int32_t* list, std::byte* space) {
  std::size_t bytes = select_space_bytes(batch.queries.rows);
  check(cub::DeviceSelect::If(space, bytes, thrust::counting_iterator<std::int32_t>(0), list,
                              &batch.signals->count, batch.queries.rows, HasStatus{batch.statuses, status},
                              queue.stream),
        "to list the open queries");
}

}  // namespace nearcode::kernels::cuda
