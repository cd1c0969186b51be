// Recall against a ground truth that is itself checked first.
//
// Published truth was often computed in float32, with ties in no order. So every distance is computed again
// in float64, and a row is a hit when it is no farther than the truth's k-th. A bad truth would make that
// rule pass any answer, which is why one that is wrong by more than float32 rounding is refused.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "datasets/neighbors.hpp"
#include "nearcode/views.hpp"

namespace nearcode::datasets {

struct Recall {
  double strict = 0;
  double lenient = 0;  ///< with the further 0.001 of distance that ann-benchmarks allows
};

/// Refers to the vectors, which are in host memory, and to the truth. Lists beyond the queries are ignored.
/// A fault in a list is InvalidInput that names its file and its query.
class NEARCODE_API Judge {
 public:
  /// Refuses a truth with fewer than `k` rows for a query, ids that repeat or are not rows, or a wrong order.
  Judge(const Vectors& rows, const Vectors& queries, Metric metric, const NeighborLists& truth,
        std::int64_t k);

  /// Refuses the truth if it omits a row of `found` that is nearer than its k-th. The answer of an exact
  /// search shows every such truth.
  void refuse_omissions(const NeighborLists& found) const;

  /// Counts the first k ids of each list, and none of them twice.
  [[nodiscard]] Recall recall(const NeighborLists& found) const;

  /// The first of the truth's stored distances that is not that of its row, in the convention that the others
  /// follow; empty if there is none. Recall does not depend on them.
  [[nodiscard]] std::string stored_distance_fault() const;

 private:
  /// A row as one query sees it.
  struct Measured {
    double key;
    double rounding;  ///< how far float32 may have moved the key
    std::int64_t row;
  };
  using Visit = std::function<void(std::int64_t query, std::vector<Measured>& list)>;

  /// Visits the first `most` ids of each list, less the padding, on every core.
  void measure(const NeighborLists& lists, std::int64_t most, const Visit& visit) const;
  void require_ids(const NeighborLists& lists) const;
  void require_sound(std::int64_t query, const std::vector<Measured>& list) const;
  [[noreturn]] void refuse_truth(std::int64_t query, const std::string& fault) const;
  [[nodiscard]] std::string describe(const Measured& measured) const;

  Vectors rows_;
  Vectors queries_;
  Metric metric_;
  const NeighborLists& truth_;
  std::int64_t k_;
  std::vector<std::vector<Measured>> true_lists_;  // in the file's order
  std::vector<std::vector<Measured>> nearest_;     // the k that each query should get, the farthest last
};

}  // namespace nearcode::datasets
