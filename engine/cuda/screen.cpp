#include "engine/cuda/screen.hpp"

#include <algorithm>

#include "kernels/cuda/selection.hpp"

namespace nearcode::engine::cuda {

void Screen::run(const gpu::Sweep& sweep) const {
  const auto chunk = static_cast<int>(slice.chunk);
  const int steps = sweep.end - sweep.begin;
  const int length = chunk == 0 || chunk >= steps ? steps : chunk / sweep.steps_per_bin * sweep.steps_per_bin;
  Feed feed(station, queue.stream, slice.buffers);
  for (int begin = sweep.begin; begin < sweep.end; begin += length) {
    gpu::Sweep part = sweep;
    part.begin = begin;
    part.end = std::min(sweep.end, begin + length);
    if (route == Route::direct) {
      const gpu::StoredRows rows = feed.bring(stored, part);
      gpu::screen_direct(queue, batch, slice.slots, rows, part);
    } else {
      gpu::PackedRows rows = feed.bring(*packed, part);
      if (batch.selection.mask != nullptr) {
        void* headers = slice.masked_headers == nullptr ? rows.headers : slice.masked_headers;
        gpu::mask_tiles(queue, rows, part.begin, part.end, batch.selection.mask, headers);
        rows.headers = headers;
      }
      multiply(rows, part);
    }
  }
}

void Screen::multiply(const gpu::PackedRows& rows, const gpu::Sweep& part) const {
  if (route == Route::wgmma) return gpu::screen_wgmma(queue, slice.slots, rows, part);
  if (route == Route::mma) return gpu::screen_mma(queue, slice.slots, rows, part);
  station.cublas().multiply(queue.stream, slice.cublas_space, slice.slots, rows, part, slice.products);
  gpu::screen_dense(queue, slice.slots, rows, slice.products, part);
}

}  // namespace nearcode::engine::cuda
