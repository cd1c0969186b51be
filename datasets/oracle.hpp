#pragma once

#include <vector>

#include "nearcode/views.hpp"

namespace nearcode::datasets {

/// One vector in float64.
struct WideVector {
  std::vector<double> values;
  double squares = 0;

  void load(const Vectors& vectors, std::int64_t row);

  /// The key that `row` has for this query (kernels/distance.hpp).
  [[nodiscard]] double key_of(const WideVector& row, Metric metric) const;
};

/// The answer that every route must equal, bit for bit: float64 brute force, threaded over the queries.
/// Everything is in host memory, with any strides. It checks nothing, so the input must be valid.
NEARCODE_API void oracle_search(const Vectors& rows, const Vectors& queries, Metric metric,
                                const Results& results);

}  // namespace nearcode::datasets
