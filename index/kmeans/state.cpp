#include "index/kmeans/state.hpp"

namespace nearcode::training {

State::State(const Site& site, const tasks::Extent& clusters, bool is_spherical, bool is_float32)
    : site(site),
      clusters(clusters),
      model{.k = clusters.items, .is_spherical = is_spherical, .is_float32 = is_float32},
      guard_(site) {
  memory_ =
      site.array<std::byte>(static_cast<std::int64_t>(lay_out(nullptr)), "the centroids and their sums");
  site.fill_bytes(memory_.data(), 0, lay_out(memory_.data()));
}

std::size_t State::lay_out(std::byte* memory) {
  const std::int64_t count = clusters.problems * clusters.items;
  const std::int64_t values = count * clusters.dimension;
  engine::Carver carver(memory);
  model.centroids = carver.take<std::byte>(values * static_cast<std::int64_t>(size_of(clusters.type)));
  model.directions = carver.take<float>(values);
  model.sums = carver.take<std::int64_t>(2 * values);
  model.tallies = carver.take<tasks::Tally>(count);
  model.records = carver.take<tasks::Record>(count);
  pairs = {carver.take<std::int64_t>(2 * count), carver.take<double>(2 * count)};
  appraisals = carver.take<tasks::Appraisal>(count);
  moves = carver.take<tasks::Move>(count / 2);
  last_changes = carver.take<std::uint64_t>(clusters.problems);
  return carver.used();
}

VectorSets State::centroids() const {
  return {{model.centroids, clusters.type, clusters.items, clusters.dimension, site.device()},
          clusters.problems,
          clusters.items * clusters.dimension};
}

}  // namespace nearcode::training
