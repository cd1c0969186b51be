// Sends a sweep to the screen of a route.
#pragma once

#include "engine/cuda/scratch.hpp"

namespace nearcode::engine::cuda {

struct Screen {
  Route route;
  gpu::Queue queue;
  Station& station;
  const gpu::Batch& batch;
  const PassLayout::Scratch& slice;
  const gpu::StoredRows& stored;
  const gpu::PackedRows* packed;  ///< null on the direct route

  void run(const gpu::Sweep& sweep) const;
};

}  // namespace nearcode::engine::cuda
