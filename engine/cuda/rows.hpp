// The rows of a GPU's index: as the user gave them, and as the screens read them.
#pragma once

#include <array>
#include <mutex>

#include "engine/backend.hpp"
#include "engine/cuda/homes.hpp"

namespace nearcode::engine::cuda {

/// Whether a pass multiplies codes, and so needs a packed copy of the rows.
inline bool uses_codes(Precision precision) {
  return precision == Precision::int8 || precision == Precision::float16;
}

inline std::int64_t tile_bytes(const gpu::Codes& codes) { return gpu::tile_rows * codes.vector_bytes(); }

inline std::int64_t header_bytes(const gpu::Codes& codes) {
  return codes.precision == Precision::int8 ? sizeof(gpu::TileHeader<int>) : sizeof(gpu::TileHeader<float>);
}

class GpuRows final : public Backend {
 public:
  /// The GPU must be current.
  GpuRows(const Context& context, int ordinal, const Vectors& rows, const IndexShape& shape, bool borrow);

  [[nodiscard]] Vectors rows() const override { return stored_.vectors; }
  [[nodiscard]] std::unique_ptr<Searcher> searcher(const Context& context, const Job& job) const override;

  void repack(gpu::Queue queue);

  [[nodiscard]] const gpu::StoredRows& stored() const { return stored_; }
  [[nodiscard]] const gpu::DeviceFrame& frame() const { return frame_; }

  /// The layout of the copy in `precision`, without its memory.
  [[nodiscard]] gpu::PackedRows packed_layout(Precision precision) const;

  /// That copy, or null if there is no memory for it. One that few searches need is made when first asked
  /// for.
  [[nodiscard]] const gpu::PackedRows* packed(Precision precision, gpu::Queue queue) const;

  /// The home of what a pass in `precision` sweeps: the rows, or a copy that `packed` has returned.
  [[nodiscard]] Home home(Precision precision) const;

 private:
  struct Copy {
    Home home = Home::gpu;
    Block memory;
    gpu::PackedRows rows;
  };

  /// What the constructor has yet to fill.
  struct Arrays {
    std::byte* values = nullptr;  ///< null if the rows are borrowed
    double* centre = nullptr;
  };

  Arrays allocate(const Vectors& rows, bool borrow);
  [[nodiscard]] MemoryPool& pool(Home home) const { return home == Home::gpu ? *gpu_pool_ : *host_pool_; }
  [[nodiscard]] Copy& copy_in(Precision precision) const {
    return copies_.at(precision == Precision::int8 ? 0 : 1);
  }
  void check_and_frame(gpu::Queue queue, double* centre, std::byte* pinned);
  void put_in_order(gpu::Queue queue, std::byte* pinned);
  const gpu::PackedRows& pack(Precision precision, gpu::Queue queue, Searches searches) const;

  std::shared_ptr<MemoryPool> gpu_pool_;
  std::shared_ptr<MemoryPool> host_pool_;
  Block gpu_memory_;
  Block host_memory_;
  std::shared_ptr<const void> locked_pages_;  ///< of rows borrowed in host memory
  Home rows_home_ = Home::gpu;
  gpu::StoredRows stored_;
  gpu::DeviceFrame frame_;
  double* squares_ = nullptr;
  std::int32_t* order_ = nullptr;
  int tiles_ = 0;
  mutable std::mutex copies_mutex_;
  mutable std::array<Copy, 2> copies_;  ///< int8, float16
};

}  // namespace nearcode::engine::cuda
