#include "engine/cuda/screen.hpp"

#include <algorithm>

namespace nearcode::engine::cuda {

void Screen::run(const gpu::Sweep& sweep) const {
  if (route == Route::wgmma) return gpu::screen_wgmma(queue, slice.slots, *packed, sweep);
  if (route == Route::mma) return gpu::screen_mma(queue, slice.slots, *packed, sweep);
  if (route == Route::direct) return gpu::screen_direct(queue, batch, slice.slots, stored, sweep);

  const int length = static_cast<int>(slice.chunk) / sweep.steps_per_bin * sweep.steps_per_bin;
  for (gpu::Sweep part = sweep; part.begin < sweep.end; part.begin = part.end) {
    part.end = std::min(sweep.end, part.begin + length);
    station.cublas().multiply(queue.stream, slice.cublas_space, slice.slots, *packed, part, slice.products);
    gpu::screen_dense(queue, slice.slots, *packed, slice.products, part);
  }
}

}  // namespace nearcode::engine::cuda
