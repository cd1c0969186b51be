// Decides which segments an update merges or rewrites.
#pragma once

#include <span>
#include <vector>

#include "index/live/snapshot.hpp"

namespace nearcode::live {

enum class Merging { none, due };

/// Sources that become one segment.
struct Group {
  std::vector<std::size_t> sources;  ///< rising; the number of segments stands for the new rows
  std::int64_t rows;
  bool is_built;                        ///< it is one segment that stays as it is
  std::optional<Outline> outline = {};  ///< of a merge, whose sources are alike
};

/// Whether a GPU's budget holds a new segment, with the copies for its screens, and still has room to search.
bool has_room(const engine::Site& site, std::int64_t rows, std::int64_t dimension, ElementType type);

/// `segments` are those of the snapshot that have rows. `added` may be null.
std::vector<Group> plan_groups(const engine::Site& site, const Snapshot& snapshot,
                               std::span<const Segment> segments, const Vectors* added, Merging merging);

}  // namespace nearcode::live
