// Which rows each step of training reads, and what it does. It depends on the shape and the options alone.
#pragma once

#include "kernels/kmeans/clusters.hpp"
#include "nearcode/kmeans.hpp"

namespace nearcode::training {

struct Step {
  kernels::kmeans::Batch batch;
  std::uint64_t salt;
  kernels::kmeans::Summing summing;
  kernels::kmeans::Decay decay;
  std::int64_t
      moves;  ///< the most centroids with rows that may be moved after it; if 0, no empty one is either
};

class Schedule {
 public:
  Schedule(std::int64_t rows, std::int64_t k, std::int64_t dimension, const KMeansOptions& options);

  [[nodiscard]] std::int64_t steps() const { return steps_ + (closing_parts_ > 0 ? 1 : 0); }
  [[nodiscard]] Step operator[](std::int64_t number) const;

  /// Whether every step reads every row.
  [[nodiscard]] bool is_lloyd() const { return parts_ == 1; }

  /// How many rows the first `count` steps read.
  [[nodiscard]] double reads(std::int64_t count) const;

  /// The most that one step reads.
  [[nodiscard]] std::int64_t largest_batch() const;

 private:
  /// Steps from one revival to the next. A new direction takes one to find, and its spread another to
  /// measure.
  [[nodiscard]] std::int64_t period() const { return is_lloyd() ? 2 : 3; }

  std::int64_t rows_;
  std::int64_t k_;
  std::uint64_t seed_;
  std::int64_t parts_ = 1;
  std::int64_t steps_ = 0;
  std::int64_t closing_parts_ = 0;  ///< mini-batches end with Lloyd's step on one of this many parts
  std::int64_t reviving_steps_ = 0;
  double haste_ = 0;  ///< step t weighs about t to this power in the moving averages
};

}  // namespace nearcode::training
