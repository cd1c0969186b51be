#include "engine/cuda/row_lists.hpp"

#include "engine/cuda/transfer.hpp"
#include "kernels/cuda/selection.hpp"

namespace nearcode::engine::cuda {
namespace {

using kernels::RowList;

/// Calls `launch(queue)` with the site's GPU current.
template <class Launch>
void on_gpu(const Site& site, const Launch& launch) {
  const Gpu& gpu = Gpu::of(site.context(), site.device().ordinal);
  const DeviceScope scope(site.device().ordinal);
  launch(gpu.queue(site.context().stream()));
}

}  // namespace

std::int32_t list_passing(const Site& site, RowList rows, const std::uint32_t* mask, std::int32_t* to) {
  const auto space =
      site.array<std::byte>(static_cast<std::int64_t>(gpu::select_space_bytes(rows.count)), "a filter");
  std::int32_t count = 0;
  on_gpu(site, [&](gpu::Queue queue) {
    const Gpu::BorrowedStation station = Gpu::of(site.context(), site.device().ordinal).borrow_station();
    StreamGuard guard(queue.stream);
    gpu::list_passing(queue, rows, mask, to, &station->signals()->count, space.data());
    guard.wait();
    count = station->signals()->count;
  });
  return count;
}

void mark_rows(const Site& site, RowList rows, std::uint32_t* mask, std::int64_t words) {
  on_gpu(site, [&](gpu::Queue queue) { gpu::mark_rows(queue, rows, mask, words); });
}

void gather_rows(const Site& site, const Vectors& from, RowList rows, void* to) {
  on_gpu(site, [&](gpu::Queue queue) {
    check_on_device("vectors", from.data, site.device());
    check_on_device("results", to, site.device());
    gpu::gather_rows(queue, from, rows, to);
  });
}

void rename_rows(const Site& site, RowList rows, std::int64_t* ids, std::int64_t count) {
  on_gpu(site, [&](gpu::Queue queue) { gpu::rename_rows(queue, rows, ids, count); });
}

}  // namespace nearcode::engine::cuda
