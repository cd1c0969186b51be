// Range search: every row within a radius of each query, in batches of bounded size.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/filter.hpp"
#include "kernels/distance.hpp"

namespace nearcode::engine {

/// The largest key whose float64 distance is within `radius`, or for the inner product at least `radius`.
double key_limit(Metric metric, double radius);

/// The rows found for a run of queries, in host memory: query i has those from `offsets[i]` to
/// `offsets[i + 1]`, by key and then by row.
struct RangeBatch {
  std::vector<std::int64_t> offsets;
  std::span<const kernels::Neighbor> neighbors;
  Block memory;  ///< that holds them, outside the budget
};

/// Back ends that are searched together must have the same metric and dimension.
struct RangeTarget {
  const Backend* backend;
  Filter filter = {};
};

struct RangeSearch {
  double limit;                         ///< rows with a key up to this are found; not NaN
  std::int64_t most_results = 1 << 22;  ///< in the batches of one call of `deliver`, unless it has one query
};

/// Takes a batch for each target, all of the same queries. It may move from them.
using RangeDelivery = std::function<void(std::int64_t first_query, std::span<RangeBatch> batches)>;

/// Calls `deliver` for runs of the queries in order, on this thread, and with no scratch memory held. There
/// is at least one target, and the arguments have been checked.
SearchReport search_range(const Context& context, std::span<const RangeTarget> targets,
                          const Vectors& queries, const RangeSearch& search, const RangeDelivery& deliver);

}  // namespace nearcode::engine
