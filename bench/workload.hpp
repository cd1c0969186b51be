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
  template <class T>
  T* place(std::vector<T> values);

  std::vector<std::shared_ptr<void>> memory_;
};

}  // namespace nearcode::bench
