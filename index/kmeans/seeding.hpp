#pragma once

#include "index/kmeans/feed.hpp"
#include "index/kmeans/state.hpp"

namespace nearcode::training {

/// Makes distinct rows, drawn at random, the centroids. If there are too few, the rest repeat the first.
/// Returns whether every problem had too few, which leaves nothing to train.
bool draw_seeds(const State& state, Feed& feed, std::uint64_t seed);

void plant_seeds(const State& state, const VectorSets& seeds);

}  // namespace nearcode::training
