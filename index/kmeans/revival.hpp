// Chooses the centroids to move, and the clusters that they move into.
#pragma once

#include <span>
#include <vector>

#include "kernels/kmeans/clusters.hpp"

namespace nearcode::training {

/// Pairs the cheapest centroids of one problem with the clusters that gain most, while the gain is above the
/// cost. Empty ones go first, and up to `most` others. Clusters are numbered from `first`.
void choose_moves(std::span<const kernels::kmeans::Appraisal> appraisals, std::int64_t first,
                  std::int64_t most, std::vector<kernels::kmeans::Move>& moves);

}  // namespace nearcode::training
