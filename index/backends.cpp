#include "index/backends.hpp"

#include "engine/copy.hpp"
#include "engine/cpu/backend.hpp"
#include "engine/cuda/backend.hpp"
#include "engine/resources.hpp"
#include "engine/site.hpp"
#include "index/checks.hpp"

namespace nearcode {
namespace {

std::unique_ptr<engine::Backend> make_cpu_backend(const Context& context, const Vectors& rows,
                                                  const IndexOptions& options) {
  const engine::IndexShape shape =
      engine::choose_route(rows.rows, rows.dimension, options, engine::cpu::describe_device());
  if (!rows.device.is_cuda()) return engine::cpu::make_backend(context, rows, shape, options.borrow);
  const engine::Block copy = context.resources().host_memory->allocate(engine::dense_bytes(rows), "the base");
  engine::cuda::download(context, rows, copy.data());
  return engine::cpu::make_backend(context, {copy.data(), rows.type, rows.rows, rows.dimension}, shape,
                                   false);
}

}  // namespace

Device choose_device(const Context& context, std::int64_t rows, std::int64_t dimension, Device memory,
                     const IndexOptions& options) {
  if (context.device().kind != Device::Kind::automatic || options.route == Route::automatic)
    return engine::choose_device(context, memory,
                                 engine::search_effort(rows, dimension, options.expected_queries));
  if (options.route == Route::highway) return Device::cpu();
  return memory.is_cuda() ? memory : Device::cuda();
}

std::unique_ptr<engine::Backend> make_backend(const Context& context, const Vectors& rows, Device memory,
                                              const IndexOptions& options) {
  const Device device = choose_device(context, rows.rows, rows.dimension, memory, options);
  if (!device.is_cuda()) return make_cpu_backend(context, rows, options);
  checks::reachable("base", rows.device, device);
  const bool needs_gpu = context.device().is_cuda() || options.route != Route::automatic || memory.is_cuda();
  try {
    const engine::IndexShape shape = engine::choose_route(
        rows.rows, rows.dimension, options, engine::cuda::describe_device(context, device.ordinal));
    return engine::cuda::make_backend(context, device.ordinal, rows, shape, options.borrow);
  } catch (const OutOfMemory&) {
    if (needs_gpu) throw;
  } catch (const DeviceError&) {  // a GPU can be listed and still be closed to this process
    if (needs_gpu) throw;
  }
  return make_cpu_backend(context, rows, options);
}

}  // namespace nearcode
