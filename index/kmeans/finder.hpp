#pragma once

#include <memory>
#include <vector>

#include "engine/backend.hpp"
#include "index/kmeans/state.hpp"

namespace nearcode::training {

/// Finds nearest centroids. Small codebooks go through `assign` and others through an index, to the same
/// answers.
class Finder {
 public:
  /// Centroids after the first `distinct` must repeat earlier ones. They never win, and ties are slow to
  /// settle.
  Finder(const State& state, std::int64_t distinct);

  /// Call it first, and after the centroids change.
  void refresh();

  /// Writes a chunk's labels and keys, each (problems, rows), and raises its clusters' maxima.
  void label(const tasks::Chunk& chunk, std::int64_t* labels, double* keys);

  /// Fills the state's pairs.
  void pair();

 private:
  void search(const VectorSets& queries, std::int64_t k, std::int64_t* ids, double* keys);

  const State& state_;
  VectorSets centroids_;
  Metric metric_;
  std::vector<std::unique_ptr<engine::Backend>> indexes_;
  std::int64_t refreshes_ = 0;
  /// A screen left many rows open. Centroids that fly off to outliers do that until a build sets them apart.
  bool has_struggled_ = false;
  Site::Guard guard_;
};

}  // namespace nearcode::training
