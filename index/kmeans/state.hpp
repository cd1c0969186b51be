// The centroids of all the problems, and what training keeps beside them.
#pragma once

#include <vector>

#include "engine/backend.hpp"
#include "index/kmeans/run.hpp"

namespace nearcode::training {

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

  template <class T>
  [[nodiscard]] std::vector<T> download(const T* from, std::int64_t size) const {
    std::vector<T> values(size);
    site.copy(from, site.device(), values.data(), Device::cpu(), size);
    return values;
  }

  template <class T>
  void upload(const std::vector<T>& values, T* to) const {
    site.copy(values.data(), Device::cpu(), to, site.device(), std::ssize(values));
  }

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
