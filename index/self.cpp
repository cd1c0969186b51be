// The search of a set against itself. It asks for one row more, and drops each row's own id from its list.
#include <fmt/format.h>

#include <algorithm>

#include "engine/copy.hpp"
#include "engine/pipeline.hpp"
#include "engine/resources.hpp"
#include "index/checks.hpp"
#include "index/live/selection.hpp"
#include "index/live/snapshot.hpp"

namespace nearcode {
namespace {

constexpr std::size_t result_bytes_a_batch = 32U << 20U;
constexpr std::int64_t most_rows_a_batch = 1 << 15;

/// Closes up lists of k + 1 to lists of k, in place. A row is missing from its own list when duplicates with
/// lower ids or larger inner products fill it, and then the last goes.
template <class Distance>
void drop_own_ids(const kernels::IdView& own, std::int64_t first_row, const Results& lists) {
  auto* distances = static_cast<Distance*>(lists.distances);
  std::int64_t to = 0;
  for (std::int64_t row = 0; row < lists.queries; ++row) {
    for (std::int64_t from = row * lists.k, end = to + lists.k - 1; to < end; ++from) {
      if (lists.ids[from] == own.at(first_row + row)) continue;
      lists.ids[to] = lists.ids[from];
      distances[to++] = distances[from];
    }
  }
}

class ResultsSink final : public Sink {
 public:
  ResultsSink(const Context& context, const Results& results)
      : host_(context, Device::cpu()), results_(results) {}

  [[nodiscard]] ElementType distance_type() const override { return results_.distance_type; }

  void write(std::int64_t first_query, const Results& from) override {
    host_.copy(from, results_.slice(first_query, from.queries));
  }

 private:
  const engine::Site host_;
  Results results_;
};

}  // namespace

SearchReport Index::search_self(const Context& context, Vectors rows, std::int64_t k, Sink& sink,
                                const Probing& probing) const {
  checks::base(rows);
  checks::neighbors_wanted(k, sink.distance_type());
  const Index frozen = snapshot();
  if (rows.rows != frozen.size() || rows.dimension != dimension()) {
    throw InvalidInput(fmt::format("the rows are {} x {}; expected the {} x {} that the index holds",
                                   rows.rows, rows.dimension, frozen.size(), dimension()));
  }
  if (rows.rows == 0) return {};
  const live::Merged own(live::tagged_rows(frozen.state_->read()->segments));
  Results wide;
  wide.k = k + 1;
  wide.distance_type = sink.distance_type();
  wide.queries =
      std::clamp<std::int64_t>(static_cast<std::int64_t>(result_bytes_a_batch / engine::row_bytes(wide)), 1,
                               std::min(rows.rows, most_rows_a_batch));
  const engine::Block memory =
      context.resources().host_memory->allocate(wide.queries * engine::row_bytes(wide), "a batch of results");
  wide = engine::results_in(memory.data(), wide, Device::cpu());

  SearchReport report;
  for (std::int64_t first = 0; first < rows.rows; first += wide.queries) {
    Results lists = wide.slice(0, std::min(wide.queries, rows.rows - first));
    engine::add_report(report, engine::numbered_from("queries", first, [&] {
                         return frozen.search(context, rows.slice(first, lists.queries), lists, {}, probing);
                       }));
    (lists.distance_type == ElementType::float64 ? drop_own_ids<double> : drop_own_ids<float>)(own.ids.view(),
                                                                                               first, lists);
    lists.k = k;
    sink.write(first, lists);
  }
  return report;
}

SearchReport Index::search_self(const Context& context, Vectors rows, const Results& results,
                                const Probing& probing) const {
  checks::results(results, rows.rows);
  ResultsSink sink(context, results);
  return search_self(context, rows, results.k, sink, probing);
}

SearchReport search_self(const Context& context, Vectors rows, const Results& results, Metric metric) {
  checks::results(results, rows.rows);
  const Index index(context, rows, {.metric = metric, .borrow = true, .expected_queries = rows.rows});
  return index.search_self(context, rows, results);
}

}  // namespace nearcode
