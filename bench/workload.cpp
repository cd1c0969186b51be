#include "bench/workload.hpp"

#include <optional>
#include <utility>

#include "tests/support/gpu.hpp"

namespace nearcode::bench {

template <class T>
T* Workload::place(std::vector<T> values) {
#ifdef NEARCODE_HAS_CUDA
  if (device.is_cuda()) {
    const auto copy = std::make_shared<tests::DeviceMemory>(values.data(), values.size() * sizeof(T));
    memory_.push_back(copy);
    return static_cast<T*>(copy->data());
  }
#endif
  const auto kept = std::make_shared<std::vector<T>>(std::move(values));
  memory_.push_back(kept);
  return kept->data();
}

Workload::Workload(const Shape& shape, Device device) : shape(shape), device(device) {
  const auto vectors = [&](std::int64_t count, std::uint64_t seed) {
    return Vectors(place(shape.generate(count, shape.dimension, seed)), ElementType::float32, count,
                   shape.dimension, device);
  };
  rows = vectors(shape.rows, 1);
  queries = vectors(shape.queries, 2);
  results = {place(std::vector<float>(shape.queries * shape.k)),
             place(std::vector<std::int64_t>(shape.queries * shape.k)), shape.queries, shape.k, device};
}

const Workload& Workload::of(const Shape& shape, Device device) {
  static std::optional<Workload> last;
  if (!last || last->shape != shape || last->device != device) last.emplace(shape, device);
  return *last;
}

}  // namespace nearcode::bench
