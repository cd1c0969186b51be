// The centroids of all the problems, and what training keeps beside them.
#pragma once

#include "engine/kmeans_tasks.hpp"

namespace nearcode::training {

namespace tasks = kernels::kmeans;
using engine::Array;
using engine::Site;

/// Zeros at first. The arrays are in the site's memory.
class State {
 public:
  /// `clusters` has an item for each centroid.
  State(const Site& site, const tasks::Extent& clusters, bool is_spherical, bool is_float32);

  /// The extent of a task on the rows of a chunk.
  [[nodiscard]] tasks::Extent over(const tasks::Chunk& chunk) const {
    return {clusters.problems, chunk.rows.first.rows, clusters.dimension, clusters.type};
  }

  [[nodiscard]] VectorSets centroids() const;

  const Site& site;
  const tasks::Extent clusters;
  tasks::Model model;
  tasks::Pairs pairs{};
  tasks::Appraisal* appraisals = nullptr;
  tasks::Move* moves = nullptr;
  std::uint64_t* last_changes = nullptr;

 private:
  std::size_t lay_out(std::byte* memory);

  Array<std::byte> memory_;
  Site::Guard guard_;
};

}  // namespace nearcode::training
