#pragma once

#include "nearcode/views.hpp"

namespace nearcode::datasets {

/// The answer that every route must equal, bit for bit: float64 brute force, threaded over the queries.
/// Everything is in host memory, with any strides. It checks nothing, so the input must be valid.
NEARCODE_API void oracle_search(const Vectors& rows, const Vectors& queries, Metric metric,
                                const Results& results);

}  // namespace nearcode::datasets
