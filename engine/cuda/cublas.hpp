// cuBLAS, loaded at first use so that the library runs where it is not installed.
#pragma once

#include <memory>
#include <span>

#include "kernels/cuda/launch.hpp"

namespace nearcode::kernels {
struct Tile;
}

namespace nearcode::engine::cuda {

class Cublas {
 public:
  /// What it is given of a search's scratch, so that it allocates none.
  static constexpr std::size_t workspace_bytes = 1U << 20U;

  static bool is_installed();

  /// Throws DeviceError if the library cannot be loaded.
  Cublas();
  ~Cublas();

  /// Writes the products of the slots' codes and the sweep's tiles, as `screen_dense` reads them.
  void multiply(cudaStream_t stream, std::byte* workspace, const kernels::cuda::Slots& slots,
                const kernels::cuda::PackedRows& rows, const kernels::cuda::Sweep& sweep, float* products);

  /// Whether the strides suit it, as those of a dense matrix, its transpose, and any block of either do.
  static bool can_read(const VectorSets& sets);

  /// Writes, or adds, the products of each row of `a[p]` with each row of `b[p]`, all of the tile's type.
  void multiply(cudaStream_t stream, std::span<std::byte> workspace, const VectorSets& a, const VectorSets& b,
                const kernels::Tile& tile, bool adds);

 private:
  struct Library;
  std::unique_ptr<Library> library_;
};

}  // namespace nearcode::engine::cuda
