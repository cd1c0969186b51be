// The searches of an index. Its updates are in live/contents.cpp, and its files in live/saved.cpp.
#include "nearcode/index.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/cpu/backend.hpp"
#include "engine/cuda/backend.hpp"
#include "engine/pipeline.hpp"
#include "index/backends.hpp"
#include "index/checks.hpp"
#include "index/lists/search.hpp"
#include "index/lists/training.hpp"
#include "index/lists/tune.hpp"
#include "index/live/search.hpp"
#include "index/live/update.hpp"

namespace nearcode {
namespace {

void check_queries(const Vectors& queries, std::int64_t dimension) {
  checks::same_dimension("queries", queries.dimension, "base", dimension);
  checks::vectors("queries", queries);
}

void check_reach(const Vectors& queries, const Results& results, Device index) {
  checks::reachable("queries", queries.device, index);
  checks::reachable("results", results.device, index);
}

void check_radius(double radius, Metric metric) {
  const bool is_distance = metric != Metric::inner_product;
  if (std::isnan(radius) || (is_distance && radius < 0))
    throw InvalidInput(
        fmt::format("radius is {}; expected {}", radius, is_distance ? "0 or more" : "a number"));
}

using SharedSnapshot = std::shared_ptr<const live::Snapshot>;

/// Returns what `search` makes of the snapshot under the filter. A stream has no `queries` yet.
template <class Search>
SearchReport with_filter(const Context& context, const live::Snapshot& snapshot, const Filter& filter,
                         const Probing& probing, const Vectors* queries, const Search& search) {
  lists::check_probing(snapshot, probing);
  return checks::reporting_memory("a search", [&] {
    const live::Filtered filtered(context, snapshot, filter, probing);
    if (queries != nullptr) filtered.require_labels(queries->rows, true);
    return search(filtered);
  });
}

SharedSnapshot for_ranges(const Context& context, const SharedSnapshot& snapshot) {
  return checks::reporting_memory("a search", [&] { return lists::exact_twin(context, snapshot); });
}

}  // namespace

Index::Index(const Context& context, Vectors rows, const IndexOptions& options, const RowTags& tags)
    : state_(checks::reporting_memory("the building of an index", [&] {
        return std::make_unique<live::State>(live::first_snapshot(context, rows, options, tags));
      })) {}

Index::Index(std::unique_ptr<live::State> state) : state_(std::move(state)) {}
Index::Index(Index&&) noexcept = default;
Index& Index::operator=(Index&&) noexcept = default;
Index::~Index() = default;

SearchReport Index::search(const Context& context, Vectors queries, const Results& results,
                           const Filter& filter, const Probing& probing) const {
  const auto snapshot = state_->read();
  check_queries(queries, snapshot->dimension);
  checks::results(results, queries.rows);
  check_reach(queries, results, snapshot->device);
  return with_filter(context, *snapshot, filter, probing, &queries, [&](const live::Filtered& filtered) {
    return live::search(filtered, queries, results);
  });
}

SearchReport Index::search(const Context& context, Source& source, std::int64_t k, Sink& sink,
                           const Filter& filter, const Probing& probing) const {
  const auto snapshot = state_->read();
  checks::same_dimension("queries", source.dimension(), "base", snapshot->dimension);
  checks::neighbors_wanted(k, sink.distance_type());
  return with_filter(context, *snapshot, filter, probing, nullptr,
                     [&](const live::Filtered& filtered) { return live::search(filtered, source, k, sink); });
}

RangeResults Index::range_search(const Context& context, Vectors queries, double radius,
                                 const Filter& filter) const {
  return checks::reporting_memory("a search", [&] {
    RangeResults all;
    const auto append = [&](std::int64_t first_query, RangeResults& batch) {
      if (first_query == 0) return std::swap(all, batch);
      for (std::size_t i = 1; i < batch.offsets.size(); ++i)
        all.offsets.push_back(std::ssize(all.ids) + batch.offsets[i]);
      all.distances.insert(all.distances.end(), batch.distances.begin(), batch.distances.end());
      all.ids.insert(all.ids.end(), batch.ids.begin(), batch.ids.end());
    };
    range_search(context, queries, radius, append, filter);
    return all;
  });
}

SearchReport Index::range_search(const Context& context, Vectors queries, double radius,
                                 const RangeSink& sink, const Filter& filter) const {
  live::OutputToSink output(sink);
  return range_search(context, queries, radius, output, filter);
}

SearchReport Index::range_search(const Context& context, Vectors queries, double radius, RangeOutput& output,
                                 const Filter& filter) const {
  const auto snapshot = state_->read();
  check_queries(queries, snapshot->dimension);
  checks::reachable("queries", queries.device, snapshot->device);
  check_radius(radius, snapshot->options.metric);
  return with_filter(
      context, *for_ranges(context, snapshot), filter, {}, &queries,
      [&](const live::Filtered& filtered) { return live::search_range(filtered, queries, radius, output); });
}

SearchReport Index::range_search(const Context& context, Source& source, double radius, const RangeSink& sink,
                                 const Filter& filter) const {
  const auto snapshot = state_->read();
  checks::same_dimension("queries", source.dimension(), "base", snapshot->dimension);
  check_radius(radius, snapshot->options.metric);
  return with_filter(context, *for_ranges(context, snapshot), filter, {}, nullptr,
                     [&](const live::Filtered& filtered) {
                       live::OutputToSink output(sink);
                       return live::search_range(filtered, source, radius, output);
                     });
}

SearchReport Index::near_duplicates(const Context& context, double radius,
                                    const std::function<void(Pairs&)>& take) const {
  const auto snapshot = state_->read();
  check_radius(radius, snapshot->options.metric);
  return checks::reporting_memory(
      "a search", [&] { return live::find_pairs(context, *for_ranges(context, snapshot), radius, take); });
}

Tuning Index::tune(const Context& context, Vectors queries, double recall, std::int64_t k) {
  check_queries(queries, dimension());
  checks::neighbors_wanted(k, ElementType::float64);
  Tuning chosen;
  checks::reporting_memory("tuning", [&] {
    state_->update([&](live::Snapshot next) {
      lists::tune(context, next, queries, recall, k);
      chosen = next.tuning;
      return next;
    });
  });
  return chosen;
}

double Index::radius_of_similarity(double similarity) const {
  if (metric() != Metric::cosine) {
    throw InvalidInput(fmt::format(
        "a minimum similarity is for cosine, but the metric is {}; expected a radius", to_string(metric())));
  }
  if (std::isnan(similarity) || std::fabs(similarity) > 1)
    throw InvalidInput(fmt::format("the minimum similarity is {}; expected -1 to 1", similarity));
  return 1 - similarity;  // rounded as the distances are, so a row at that cosine is within it
}

SearchReport search(const Context& context, Vectors rows, Vectors queries, const Results& results,
                    Metric metric) {
  check_queries(queries, rows.dimension);
  checks::results(results, queries.rows);
  checks::base(rows);
  const IndexOptions options{.metric = metric, .borrow = true, .expected_queries = queries.rows};
  return checks::reporting_memory("a search", [&] {
    const auto backend =
        make_backend(context, rows, rows.device.is_cuda() ? rows.device : queries.device, options);
    check_reach(queries, results, backend->device());
    return engine::search_view(context, *backend, queries, results);
  });
}

std::string explain(const Context& context, const SearchShape& shape, const IndexOptions& options) {
  checks::base_shape(shape.rows, shape.dimension);
  checks::shape("queries", shape.queries, shape.dimension);
  checks::neighbors_wanted(shape.k, ElementType::float32);
  return checks::reporting_memory("an explanation", [&] {
    if (lists::is_approximate(options))
      throw InvalidInput("the options have lists or a codec; explain describes exact search alone");
    IndexOptions for_these_queries = options;
    for_these_queries.expected_queries = shape.queries;
    const Device chosen =
        choose_device(context, shape.rows, shape.dimension, Device::cpu(), for_these_queries);
    const DeviceInfo device =
        chosen.is_cuda() ? engine::cuda::describe_device(chosen.ordinal) : engine::cpu::describe_device();
    const engine::IndexShape index = engine::choose_route(shape.rows, shape.dimension, options, device);
    std::string text = fmt::format("device: {} ({})\n", to_string(device.device), device.name);
    int number = 0;
    for (const engine::Pass& pass :
         engine::plan_passes(index, shape.queries, std::min(shape.k, shape.rows))) {
      text += fmt::format("pass {}: {}\n", ++number, engine::describe(pass));
    }
    return text;
  });
}

}  // namespace nearcode
