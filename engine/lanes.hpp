// Overlaps the reading, the work and the writing of a sequence of batches.
#pragma once

#include <functional>

namespace nearcode::engine {

/// A lane is a thread that takes one batch through all three steps, then the next.
struct LaneSteps {
  std::function<bool(int lane)> read;   ///< one lane at a time; false when there are no more batches
  std::function<void(int lane)> work;   ///< side by side
  std::function<void(int lane)> write;  ///< one lane at a time, in the order of reading
};

/// The caller is lane 0, and the others are left out if their threads cannot start. If a step throws, every
/// earlier batch is still written and no later one is; the exception of the earliest batch is rethrown.
void run_lanes(int lanes, const LaneSteps& steps);

}  // namespace nearcode::engine
