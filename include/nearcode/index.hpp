#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "nearcode/context.hpp"
#include "nearcode/streaming.hpp"
#include "nearcode/views.hpp"

namespace nearcode {

namespace engine {
class Backend;
}

struct IndexOptions {
  Metric metric = Metric::sqeuclidean;
  /// Refer to the caller's rows instead of copying them. They must outlive the index unchanged. Rows whose
  /// column stride is not 1 are copied all the same, as are host rows that fit in a GPU index's budget.
  bool borrow = false;
  /// How many queries the index will answer in all, for `device = automatic`; negative is "a great many".
  std::int64_t expected_queries = -1;
  /// Force the route, or the precision of the first pass, for tests and measurements.
  Route route = Route::automatic;
  Precision precision = Precision::automatic;
};

/// One pass over the rows, and how many queries took it.
struct PassReport {
  Route route;
  Precision precision;
  std::int64_t queries;
};

/// What a search did. Every query takes the first pass; a later one takes those not yet proven exact.
struct SearchReport {
  std::vector<PassReport> passes;
};

/// Rows kept on one device for exact search. A row's id is its position, counting from 0.
/// Any number of threads may search it at once.
class NEARCODE_API Index {
 public:
  Index(const Context& context, Vectors rows, const IndexOptions& options = {});
  Index(Index&&) noexcept;
  Index& operator=(Index&&) noexcept;
  ~Index();

  /// Finds the `results.k` nearest rows of each query. The results are complete on return.
  SearchReport search(const Context& context, Vectors queries, const Results& results) const;

  /// Searches every query of `source`, overlapping reading, copies, kernels and writing, in memory that does
  /// not depend on their number. After an error the sink has the batches before the one that failed.
  SearchReport search(const Context& context, Source& source, std::int64_t k, Sink& sink) const;

  /// The k-nearest-neighbour graph: finds the nearest other rows of each of `rows`, which must be those that
  /// the index was built from. A row is left out by its id, so its duplicates are found.
  SearchReport search_self(const Context& context, Vectors rows, const Results& results) const;

  /// The same, a batch at a time, in memory that does not depend on the number of rows.
  SearchReport search_self(const Context& context, Vectors rows, std::int64_t k, Sink& sink) const;

  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] std::int64_t dimension() const;
  [[nodiscard]] Metric metric() const;
  [[nodiscard]] Device device() const;

 private:
  std::unique_ptr<engine::Backend> backend_;
};

/// One search with no index to keep.
NEARCODE_API SearchReport search(const Context& context, Vectors rows, Vectors queries,
                                 const Results& results, Metric metric = Metric::sqeuclidean);

/// `Index::search_self` with no index to keep.
NEARCODE_API SearchReport search_self(const Context& context, Vectors rows, const Results& results,
                                      Metric metric = Metric::sqeuclidean);

struct SearchShape {
  std::int64_t rows = 0;
  std::int64_t dimension = 0;
  std::int64_t queries = 0;
  std::int64_t k = 0;
};

/// The device and the passes that a search of this shape from host memory would take, a line each.
NEARCODE_API std::string explain(const Context& context, const SearchShape& shape,
                                 const IndexOptions& options = {});

}  // namespace nearcode
