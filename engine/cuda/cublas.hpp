// cuBLAS, loaded at first use so that the library runs where it is not installed.
#pragma once

#include <memory>

#include "kernels/cuda/launch.hpp"

namespace nearcode::engine::cuda {

class Cublas {
 public:
  /// What it is given of a search's scratch, so that it allocates none.
  static constexpr std::size_t workspace_bytes = 1U << 20U;

  /// Throws DeviceError if the library cannot be loaded.
  Cublas();
  ~Cublas();

  /// Writes the products of the slots' codes and the sweep's tiles, as `screen_dense` reads them.
  void multiply(cudaStream_t stream, std::byte* workspace, const kernels::cuda::Slots& slots,
                const kernels::cuda::PackedRows& rows, const kernels::cuda::Sweep& sweep, float* products);

 private:
  struct Library;
  std::unique_ptr<Library> library_;
};

}  // namespace nearcode::engine::cuda
