// Learns the centroids and the codec of an approximate index.
#pragma once

#include <memory>

#include "index/lists/quantizer.hpp"

namespace nearcode::lists {

NEARCODE_API bool is_approximate(const IndexOptions& options);

/// Throws InvalidInput if no approximate index has this metric.
void check_metric(Metric metric);

/// Checks the options and the values of the rows, and learns whatever the options do not give.
std::shared_ptr<const Quantizer> train(const Site& site, const Vectors& rows, const IndexOptions& options);

}  // namespace nearcode::lists
