// Chooses an approximate index's settings for a recall, by measuring its searches against exact ones.
#pragma once

#include "index/live/snapshot.hpp"

namespace nearcode::lists {

/// Sets the defaults from the caller's queries, whose shape has been checked.
void tune(const Context& context, live::Snapshot& snapshot, const Vectors& queries, double recall,
          std::int64_t k);

/// Sets an approximate index's defaults from its own rows, unless it is tuned or its size has changed little.
void refresh_defaults(const Context& context, live::Snapshot& snapshot);

}  // namespace nearcode::lists
