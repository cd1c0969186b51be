#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "nearcode/context.hpp"
#include "nearcode/views.hpp"

namespace nearcode {

enum class KMeansMethod {
  automatic,  ///< mini-batches if there are rows enough for them
  lloyd,      ///< every step reads every row
  minibatch,  ///< every step reads a part of the rows and moves the centroids toward its means
};

struct KMeansOptions {
  std::uint64_t seed = 0;
  KMeansMethod method = KMeansMethod::automatic;
  /// The most passes over the rows; negative is what suits the size. With 0 the first centroids are the
  /// result.
  std::int64_t iterations = -1;
  /// Cluster directions: centroids have length 1, and distances are cosine distances.
  bool spherical = false;
  /// Move centroids that are empty, or of little use, into the clusters that gain most from another.
  bool revive = true;
  /// The centroids to start from, a set for each problem, in any memory; the output itself will do. Without
  /// them the first centroids are drawn from the rows.
  VectorSets initial = {};
  /// One column, in any memory: a weight of 0 or more for each row, the same in every problem.
  Vectors weights = {};
  /// Without this, and without labels, the last pass over the rows is saved and the report is empty.
  bool measure = true;
  /// Told the share of the work that is done, on the calling thread.
  std::function<void(double)> progress = {};
};

/// Where k-means writes: dense, row-major arrays on one device.
struct Clusters {
  void* centroids = nullptr;                         ///< (problems, k, dimension)
  ElementType centroid_type = ElementType::float32;  ///< float32 or float64
  std::int64_t k = 0;
  std::int64_t* labels = nullptr;  ///< (problems, rows), or null: each row's nearest centroid
  Device device = Device::cpu();

  Clusters() = default;

  template <class Value, class = std::enable_if_t<std::is_floating_point_v<Value>>>
  Clusters(Value* centroids, std::int64_t k, std::int64_t* labels = nullptr, Device device = Device::cpu())
      : centroids(centroids), centroid_type(element_type_of<Value>()), k(k), labels(labels), device(device) {}
};

/// How well one problem's final centroids fit its rows.
struct KMeansFit {
  double inertia = 0;  ///< the weighted sum of the rows' squared, or cosine, distances from their centroids
  std::int64_t used = 0;  ///< the centroids that are nearest to some row
};

/// Finds `clusters.k` centroids for each set of `rows`, and returns a fit for each. With no more distinct
/// rows than centroids, every row becomes a centroid.
///
/// The rows may be in any memory, a mapped file included, and need not fit in the budget. The result has the
/// same bits on every device, with any number of threads and under any budget. It is complete on return.
NEARCODE_API std::vector<KMeansFit> kmeans(const Context& context, const VectorSets& rows,
                                           const Clusters& clusters, const KMeansOptions& options = {});

}  // namespace nearcode
