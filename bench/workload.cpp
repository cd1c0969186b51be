#include "bench/workload.hpp"

#include <optional>
#include <utility>

#ifdef NEARCODE_HAS_CUDA
#include <cuda_runtime_api.h>

#include "tests/support/gpu.hpp"
#endif

namespace nearcode::bench {

void* PlacedMemory::keep(std::shared_ptr<void> host, [[maybe_unused]] std::size_t bytes) {
#ifdef NEARCODE_HAS_CUDA
  if (device_.is_cuda()) {
    const auto copy = std::make_shared<tests::DeviceMemory>(host.get(), bytes);
    return arrays_.emplace_back(copy, copy->data()).get();
  }
#endif
  return arrays_.emplace_back(std::move(host)).get();
}

void PlacedMemory::wait() const {
#ifdef NEARCODE_HAS_CUDA
  if (device_.is_cuda()) cudaDeviceSynchronize();
#endif
}

Workload::Workload(const Shape& shape, Device device) : shape(shape), device(device), memory_(device) {
  const auto vectors = [&](std::int64_t count, std::uint64_t seed) {
    return Vectors(memory_.place(shape.generate(count, shape.dimension, seed)), ElementType::float32, count,
                   shape.dimension, device);
  };
  rows = vectors(shape.rows, 1);
  queries = vectors(shape.queries, 2);
  results = {memory_.place(std::vector<float>(shape.queries * shape.k)),
             memory_.place(std::vector<std::int64_t>(shape.queries * shape.k)), shape.queries, shape.k,
             device};
}

const Workload& Workload::of(const Shape& shape, Device device) {
  static std::optional<Workload> last;
  if (!last || last->shape != shape || last->device != device) last.emplace(shape, device);
  return *last;
}

}  // namespace nearcode::bench
