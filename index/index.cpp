#include "nearcode/index.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/copy.hpp"
#include "engine/cpu/backend.hpp"
#include "engine/cuda/backend.hpp"
#include "engine/pipeline.hpp"
#include "engine/resources.hpp"
#include "engine/site.hpp"
#include "index/checks.hpp"

namespace nearcode {
namespace {

/// `memory` is where the caller's data is.
DeviceInfo choose_device(const Context& context, std::int64_t rows, std::int64_t dimension, Device memory,
                         const IndexOptions& options) {
  const Device asked = context.device();
  Device device = Device::cpu();
  if (asked.kind != Device::Kind::automatic || options.route == Route::automatic) {
    device = engine::choose_device(context, memory,
                                   engine::search_effort(rows, dimension, options.expected_queries));
  } else if (options.route != Route::highway) {
    device = memory.is_cuda() ? memory : Device::cuda();
  }
  return device.is_cuda() ? engine::cuda::describe_device(device.ordinal) : engine::cpu::describe_device();
}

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

/// `memory` is the GPU that holds any of the caller's data, if one does.
std::unique_ptr<engine::Backend> make_backend(const Context& context, const Vectors& rows, Device memory,
                                              const IndexOptions& options) {
  checks::vectors("base", rows);
  return checks::reporting_memory("the building of an index", [&] {
    const DeviceInfo device = choose_device(context, rows.rows, rows.dimension, memory, options);
    if (!device.device.is_cuda()) return make_cpu_backend(context, rows, options);
    checks::reachable("base", rows.device, device.device);
    const engine::IndexShape shape = engine::choose_route(rows.rows, rows.dimension, options, device);
    const bool needs_gpu =
        context.device().is_cuda() || options.route != Route::automatic || memory.is_cuda();
    try {
      return engine::cuda::make_backend(context, device.device.ordinal, rows, shape, options.borrow);
    } catch (const OutOfMemory&) {
      if (needs_gpu) throw;
    } catch (const DeviceError&) {  // a GPU can be listed and still be closed to this process
      if (needs_gpu) throw;
    }
    return make_cpu_backend(context, rows, options);
  });
}

void check_search(const Vectors& queries, const Results& results, std::int64_t dimension) {
  checks::same_dimension(queries.dimension, dimension);
  checks::vectors("queries", queries);
  checks::results(results, queries.rows);
}

SearchReport search_backend(const Context& context, const engine::Backend& backend, const Vectors& queries,
                            const Results& results) {
  checks::reachable("queries", queries.device, backend.device());
  checks::reachable("results", results.device, backend.device());
  return checks::reporting_memory("a search",
                                  [&] { return engine::search_view(context, backend, queries, results); });
}

}  // namespace

Index::Index(const Context& context, Vectors rows, const IndexOptions& options)
    : backend_(make_backend(context, rows, rows.device, options)) {}

Index::Index(Index&&) noexcept = default;
Index& Index::operator=(Index&&) noexcept = default;
Index::~Index() = default;

SearchReport Index::search(const Context& context, Vectors queries, const Results& results) const {
  check_search(queries, results, dimension());
  return search_backend(context, *backend_, queries, results);
}

SearchReport Index::search(const Context& context, Source& source, std::int64_t k, Sink& sink) const {
  checks::same_dimension(source.dimension(), dimension());
  checks::neighbors_wanted(k, sink.distance_type());
  return checks::reporting_memory("a search",
                                  [&] { return engine::search_stream(context, *backend_, source, k, sink); });
}

std::int64_t Index::size() const { return backend_->shape().rows; }
std::int64_t Index::dimension() const { return backend_->shape().dimension; }
Metric Index::metric() const { return backend_->shape().metric; }
Device Index::device() const { return backend_->device(); }

SearchReport search(const Context& context, Vectors rows, Vectors queries, const Results& results,
                    Metric metric) {
  check_search(queries, results, rows.dimension);
  const IndexOptions options{.metric = metric, .borrow = true, .expected_queries = queries.rows};
  const Device memory = rows.device.is_cuda() ? rows.device : queries.device;
  return search_backend(context, *make_backend(context, rows, memory, options), queries, results);
}

std::string explain(const Context& context, const SearchShape& shape, const IndexOptions& options) {
  checks::shape("base", shape.rows, shape.dimension);
  checks::shape("queries", shape.queries, shape.dimension);
  checks::neighbors_wanted(shape.k, ElementType::float32);
  IndexOptions for_these_queries = options;
  for_these_queries.expected_queries = shape.queries;
  const DeviceInfo device =
      choose_device(context, shape.rows, shape.dimension, Device::cpu(), for_these_queries);
  const engine::IndexShape index = engine::choose_route(shape.rows, shape.dimension, options, device);
  std::string text = fmt::format("device: {} ({})\n", to_string(device.device), device.name);
  int number = 0;
  for (const engine::Pass& pass : engine::plan_passes(index, shape.queries, std::min(shape.k, shape.rows))) {
    text += fmt::format("pass {}: {}\n", ++number, engine::describe(pass));
  }
  return text;
}

}  // namespace nearcode
