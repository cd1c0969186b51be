#pragma once

#include "index/kmeans/feed.hpp"
#include "index/kmeans/state.hpp"

namespace nearcode::training {

/// Makes distinct rows, drawn at random, the centroids. If there are too few, the rest repeat the first.
/// Returns the most that any problem has. If that is below k, there is nothing left to train.
std::int64_t draw_seeds(const State& state, Feed& feed, std::uint64_t seed);

void plant_seeds(const State& state, const VectorSets& seeds);

}  // namespace nearcode::training
