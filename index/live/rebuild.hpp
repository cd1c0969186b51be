// Keeps the segments few and their removed rows scarce, by building new segments from old ones.
#pragma once

#include "index/live/merging.hpp"
#include "index/live/selection.hpp"

namespace nearcode::live {

/// The snapshot with `added`, unless that is null, and without its empty segments. New rows go straight into
/// the merge that they bring about, so they are built once.
Snapshot rebuilt(const Context& context, const Snapshot& snapshot, const TaggedRows* added, Merging merging);

}  // namespace nearcode::live
