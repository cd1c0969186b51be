#include "index/lists/listing.hpp"

#include <algorithm>
#include <numeric>

#include "engine/devices.hpp"
#include "engine/lists.hpp"
#include "index/backends.hpp"
#include "index/checks.hpp"

namespace nearcode::lists {
namespace {

constexpr int least_capability = 80;

/// Codes without lists are cut by row number into up to this many, which a back end searches side by side.
constexpr std::int64_t most_stretches = 256;
constexpr std::int64_t rows_a_stretch = 1024;

std::vector<std::int64_t> fewest_rows_in(std::int64_t lists, std::span<const std::int32_t> of_rows) {
  std::vector<std::int64_t> sums(lists + 1);
  for (const std::int32_t list : of_rows) ++sums[list + 1];
  std::ranges::sort(sums);
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  return sums;
}

std::unique_ptr<engine::Backend> coded_backend(const Site& site, const Quantizer& quantizer,
                                               const Coding& coding, const engine::IndexShape& shape) {
  const engine::CodedRows rows{quantizer.searched_parts(),
                               static_cast<const std::uint8_t*>(coding.codes.view.data)};
  if (quantizer.lists() > 0) {
    return engine::make_list_backend(site.context(), site.device(), rows, shape,
                                     {quantizer.searched_centroids(), coding.of_rows()});
  }
  const auto stretches = std::clamp<std::int64_t>(shape.rows / rows_a_stretch, 1, most_stretches);
  const std::vector<float> zeros(stretches * shape.dimension);
  std::vector<std::int32_t> of_rows(shape.rows);
  for (std::int64_t row = 0; row < shape.rows; ++row)
    of_rows[row] = static_cast<std::int32_t>(row * stretches / shape.rows);
  return engine::make_list_backend(
      site.context(), site.device(), rows, shape,
      {{zeros.data(), ElementType::float32, stretches, shape.dimension}, of_rows});
}

}  // namespace

Device choose_list_device(const Context& context, std::int64_t rows, std::int64_t dimension, Device memory,
                          const IndexOptions& options) {
  const Device device = choose_device(context, rows, dimension, memory, options);
  if (!device.is_cuda() || context.device().is_cuda() || options.route != Route::automatic) return device;
  try {
    if (engine::describe_device(context, device).capability >= least_capability) return device;
  } catch (const DeviceError&) {  // a GPU can be listed and still be closed to this process
    if (memory.is_cuda()) throw;
  }
  return Device::cpu();
}

ListedRows list_rows(const Context& context, const Quantizer& quantizer, Held rows, Coding coding,
                     Device memory, const IndexOptions& options) {
  const std::int64_t count = std::max(coding.lists.view.rows, coding.codes.view.rows);
  const std::int64_t dimension = rows.view.dimension;
  const Site site(context, choose_list_device(context, count, dimension, memory, options));
  const Device device = site.device();
  checks::reachable("base", rows.view.device, device);
  const engine::IndexShape shape =
      engine::choose_route(count, dimension, {.metric = quantizer.searched_metric(), .route = options.route},
                           engine::describe_device(context, device));
  const auto listing = std::make_shared<Listing>();
  listing->coding = std::move(coding);
  listing->fewest_rows = fewest_rows_in(quantizer.lists(), listing->coding.of_rows());

  if (!quantizer.codec()) {
    const bool is_downloaded = rows.view.device.is_cuda() && !device.is_cuda();
    if (is_downloaded) rows = copied(site, rows.view);
    auto backend =
        engine::make_list_backend(site.context(), device, rows.view, shape, options.borrow || is_downloaded,
                                  {quantizer.searched_centroids(), listing->coding.of_rows()});
    listing->rows = {backend->rows(), backend->rows().data == rows.view.data ? rows.owner : nullptr};
    return {listing, std::move(backend)};
  }
  quantizer.check_sums(context, listing->coding);
  if (!options.keep_rows) {
    listing->rows = {{nullptr, ElementType::float32, 0, dimension}};
  } else if (options.borrow && !rows.view.device.is_cuda() && rows.view.column_stride == 1) {
    listing->rows = std::move(rows);
  } else {
    listing->rows = copied(Site(context, Device::cpu()), rows.view);
  }
  if (const std::vector<float>& rotation = quantizer.searched_parts().rotation;
      device.is_cuda() && !rotation.empty()) {
    listing->gpu_rotation = site.copy_of(rotation.data(), Device::cpu(), std::ssize(rotation), "a codec");
  }
  return {listing, coded_backend(site, quantizer, listing->coding, shape)};
}

}  // namespace nearcode::lists
