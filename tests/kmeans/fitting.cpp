#include "tests/kmeans/fitting.hpp"

namespace nearcode::tests {

Fitted KMeansTest::fit(const Problem& problem, const Context& context) {
  const VectorSets view = problem.view.value_or(problem.rows.view());
  Fitted fitted{
      {view.count * problem.k, view.first.dimension, [](auto, auto) { return -77; }, problem.centroid_type},
      std::vector<std::int64_t>(view.count * view.first.rows, -77),
      {},
      {}};
  const Copy rows(problem.rows);
  const Copy centroids(fitted.centroids);
  const Copy labels(fitted.labels.data(), fitted.labels.size() * sizeof(std::int64_t));
  KMeansOptions options = problem.options;
  std::optional<Copy> initial;
  std::optional<Copy> weights;
  if (problem.initial != nullptr)
    options.initial = initial.emplace(*problem.initial).view(in_sets(*problem.initial, view.count));
  if (problem.weights != nullptr)
    options.weights = weights.emplace(*problem.weights).view(problem.weights->view()).first;

  Clusters clusters(static_cast<float*>(centroids.data()), problem.k,
                    static_cast<std::int64_t*>(labels.data()), GetParam().memory);
  clusters.centroid_type = problem.centroid_type;
  for (const KMeansFit& found : kmeans(context, rows.view(view), clusters, options)) {
    fitted.inertias.push_back(found.inertia);
    fitted.used.push_back(found.used);
  }
  centroids.copy_to(const_cast<void*>(fitted.centroids.view().data));
  labels.copy_to(fitted.labels.data());
  return fitted;
}

Table blobs(std::int64_t rows, std::int64_t dimension, std::int64_t count, double spread, bool are_sorted) {
  const Table& centres = normal(count, dimension, 1);
  Random random(2);
  return {rows, dimension, [&](std::int64_t row, std::int64_t column) {
            return spread * centres.at(are_sorted ? row * count / rows : row % count, column) +
                   random.normal();
          }};
}

}  // namespace nearcode::tests
