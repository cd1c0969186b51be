// The steps of k-means, and the pass that labels and measures the result.
#pragma once

#include "index/kmeans/feed.hpp"
#include "index/kmeans/finder.hpp"
#include "index/kmeans/schedule.hpp"

namespace nearcode::training {

class Trainer {
 public:
  /// `distinct` is as for `Finder`. No step reads more than `largest_batch` rows.
  Trainer(const State& state, Feed& feed, std::int64_t distinct, std::int64_t largest_batch);

  /// Steps are numbered from 0, without gaps.
  void take(const Step& step, std::int64_t number);

  /// For Lloyd's iteration: whether, after step `number`, further steps would change no problem's centroids.
  bool has_converged(const Step& step, std::int64_t number);

  /// Labels this rank's rows. `labels` may be null. `on_progress` is told about how many of all are done.
  std::vector<KMeansFit> finish(std::int64_t* labels, Device memory,
                                const std::function<void(std::int64_t)>& on_progress);

 private:
  // Each gives every rank what one would have found in all the rows.
  void combine_maxima() const;
  void combine_sums() const;

  void revive(std::int64_t most, std::int64_t number);

  const State& state_;
  const Site& site_;
  Feed& feed_;
  Finder finder_;
  std::int64_t capacity_;  ///< the rows that the next two arrays hold for each problem
  Array<std::int64_t> labels_;
  Array<double> keys_;
  std::vector<std::int64_t> steps_to_last_move_;
  std::vector<bool> is_settled_;  ///< so that a problem ends the same way, whatever others share its batch
  Site::Guard guard_;
};

}  // namespace nearcode::training
