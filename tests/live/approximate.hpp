// What the tests of approximate indexes share.
#pragma once

#include "tests/live/model.hpp"

namespace nearcode::tests {

/// Settings under which an index that keeps its rows is exact.
inline Probing exhaustive(const Index& index) {
  Probing probing;
  if (index.lists() > 0) probing.probes = index.lists();
  if (index.codec() && index.keeps_rows()) probing.rerank = max_rows;
  return probing;
}

/// Null is no codec.
inline IndexOptions approximate(std::int64_t lists, const char* codec, Metric metric = Metric::sqeuclidean,
                                bool keep_rows = true) {
  IndexOptions options{.metric = metric, .lists = lists, .keep_rows = keep_rows};
  if (codec != nullptr) options.codec = parse_codec(codec);
  return options;
}

/// Points around 40 centres, in clusters that overlap. Other seeds give other points around the same.
inline Table clustered(std::int64_t rows, std::int64_t dimension, std::uint64_t seed) {
  const Table& centres = normal(40, dimension, 77);
  Random random(seed);
  std::int64_t centre = 0;
  return {rows, dimension, [&](std::int64_t, std::int64_t column) {
            if (column == 0) centre = random.below(centres.rows());
            return centres.at(centre, column) + random.normal();
          }};
}

/// The share of the results that are no farther than the last of `truth`. Their distances must be exact.
inline double recall_of(const Answer& found, const Answer& truth, Metric metric = Metric::sqeuclidean) {
  double hits = 0;
  for (std::int64_t i = 0; i < std::ssize(found.ids); ++i) {
    const double bar = truth.distances[i / truth.k * truth.k + truth.k - 1];
    hits += (metric == Metric::inner_product ? found.distances[i] >= bar : found.distances[i] <= bar) ? 1 : 0;
  }
  return hits / static_cast<double>(found.ids.size());
}

}  // namespace nearcode::tests
