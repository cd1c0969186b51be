#include "nearcode/kmeans.hpp"

#include <algorithm>
#include <random>

#include "engine/site.hpp"
#include "index/checks.hpp"
#include "kernels/distance.hpp"
#include "nearcode/index.hpp"

namespace nearcode {
namespace {

std::vector<double> widened(const engine::Site& host, const Vectors& vectors) {
  std::vector<double> raw(vectors.rows * vectors.dimension), values(raw.size());
  host.bring(vectors, raw.data());
  kernels::with_elements(raw.data(), vectors.type, [&](const auto* from) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = kernels::widen(from[i]);
  });
  return values;
}

}  // namespace

std::vector<KMeansFit> kmeans(const Context& context, const VectorSets& rows, const Clusters& clusters,
                              const KMeansOptions& options) {
  checks::vectors("rows", rows.first);
  const engine::Site host(context, Device::cpu());
  const engine::Site output(context, clusters.device);
  const std::int64_t count = rows.first.rows, dimension = rows.first.dimension, k = clusters.k;
  std::vector<KMeansFit> fits(rows.count);
  for (std::int64_t problem = 0; problem < rows.count; ++problem) {
    const std::vector<double> values = widened(host, rows[problem]);
    std::vector<float> centroids(k * dimension);
    if (options.initial.first.data != nullptr) {
      std::ranges::copy(widened(host, options.initial[problem]), centroids.begin());
    } else {
      for (std::int64_t code = 0; code < k; ++code)
        std::copy_n(&values[code * count / k * dimension], dimension, &centroids[code * dimension]);
    }
    std::vector<double> distances(count);
    std::vector<std::int64_t> labels(count);
    for (std::int64_t left = options.iterations < 0 ? 10 : options.iterations;; --left) {
      search(host.context(), MatrixView<float>{centroids.data(), k, dimension}, rows[problem],
             {distances.data(), labels.data(), count, 1});
      std::vector<double> sums(k * dimension), sizes(k);
      fits[problem] = {};
      for (std::int64_t row = 0; row < count; ++row) {
        fits[problem].inertia += distances[row];
        fits[problem].used += sizes[labels[row]]++ == 0 ? 1 : 0;
        for (std::int64_t i = 0; i < dimension; ++i)
          sums[labels[row] * dimension + i] += values[row * dimension + i];
      }
      if (left == 0) break;
      for (std::int64_t i = 0; i < k * dimension; ++i) {
        if (sizes[i / dimension] > 0) centroids[i] = static_cast<float>(sums[i] / sizes[i / dimension]);
      }
    }
    output.copy(centroids.data(), Device::cpu(),
                static_cast<float*>(clusters.centroids) + problem * k * dimension, clusters.device,
                k * dimension);
    if (clusters.labels != nullptr)
      output.copy(labels.data(), Device::cpu(), clusters.labels + problem * count, clusters.device, count);
  }
  return fits;
}

}  // namespace nearcode
