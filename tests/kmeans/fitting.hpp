// Runs k-means with its arrays in the memory of a place.
#pragma once

#include <optional>

#include "tests/support/places.hpp"

namespace nearcode::tests {

inline constexpr std::array both_methods = {KMeansMethod::lloyd, KMeansMethod::minibatch};

struct Fitted {
  Table centroids;  ///< of all the problems
  std::vector<std::int64_t> labels;
  std::vector<double> inertias;
  std::vector<std::int64_t> used;

  friend bool operator==(const Fitted&, const Fitted&) = default;
};

struct Problem {
  const Table& rows;
  std::int64_t k;
  KMeansOptions options = {};
  const Table* initial = nullptr;
  const Table* weights = nullptr;
  std::optional<VectorSets> view = {};  ///< into `rows`; by default all of them
  ElementType centroid_type = ElementType::float32;
};

class KMeansTest : public PlaceTest {
 protected:
  static Fitted fit(const Problem& problem) { return fit(problem, context()); }
  static Fitted fit(const Problem& problem, const Context& context);
};

/// Rows of unit variance around `count` centres that are `spread` times farther apart. Row i is in blob
/// i % count, or, if they are sorted, in blob i * count / rows.
Table blobs(std::int64_t rows, std::int64_t dimension, std::int64_t count, double spread,
            bool are_sorted = false);

}  // namespace nearcode::tests
