// The second stage: the exact keys of candidates, from the full rows in host memory, on the CPU's kernels.
#pragma once

#include <compare>
#include <functional>
#include <span>

#include "index/live/snapshot.hpp"

namespace nearcode::lists {

struct Candidate {
  double key;
  std::int64_t id;

  friend auto operator<=>(const Candidate&, const Candidate&) = default;
};

/// Takes one query's candidates in the order given, without padding, on any thread. It may reorder them.
using TakeCandidates = std::function<void(std::int64_t query, std::span<Candidate> candidates)>;

/// `queries` are acceptable and in any memory. `candidates` are in host memory, and their distances are
/// unused.
void rescore(const Context& context, const live::Snapshot& snapshot, const Vectors& queries,
             const Results& candidates, const TakeCandidates& take);

/// Writes the nearest of each query's candidates to `results`, in any memory.
void rerank(const Context& context, const live::Snapshot& snapshot, const Vectors& queries,
            const Results& candidates, const Results& results);

}  // namespace nearcode::lists
