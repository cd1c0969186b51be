#include "index/kmeans/finder.hpp"

#include "engine/cuda/backend.hpp"
#include "engine/devices.hpp"
#include "engine/pipeline.hpp"
#include "nearcode/assign.hpp"

namespace nearcode::training {
namespace {

// Between builds a GPU index only rounds its centroids anew, in their old order. The screen for many of them
// needs a fresh order, and then a step is long beside a build.
constexpr std::int64_t steps_to_a_build = 16;
constexpr std::int64_t many_centroids = 32'768;

/// An index has the quicker screen, but on a GPU each problem's would add launches and waits.
bool suits_assign(const tasks::Extent& clusters, Device device) {
  if (clusters.items > 1024) return false;
  return clusters.items * clusters.dimension <= 8192 || (device.is_cuda() && clusters.problems > 1);
}

}  // namespace

Finder::Finder(const State& state, std::int64_t distinct)
    : state_(state),
      centroids_(state.centroids()),
      metric_(state.model.is_spherical ? Metric::cosine : Metric::sqeuclidean),
      guard_(state.site) {
  centroids_.first.rows = distinct;
}

void Finder::refresh() {
  const std::int64_t k = centroids_.first.rows;
  const Context& context = state_.site.context();
  const Device device = context.device();
  if (suits_assign(state_.clusters, device)) return;
  if (device.is_cuda() && k < many_centroids && !has_struggled_ && refreshes_++ % steps_to_a_build != 0) {
    for (const auto& index : indexes_) engine::cuda::repack(context, *index);
    return;
  }
  state_.site.wait();
  indexes_.clear();
  const engine::IndexShape shape = engine::choose_route(k, centroids_.first.dimension, {.metric = metric_},
                                                        engine::describe_device(context, device));
  for (std::int64_t problem = 0; problem < centroids_.count; ++problem)
    indexes_.push_back(engine::make_backend(context, device, centroids_[problem], shape, true));
}

void Finder::search(const VectorSets& queries, std::int64_t k, std::int64_t* ids, double* keys) {
  const std::int64_t rows = queries.first.rows;
  const Results results(keys, ids, queries.count * rows, k, state_.site.device());
  for (std::int64_t problem = 0; problem < queries.count; ++problem) {
    const SearchReport report = engine::search_view(state_.site.context(), *indexes_[problem],
                                                    queries[problem], results.slice(problem * rows, rows));
    if (k == 1 && report.passes.size() > 1 && report.passes[1].queries > rows / 8) has_struggled_ = true;
  }
}

void Finder::label(const tasks::Chunk& chunk, std::int64_t* labels, double* keys) {
  const Site& site = state_.site;
  if (indexes_.empty()) {
    assign(site.context(), centroids_, chunk.rows,
           {labels, chunk.rows.count, chunk.rows.first.rows, site.device()}, metric_);
  } else {
    search(chunk.rows, 1, labels, keys);
  }
  run(site, tasks::Measure{state_.over(chunk), state_.model, chunk, labels, keys, !indexes_.empty()});
}

void Finder::pair() {
  if (indexes_.empty())
    return run(state_.site, tasks::FindPairs{state_.clusters, state_.model, state_.pairs});
  search(centroids_, 2, state_.pairs.ids, state_.pairs.keys);
}

}  // namespace nearcode::training
