#include "tests/support/places.hpp"

#include <hwy/targets.h>

#include "engine/site.hpp"
#include "kernels/elements.hpp"
#include "tests/support/gpu.hpp"
#include "tests/support/routes.hpp"
#include "tests/support/targets.hpp"

namespace nearcode::tests {

std::ostream& operator<<(std::ostream& stream, const Place& place) {
  if (place.target != 0) return stream << hwy::TargetName(place.target);
  return stream << (place.device.is_cuda() ? "gpu" : "cpu")
                << (place.memory.is_cuda() ? "_with_gpu_memory" : "_with_host_memory");
}

std::vector<Place> cpu_places() {
  std::vector<Place> places;
  for (const std::int64_t target : TargetTest::targets())
    places.push_back({Device::cpu(), Device::cpu(), target});
  return places;
}

std::vector<Place> gpu_places() {
  return {{Device::cuda(), Device::cuda()}, {Device::cuda(), Device::cpu()}, {Device::cpu(), Device::cuda()}};
}

void PlaceTest::SetUp() {
  if (GetParam().target == 0 && !machine().why_no_gpu.empty())
    GTEST_SKIP() << "needs a GPU: " << machine().why_no_gpu;
  hwy::SetSupportedTargetsForTest(GetParam().target);
}

void PlaceTest::TearDown() { hwy::SetSupportedTargetsForTest(0); }

const Context& PlaceTest::context() { return shared_context(GetParam().device); }

PlaceTest::Copy::Copy(const void* host, std::size_t bytes) : original_(host), bytes_(bytes) {
#ifdef NEARCODE_TESTS_HAVE_CUDA
  if (GetParam().memory.is_cuda() && bytes > 0) {
    const auto memory = std::make_shared<DeviceMemory>(host, bytes);
    data_ = {memory, memory->data()};
    return;
  }
#endif
  const auto* first = static_cast<const std::byte*>(host);
  const auto memory = std::make_shared<std::vector<std::byte>>(first, first + bytes);
  data_ = {memory, memory->data()};
}

void PlaceTest::Copy::copy_to(void* host) const {
  const auto size = static_cast<std::int64_t>(bytes_);
  engine::Site(context(), Device::cpu())
      .copy(static_cast<const std::byte*>(data()), size > 0 ? GetParam().memory : Device::cpu(),
            static_cast<std::byte*>(host), Device::cpu(), size);
}

VectorSets PlaceTest::Copy::view(VectorSets sets) const {
  sets.first.data = static_cast<const char*>(data()) +
                    (static_cast<const char*>(sets.first.data) - static_cast<const char*>(original_));
  sets.first.device = GetParam().memory;
  return sets;
}

VectorSets in_sets(const Table& table, std::int64_t count) {
  const std::int64_t rows = table.rows() / count;
  return {table.view().slice(0, rows), count, rows * table.dimension()};
}

double value_at(const Vectors& vectors, std::int64_t row, std::int64_t column) {
  return kernels::with_elements(vectors.data, vectors.type, [&](const auto* values) -> double {
    return kernels::widen(values[row * vectors.row_stride + column * vectors.column_stride]);
  });
}

}  // namespace nearcode::tests
