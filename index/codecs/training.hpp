// What the training of every kind of codec starts from.
#pragma once

#include "index/codecs/batches.hpp"
#include "index/codecs/parts.hpp"
#include "index/shards/shard.hpp"
#include "nearcode/kmeans.hpp"

namespace nearcode::codecs {

/// With more rows than this to learn it from, a codeword hardly gets better.
inline constexpr std::int64_t rows_a_codeword = 256;

/// Dense rows in a site's memory.
struct Sample {
  Array<float> memory;
  MatrixView<const float> rows;
};

/// A span of a training's progress.
class Phase {
 public:
  explicit Phase(const std::function<void(double)>& tell) : tell_(&tell) {}

  /// The part of it between two shares.
  [[nodiscard]] Phase part(double from, double to) const;
  void reached(double share) const;

 private:
  const std::function<void(double)>* tell_;
  double start_ = 0;
  double length_ = 1;
};

/// The rows of a training, all of them checked. Its samples and ranges are of the rows of all ranks.
class Training {
 public:
  Training(const Site& site, const Shard& shard, const Vectors& rows, std::int64_t sample_rows,
           std::uint64_t seed);

  /// One row from each of `count` equal stretches, as (row - centre) * scale, in the memory of `to`.
  [[nodiscard]] Sample draw(const Site& to, std::int64_t count, double scale = 1,
                            const std::vector<float>& centre = {}) const;

  const Site& site;
  const Shard& shard;
  const Vectors rows;  ///< this rank's
  const std::int64_t sample_rows;
  const std::uint64_t seed;
  /// (2, dimension): each column's least value, then its greatest.
  const std::vector<float> ranges;
};

/// k-means on each set, with the centroids on the host.
std::vector<float> cluster(const Site& site, const VectorSets& rows, int codewords, KMeansOptions options,
                           const Phase& phase);

}  // namespace nearcode::codecs
