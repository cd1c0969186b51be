// Sends a sweep to the screen of a route, a chunk at a time if it has to be.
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

 private:
  void multiply(const gpu::PackedRows& rows, const gpu::Sweep& part) const;
};

}  // namespace nearcode::engine::cuda
