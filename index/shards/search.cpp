// Rank 0 broadcasts a request and then each batch of queries. Every rank searches its own rows, and rank 0
// gathers the lists and merges them as an index merges those of its segments.
#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <optional>

#include "engine/copy.hpp"
#include "engine/pipeline.hpp"
#include "engine/segments.hpp"
#include "index/checks.hpp"
#include "index/lists/training.hpp"
#include "index/live/integers.hpp"
#include "index/shards/shard.hpp"
#include "nearcode/ranks.hpp"

namespace nearcode {
namespace {

using Ids = std::vector<std::int64_t>;

struct Request {
  std::int64_t k = 0;
  ElementType query_type = ElementType::float32;
};

/// One with no queries ends the search.
struct BatchHeader {
  std::int64_t first = 0;
  std::int64_t queries = 0;
};

template <class T>
T from_rank_zero(Ranks& ranks, T value) {
  ranks.broadcast(std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

/// Lists of `k` rows with their float64 distances before any root, in one block.
class Lists {
 public:
  Lists(std::int64_t queries, std::int64_t k, std::int64_t copies = 1)
      : queries_(queries),
        k_(k),
        memory_(std::make_unique_for_overwrite<std::byte[]>(copies * bytes_each())) {}

  [[nodiscard]] std::byte* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t bytes_each() const {
    return queries_ * k_ * (sizeof(double) + sizeof(std::int64_t));
  }

  [[nodiscard]] Results results(std::int64_t copy = 0) const {
    std::byte* start = memory_.get() + copy * bytes_each();
    return {reinterpret_cast<double*>(start), reinterpret_cast<std::int64_t*>(start + bytes_each() / 2),
            queries_, k_};
  }

 private:
  std::int64_t queries_;
  std::int64_t k_;
  std::unique_ptr<std::byte[]> memory_;
};

/// What every rank does in one search.
class Participant {
 public:
  /// The request and the filter count on rank 0 alone.
  Participant(const Context& context, Ranks& ranks, const Index& own, const Ids& bounds, Request request,
              const Filter& filter)
      : context_(context),
        ranks_(ranks),
        own_(own),
        bounds_(bounds),
        request_(from_rank_zero(ranks, request)),
        allowed_(own_rows_among("allowed ids", filter.allow)),
        denied_(own_rows_among("denied ids", filter.deny)) {
    for (int rank = 0; rank < ranks.count(); ++rank)
      k_ = std::max(k_, std::min(request_.k, bounds[rank + 1] - bounds[rank]));
  }

  [[nodiscard]] const SearchReport& report() const { return report_; }

  /// Rank 0 gives the queries, and gets the lists of every rank.
  Lists search(BatchHeader batch, const void* dense_queries) {
    Vectors queries(nullptr, request_.query_type, batch.queries, own_.dimension());
    queries_.resize(engine::dense_bytes(queries));
    queries.data = queries_.data();
    if (ranks_.rank() == 0)
      std::copy_n(static_cast<const std::byte*>(dense_queries), queries_.size(), queries_.begin());
    ranks_.broadcast(queries_);

    const Lists own(batch.queries, k_);
    Filter filter;
    if (allowed_) filter.allow = *allowed_;
    if (denied_) filter.deny = *denied_;
    engine::add_report(report_, engine::numbered_from("queries", batch.first, [&] {
                         return own_.search(context_, queries, own.results(), filter);
                       }));
    Lists all(batch.queries, k_, ranks_.rank() == 0 ? ranks_.count() : 0);
    ranks_.gather({own.data(), own.bytes_each()}, all.data());
    return all;
  }

 private:
  std::optional<Ids> own_rows_among(const char* what, const std::optional<Integers>& given) const {
    Ids ids;
    if (given) {
      const live::HostIntegers host(context_, what, *given);
      ids.assign(host.values().begin(), host.values().end());
    }
    const std::int64_t count = from_rank_zero(ranks_, given ? std::ssize(ids) : -1);
    if (count < 0) return {};
    ids.resize(count);
    ranks_.broadcast(std::as_writable_bytes(std::span(ids)));
    const std::int64_t first = bounds_[ranks_.rank()];
    Ids rows;
    for (const std::int64_t id : ids) {
      if (id >= first && id - first < own_.size()) rows.push_back(id - first);
    }
    return rows;
  }

  const Context& context_;
  Ranks& ranks_;
  const Index& own_;
  const Ids& bounds_;
  Request request_;
  std::optional<Ids> allowed_;
  std::optional<Ids> denied_;
  std::int64_t k_ = 1;  ///< of each rank's lists
  std::vector<std::byte> queries_;
  SearchReport report_;
};

/// Takes in one rank after another, so the work grows with their number and not with its square.
void merge(const engine::Site& host, const Lists& all, const Ids& bounds, Metric metric,
           const Results& results) {
  const std::int64_t ranks = std::ssize(bounds) - 1;
  const Lists partial(results.queries, std::clamp<std::int64_t>(bounds.back(), 1, results.k), 2);
  kernels::Merge step;
  const auto include = [&](const Results& list, std::int64_t first_id) {
    step.lists[step.count++] = {static_cast<double*>(list.distances), list.ids, list.k, {.first = first_id}};
    step.columns += list.k;
  };
  for (std::int64_t rank = 0; rank < ranks; ++rank) {
    step = {};
    if (rank > 0) include(partial.results((rank - 1) % 2), 0);
    include(all.results(rank), bounds[rank]);
    const bool is_last = rank + 1 == ranks;
    step.metric = is_last ? metric : kernels::without_root(metric);
    step.results = is_last ? results : partial.results(rank % 2);
    step.columns = std::max(step.columns, step.results.k);
    engine::merge_lists(host, step);
  }
}

/// Distinct keys can have one root, so the lists must hold the keys.
Index index_of_keys(const Context& context, const Vectors& rows, IndexOptions options, std::int64_t first) {
  // Each rank would learn its own, and the answers would depend on the number of ranks.
  if (lists::is_approximate(options))
    throw InvalidInput("the options have lists or a codec; an index over ranks expects neither");
  options.metric = kernels::without_root(options.metric);
  return engine::numbered_from("base", first, [&] { return Index(context, rows, options); });
}

}  // namespace

ShardedIndex::ShardedIndex(const Context& context, Ranks& ranks, const Vectors& rows,
                           const IndexOptions& options)
    : ranks_(ranks),
      metric_(options.metric),
      bounds_(Shard(ranks, rows).bounds()),
      own_(index_of_keys(context, rows, options, bounds_[ranks.rank()])) {}

SearchReport ShardedIndex::search(const Context& context, Source& source, std::int64_t k, Sink& sink,
                                  const Filter& filter) const {
  if (ranks_.rank() != 0)
    throw InvalidInput(fmt::format("rank {} called search; expected serve on all but rank 0", ranks_.rank()));
  if (filter.labels) throw InvalidInput("the filter has labels, but the rows of a sharded index have none");
  checks::same_dimension("queries", source.dimension(), "base", own_.dimension());
  checks::neighbors_wanted(k, sink.distance_type());
  return checks::reporting_memory("a search", [&] {
    Participant participant(context, ranks_, own_, bounds_, {k, source.type()}, filter);
    const engine::Site host(context, Device::cpu());
    std::exception_ptr failure;
    const auto work = [&](std::int64_t first, const Vectors& queries, const Results& results) {
      // The lanes take turns. After one has broken off, the next would be out of step with the other ranks.
      if (failure) std::rethrow_exception(failure);
      try {
        const BatchHeader batch = from_rank_zero(ranks_, BatchHeader{first, queries.rows});
        merge(host, participant.search(batch, queries.data), bounds_, metric_, results);
      } catch (...) {
        failure = std::current_exception();
        throw;
      }
    };
    engine::stream_batches(context, Device::cpu(), source, k, sink, work);
    from_rank_zero(ranks_, BatchHeader{});
    return participant.report();
  });
}

SearchReport ShardedIndex::serve(const Context& context) const {
  if (ranks_.rank() == 0) throw InvalidInput("rank 0 called serve; expected search");
  return checks::reporting_memory("a search", [&] {
    Participant participant(context, ranks_, own_, bounds_, {}, {});
    for (;;) {
      const BatchHeader batch = from_rank_zero(ranks_, BatchHeader{});
      if (batch.queries == 0) return participant.report();
      participant.search(batch, nullptr);
    }
  });
}

}  // namespace nearcode
