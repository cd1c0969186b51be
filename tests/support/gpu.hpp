// What a caller of nearcode does with the CUDA runtime. It exists only in builds with CUDA.
#pragma once

#include <cstddef>
#include <memory>

#include "nearcode/context.hpp"
#include "nearcode/views.hpp"

namespace nearcode::tests {

class DeviceMemory {
 public:
  /// A copy of host memory, complete on return.
  DeviceMemory(const void* host, std::size_t bytes);

  [[nodiscard]] void* data() const { return data_.get(); }
  void copy_from(const void* host) const;
  void copy_to(void* host) const;

 private:
  std::shared_ptr<void> data_;
  std::size_t bytes_;
};

struct DeviceTable {
  explicit DeviceTable(const Vectors& dense)
      : memory(dense.data, dense.rows * dense.dimension * size_of(dense.type)),
        view(memory.data(), dense.type, dense.rows, dense.dimension, Device::cuda()) {}

  DeviceMemory memory;
  Vectors view;
};

/// A stream that the default stream does not wait for.
class Stream {
 public:
  Stream();

  [[nodiscard]] CUstream_st* get() const { return stream_.get(); }

  /// Queues a pause of a millisecond, then a copy within the device. It does not wait for either.
  void copy_late(const void* from, std::size_t bytes, void* to) const;

 private:
  std::shared_ptr<CUstream_st> stream_;
};

}  // namespace nearcode::tests
