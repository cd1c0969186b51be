// What the search pipeline asks of a device. The CPU and CUDA back ends implement it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "engine/memory.hpp"
#include "engine/plan.hpp"
#include "engine/refusals.hpp"
#include "kernels/selection.hpp"
#include "nearcode/context.hpp"
#include "nearcode/views.hpp"

namespace nearcode::engine {

/// A run of the open queries, by their places in the list of those still open.
struct Slice {
  std::int64_t first;
  std::int64_t count;
};

struct Progress {
  std::int64_t open = 0;                       ///< queries not yet settled
  std::optional<std::int64_t> bad_query = {};  ///< the first of the batch with an unacceptable value
};

class RangeCollector;

/// How a search differs from one for the k nearest of all the rows.
struct Scope {
  kernels::Selection selection = {};
  std::int64_t passing = max_rows;  ///< under a mask, the exact number of rows that pass
  bool before_root = false;         ///< distances are those of `kernels::without_root`
  RangeCollector* range = nullptr;  ///< takes every row within its limit; there are then no Results
  std::int64_t probes = 0;          ///< in an index of lists; 0 is all
};

/// What a searcher is set up for.
struct Job {
  Vectors queries;  ///< all of them; for a stream, the layout of its largest batch
  Results results;  ///< likewise
  std::int64_t k;   ///< results.k, or the number of rows that pass if that is less; the rest is padding
  std::span<const Pass> passes;
  int lanes = 1;  ///< searchers that work on the job side by side, and share the budget
  Scope scope = {};
};

/// Searches one batch of queries at a time, for one thread, in scratch memory that it holds throughout.
///
/// Each query is open or settled, and has a *bar*: the k-th best key verified so far, at first infinite. In a
/// range search it is always the limit, and a query is settled once all its rows have been collected.
/// The stages may only queue their work; `finish_pass` and `finish_batch` wait for it.
class Searcher {
 public:
  virtual ~Searcher() = default;

  /// The most queries that `start_batch` takes; at least 1.
  [[nodiscard]] virtual std::int64_t batch_capacity() const = 0;

  /// Opens every query of a batch, which starts at query `first` of the job.
  virtual void start_batch(const Vectors& queries, const Results& results, std::int64_t first) = 0;

  /// Returns the most queries in a slice of this pass, or 0 if there is no room for it.
  /// There is always room for the exhaustive pass.
  virtual std::int64_t start_pass(const Pass& pass) = 0;

  /// A slice of this pass takes as long with fewer queries than this, so it is not cut shorter to save time.
  [[nodiscard]] virtual std::int64_t worthwhile_slice() const { return 1; }

  /// Checks the values of a slice's queries and puts them in the form that the pass reads.
  /// The next stages work on this slice.
  virtual void prepare(Slice slice) = 0;

  /// Sets each query's threshold to the higher of the sample's and its bar's. For Method::top_k.
  virtual void threshold() = 0;

  /// Lists, for each query, the rows whose upper end is above its threshold.
  virtual void screen() = 0;

  /// Selects the best candidates, verifies them in float64 and lowers the bar. A query whose list did not
  /// overflow and whose threshold is proven gets its results and is settled.
  virtual void verify() = 0;

  /// Settles the slice by computing every key. For Method::exhaustive, in place of the three stages above.
  virtual void exhaust() = 0;

  /// Takes the settled queries off the open list.
  virtual Progress finish_pass() = 0;

  /// Completes the batch's results.
  virtual void finish_batch() = 0;
};

/// The rows of an index on one device. Its methods may be called from many threads.
class Backend {
 public:
  Backend(const IndexShape& shape, Device device) : shape_(shape), device_(device) {}
  virtual ~Backend() = default;

  [[nodiscard]] const IndexShape& shape() const { return shape_; }
  [[nodiscard]] Device device() const { return device_; }

  /// As they were given, with a column stride of 1. On a GPU they may lie in host memory that it can read.
  [[nodiscard]] virtual Vectors rows() const = 0;

  /// Throws OutOfMemory if the budget cannot hold the scratch for one query.
  [[nodiscard]] virtual std::unique_ptr<Searcher> searcher(const Context& context, const Job& job) const = 0;

 private:
  IndexShape shape_;
  Device device_;
};

}  // namespace nearcode::engine
