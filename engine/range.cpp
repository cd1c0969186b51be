// How many rows a query will find is not known beforehand. A batch that finds too many is dropped and tried
// again with fewer queries, and each batch is sized by what the last one found.
#include "engine/range.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/pipeline.hpp"
#include "engine/range_collector.hpp"

namespace nearcode::engine {
namespace {

/// Enough to fill a GPU.
constexpr std::int64_t most_queries = 16'384;

/// By how much a batch may be shorter or longer than the one before.
constexpr std::int64_t change = 8;

struct Found {
  std::vector<RangeBatch> batches;
  std::int64_t results = 0;
  SearchReport report;
};

/// Adds one target's batch for `queries`, which start at `first` of the whole search.
void search_target(const Context& context, const RangeTarget& target, const Vectors& queries,
                   std::int64_t first, const RangeSearch& search, Found& found) {
  const Backend& backend = *target.backend;
  const Site site(context, backend.device());
  const std::int64_t room = queries.rows == 1 ? INT64_MAX : search.most_results - found.results;
  RangeCollector collector(search.limit, room, site.staging_pool());
  Scope scope = scope_of(target.filter.mask, false);
  scope.range = &collector;
  Array<std::int32_t> groups;
  if (const Labels* labels = target.filter.labels) {
    std::vector<std::int32_t> on_host(queries.rows);
    for (std::int64_t query = 0; query < queries.rows; ++query)
      on_host[query] = labels->group_of(target.filter.query_labels[first + query]);
    groups = site.copy_of(on_host.data(), Device::cpu(), queries.rows, "the queries' labels");
    scope.selection.query_groups = groups.data();
    scope.selection.row_groups = labels->row_groups();
  }
  Results none;
  none.queries = queries.rows;
  none.device = backend.device();
  add_report(found.report, search_view(context, backend, queries, none, scope));
  found.batches.push_back(collector.finish(queries.rows, site.threads()));
  found.results += std::ssize(found.batches.back().neighbors);
}

/// Nothing if there are too many results.
std::optional<Found> try_batch(const Context& context, std::span<const RangeTarget> targets,
                               const Vectors& queries, std::int64_t first, const RangeSearch& search) {
  try {
    Found found;
    numbered_from("queries", first, [&] {
      for (const RangeTarget& target : targets) search_target(context, target, queries, first, search, found);
    });
    return found;
  } catch (const RangeCollector::Full&) {
    return std::nullopt;
  }
}

}  // namespace

double key_limit(Metric metric, double radius) {
  if (metric == Metric::inner_product) return 0 - radius;
  if (metric != Metric::euclidean || radius < 0 || std::isinf(radius)) return radius;
  // The root rounds, so a few keys on either side of the square may have it.
  double limit = radius * radius;
  while (std::sqrt(limit) > radius) limit = std::nextafter(limit, 0.0);
  while (std::sqrt(std::nextafter(limit, HUGE_VAL)) <= radius) limit = std::nextafter(limit, HUGE_VAL);
  return limit;
}

SearchReport search_range(const Context& context, std::span<const RangeTarget> targets,
                          const Vectors& queries, const RangeSearch& search, const RangeDelivery& deliver) {
  SearchReport report;
  std::int64_t step = most_queries;
  for (std::int64_t first = 0; first < queries.rows;) {
    const std::int64_t count = std::min(step, queries.rows - first);
    std::optional<Found> found = try_batch(context, targets, queries.slice(first, count), first, search);
    if (!found) {
      step = divide_up(count, change);
      continue;
    }
    add_report(report, found->report);
    deliver(first, found->batches);
    first += count;
    const std::int64_t to_fill_half = search.most_results / 2 / (found->results / count + 1);
    step = std::clamp<std::int64_t>(to_fill_half, 1, std::min(most_queries, change * count));
  }
  return report;
}

}  // namespace nearcode::engine
