#include "nearcode/kmeans.hpp"

#include <fmt/format.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "tools/python/arrays.hpp"
#include "tools/python/interruptible.hpp"
#include "tools/python/kmeans.hpp"

namespace nearcode::python {
namespace {

namespace nb = nanobind;

KMeansMethod parse_method(std::string_view name) {
  if (name == "auto") return KMeansMethod::automatic;
  if (name == "lloyd") return KMeansMethod::lloyd;
  if (name == "minibatch") return KMeansMethod::minibatch;
  throw InvalidInput(fmt::format("method is '{}'; expected auto, lloyd or minibatch", name));
}

/// The package has made `centroids` and `labels`, and has given `weights` one column.
std::vector<std::pair<double, std::int64_t>> fit_arrays(const Context& shared, const Input& row_array,
                                                        const Output& centroids, const Output& labels,
                                                        const Input& initial, const Input& weights,
                                                        std::uint64_t seed, std::string_view method,
                                                        std::int64_t iterations, bool spherical, bool revive,
                                                        nb::handle progress, std::uintptr_t stream) {
  const VectorSets rows = sets_view("rows", row_array);
  const Vectors output = sets_view("centroids", Input(centroids)).first;
  Clusters clusters;
  clusters.centroids = centroids.data();
  clusters.centroid_type = output.type;
  clusters.k = output.rows;
  clusters.labels = labels.is_valid() ? static_cast<std::int64_t*>(labels.data()) : nullptr;
  clusters.device = output.device;

  KMeansOptions options{.seed = seed,
                        .method = parse_method(method),
                        .iterations = iterations,
                        .spherical = spherical,
                        .revive = revive};
  if (initial.is_valid()) options.initial = sets_view("initial centroids", initial);
  if (weights.is_valid()) options.weights = sets_view("weights", weights).first;
  options.measure = labels.is_valid();
  if (!progress.is_none()) {
    options.progress = [progress](double share) {
      const nb::gil_scoped_acquire gil;
      progress(share);
    };
  }
  std::vector<std::pair<double, std::int64_t>> fits;
  run_interruptibly(shared, stream, [&](const Context& context) {
    for (const KMeansFit& fit : kmeans(context, rows, clusters, options))
      fits.emplace_back(fit.inertia, fit.used);
  });
  return fits;
}

}  // namespace

void bind_kmeans(nb::module_& module) {
  const auto optional = nb::arg().none();
  module.def("kmeans", fit_arrays, nb::arg(), nb::arg(), nb::arg(), optional, optional, optional, nb::arg(),
             nb::arg(), nb::arg(), nb::arg(), nb::arg(), optional, nb::arg());
}

}  // namespace nearcode::python
