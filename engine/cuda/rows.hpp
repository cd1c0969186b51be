// The rows of an index on a GPU: as the user gave them, and as the screens read them.
#pragma once

#include <array>
#include <mutex>

#include "engine/backend.hpp"
#include "engine/cuda/runtime.hpp"

namespace nearcode::engine::cuda {

/// Whether a pass multiplies codes, and so needs a packed copy of the rows.
inline bool uses_codes(Precision precision) {
  return precision == Precision::int8 || precision == Precision::float16;
}

class GpuRows final : public Backend {
 public:
  /// The GPU must be current.
  GpuRows(const Context& context, int ordinal, const Vectors& rows, const IndexShape& shape, bool borrow);

  [[nodiscard]] std::unique_ptr<Searcher> searcher(const Context& context, const Job& job) const override;

  [[nodiscard]] const gpu::StoredRows& stored() const { return stored_; }
  [[nodiscard]] const gpu::DeviceFrame& frame() const { return frame_; }

  /// The layout of the copy in `precision`, without its memory.
  [[nodiscard]] gpu::PackedRows packed_layout(Precision precision) const;

  /// That copy, or null if there is no memory for it. One that few searches need is made when first asked
  /// for.
  [[nodiscard]] const gpu::PackedRows* packed(Precision precision, gpu::Queue queue) const;

 private:
  struct Copy {
    Block memory;
    gpu::PackedRows rows;
  };

  void check_and_frame(const Context& context, gpu::Queue queue, double* squares, double* centre);
  void put_in_order(gpu::Queue queue);
  const gpu::PackedRows& pack(Precision precision, gpu::Queue queue) const;

  std::shared_ptr<MemoryPool> pool_;
  Block memory_;
  gpu::StoredRows stored_;
  gpu::DeviceFrame frame_;
  std::int32_t* order_ = nullptr;
  int tiles_ = 0;
  mutable std::mutex copies_mutex_;
  mutable std::array<Copy, 2> copies_;  ///< int8, float16
};

}  // namespace nearcode::engine::cuda
