// The data that a benchmark works on, in the memory of the device that it measures.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "nearcode/index.hpp"

namespace nearcode::bench {

struct Shape {
  const char* name;
  std::vector<float> (*generate)(std::int64_t rows, std::int64_t dimension, std::uint64_t seed);
  std::int64_t rows;
  std::int64_t dimension;
  std::int64_t queries;
  std::int64_t k;

  friend bool operator==(const Shape&, const Shape&) = default;
};

/// Arrays in the memory of one device, which last as long as it does.
class PlacedMemory {
 public:
  explicit PlacedMemory(Device device) : device_(device) {}

  template <class T>
  T* place(std::vector<T> values) {
    const auto kept = std::make_shared<std::vector<T>>(std::move(values));
    return static_cast<T*>(keep({kept, kept->data()}, kept->size() * sizeof(T)));
  }

  /// Until the work that is queued on the device is done.
  void wait() const;

 private:
  void* keep(std::shared_ptr<void> host, std::size_t bytes);

  Device device_;
  std::vector<std::shared_ptr<void>> arrays_;
};

class Workload {
 public:
  Workload(const Shape& shape, Device device);

  /// Data takes seconds to make, so the last workload is kept. The next call may end its life.
  static const Workload& of(const Shape& shape, Device device);

  Shape shape;
  Device device;
  Vectors rows;
  Vectors queries;
  Results results;

 private:
  PlacedMemory memory_;
};

}  // namespace nearcode::bench
