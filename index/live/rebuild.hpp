// Keeps the segments few and their removed rows scarce, by building new segments from old ones.
#pragma once

#include "index/live/merging.hpp"
#include "index/live/selection.hpp"

namespace nearcode::live {

/// The snapshot with `added`, unless that is null, and without its empty segments. New rows go straight into
/// the merge that they bring about, so they are built once.
Snapshot rebuilt(const Context& context, const Snapshot& snapshot, const TaggedRows* added, Merging merging);

/// One segment of the live rows of `sources`, which end with `added` unless that is null. `site` reads their
/// rows, and the back end goes to the device of `placing`.
Segment build_segment(const engine::Site& site, const Context& placing, const Snapshot& snapshot,
                      std::span<const TaggedRows> sources, const TaggedRows* added);

/// Writes rows of the snapshot's segments, for which `selection` needs no sources, as `Selection::copy` does.
/// Without full rows they are decoded.
void read_rows(const Context& context, const Snapshot& snapshot, Selection selection, void* to,
               ElementType type, Device memory);

}  // namespace nearcode::live
