#include "index/backends.hpp"

#include "engine/copy.hpp"
#include "engine/devices.hpp"
#include "engine/site.hpp"
#include "index/checks.hpp"

namespace nearcode {
namespace {

std::unique_ptr<engine::Backend> make_on(const Context& context, Device device, const Vectors& rows,
                                         const IndexOptions& options) {
  const engine::IndexShape shape =
      engine::choose_route(rows.rows, rows.dimension, options, engine::describe_device(context, device));
  if (device.is_cuda() || !rows.device.is_cuda())
    return engine::make_backend(context, device, rows, shape, options.borrow);
  const engine::Site host(context, device);
  const auto copy = host.array<std::byte>(static_cast<std::int64_t>(engine::dense_bytes(rows)), "the base");
  return engine::make_backend(context, device, host.bring(rows, copy.data()), shape, false);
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
  if (!device.is_cuda()) return make_on(context, Device::cpu(), rows, options);
  checks::reachable("base", rows.device, device);
  const bool needs_gpu = context.device().is_cuda() || options.route != Route::automatic || memory.is_cuda();
  try {
    return make_on(context, device, rows, options);
  } catch (const OutOfMemory&) {
    if (needs_gpu) throw;
  } catch (const DeviceError&) {  // a GPU can be listed and still be closed to this process
    if (needs_gpu) throw;
  }
  return make_on(context, Device::cpu(), rows, options);
}

}  // namespace nearcode
