// The search of a set against itself. It asks for one row more, and drops each row's own id from its list.
#include <fmt/format.h>

#include <algorithm>

#include "engine/copy.hpp"
#include "engine/devices.hpp"
#include "engine/pipeline.hpp"
#include "engine/resources.hpp"
#include "engine/segments.hpp"
#include "index/checks.hpp"
#include "index/live/selection.hpp"
#include "index/live/snapshot.hpp"

namespace nearcode {
namespace {

constexpr std::size_t result_bytes_a_batch = 32U << 20U;
constexpr std::int64_t most_rows_a_batch = 1 << 15;

/// Searches a frozen index for its own rows, a batch at a time. The lists stay in the memory of the results.
class SelfSearch {
 public:
  SelfSearch(const Context& context, const Index& frozen, const live::Snapshot& snapshot, const Vectors& rows,
             const Results& like)
      : context_(context),
        frozen_(frozen),
        rows_(rows),
        site_(engine::home_of(context, like.device)),
        own_(live::tagged_rows(snapshot.segments)),
        wide_(like) {
    if (rows.rows != frozen.size() || rows.dimension != frozen.dimension()) {
      throw InvalidInput(fmt::format("the rows are {} x {}; expected the {} x {} that the index holds",
                                     rows.rows, rows.dimension, frozen.size(), frozen.dimension()));
    }
    ++wide_.k;
    const std::size_t fitting = std::min(result_bytes_a_batch, site_.room() / 4) / engine::row_bytes(wide_);
    wide_.queries = std::min(
        {std::max<std::int64_t>(1, static_cast<std::int64_t>(fitting)), rows.rows, most_rows_a_batch});
    memory_ = site_.array<std::byte>(wide_.queries * static_cast<std::int64_t>(engine::row_bytes(wide_)),
                                     "a batch of results");
    wide_ = engine::results_in(memory_.data(), wide_, like.device);
  }

  [[nodiscard]] std::int64_t batch_rows() const { return wide_.queries; }
  [[nodiscard]] const SearchReport& report() const { return report_; }

  /// Fills `results` for the rows from `first` on.
  void run(std::int64_t first, const Results& results, const Probing& probing) {
    const Results lists = wide_.slice(0, results.queries);
    engine::add_report(report_, engine::numbered_from("queries", first, [&] {
                         return frozen_.search(context_, rows_.slice(first, lists.queries), lists, {},
                                               probing);
                       }));
    kernels::IdView own = own_.ids.view();
    own.first += first;
    engine::Array<std::int64_t> ids;
    const engine::Site::Guard guard(site_);
    if (own.array != nullptr) {
      ids = site_.copy_of(own.array + first, Device::cpu(), lists.queries, "a batch of ids");
      own.array = ids.data();
    }
    engine::exclude_own_ids(site_, {lists, own, results});
    site_.wait();
  }

 private:
  const Context& context_;
  const Index& frozen_;
  Vectors rows_;
  engine::Site site_;
  live::Merged own_;
  Results wide_;
  engine::Array<std::byte> memory_;
  SearchReport report_;
};

}  // namespace

SearchReport Index::search_self(const Context& context, Vectors rows, std::int64_t k, Sink& sink,
                                const Probing& probing) const {
  checks::base(rows);
  checks::neighbors_wanted(k, sink.distance_type());
  Results batch;
  batch.k = k;
  batch.distance_type = sink.distance_type();
  return checks::reporting_memory("a search", [&] {
    const Index frozen = snapshot();
    SelfSearch search(context, frozen, *frozen.state_->read(), rows, batch);
    batch.queries = search.batch_rows();
    const engine::Block memory = context.resources().host_memory->allocate(
        batch.queries * engine::row_bytes(batch), "a batch of results");
    batch = engine::results_in(memory.data(), batch, Device::cpu());
    for (std::int64_t first = 0; first < rows.rows; first += batch.queries) {
      const Results results = batch.slice(0, std::min(batch.queries, rows.rows - first));
      search.run(first, results, probing);
      sink.write(first, results);
    }
    return search.report();
  });
}

SearchReport Index::search_self(const Context& context, Vectors rows, const Results& results,
                                const Probing& probing) const {
  checks::base(rows);
  checks::results(results, rows.rows);
  if (rows.rows > 0) {
    engine::check_memory(context, "ids", results.ids, results.device);
    engine::check_memory(context, "distances", results.distances, results.device);
  }
  return checks::reporting_memory("a search", [&] {
    const Index frozen = snapshot();
    SelfSearch search(context, frozen, *frozen.state_->read(), rows, results);
    for (std::int64_t first = 0; first < rows.rows; first += search.batch_rows())
      search.run(first, results.slice(first, std::min(search.batch_rows(), rows.rows - first)), probing);
    return search.report();
  });
}

SearchReport search_self(const Context& context, Vectors rows, const Results& results, Metric metric) {
  checks::results(results, rows.rows);
  const Index index(context, rows, {.metric = metric, .borrow = true, .expected_queries = rows.rows});
  return index.search_self(context, rows, results);
}

}  // namespace nearcode
