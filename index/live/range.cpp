// Range search and near-duplicate pairs. The engine delivers each segment's rows to the host, in order.
#include "engine/range.hpp"

#include <algorithm>

#include "engine/resources.hpp"
#include "index/live/search.hpp"
#include "index/live/selection.hpp"

namespace nearcode::live {
namespace {

constexpr std::int64_t results_a_task = 16'384;
constexpr std::size_t most_query_bytes = 32U << 20U;

/// Merges one query's rows by key and then by id, into its place in `results`.
void merge_query(const Filtered& filtered, std::span<const engine::RangeBatch> batches, std::int64_t query,
                 RangeResults& results) {
  std::array<std::int64_t, kernels::most_segments> places;
  std::array<kernels::IdView, kernels::most_segments> ids;
  for (std::size_t i = 0; i < batches.size(); ++i) {
    places[i] = batches[i].offsets[query];
    ids[i] = filtered.targets()[i].body->host_ids();
  }
  for (std::int64_t to = results.offsets[query]; to < results.offsets[query + 1]; ++to) {
    std::pair<double, std::int64_t> best(HUGE_VAL, 0);
    std::size_t source = 0;
    for (std::size_t i = 0; i < batches.size(); ++i) {
      if (places[i] == batches[i].offsets[query + 1]) continue;
      const kernels::Neighbor& next = batches[i].neighbors[places[i]];
      if (const std::pair candidate(next.key, ids[i].at(next.row)); candidate < best) {
        best = candidate;
        source = i;
      }
    }
    ++places[source];
    results.distances[to] = kernels::distance_of(filtered.metric(), best.first);
    results.ids[to] = best.second;
  }
}

RangeResults merged(const Filtered& filtered, std::span<const engine::RangeBatch> batches) {
  RangeResults results{.offsets = std::vector<std::int64_t>(batches.front().offsets.size())};
  for (const engine::RangeBatch& batch : batches) {
    for (std::size_t i = 0; i < batch.offsets.size(); ++i)
      results.offsets[i] += batch.offsets[i] - batch.offsets[0];
  }
  const std::int64_t total = results.offsets.back();
  results.distances.resize(total);
  results.ids.resize(total);
  // A task takes the queries whose results start in its share.
  const auto first_from = [&](std::int64_t place) {
    return std::ranges::lower_bound(results.offsets, std::min(place, total)) - results.offsets.begin();
  };
  filtered.site().context().resources().threads.for_each(
      divide_up(total, results_a_task), [&](std::int64_t task, int) {
        const std::int64_t end = first_from((task + 1) * results_a_task);
        for (std::int64_t query = first_from(task * results_a_task); query < end; ++query)
          merge_query(filtered, batches, query, results);
      });
  return results;
}

}  // namespace

SearchReport search_range(const Filtered& filtered, const Vectors& queries, double radius,
                          const RangeSink& sink, std::int64_t first_query) {
  if (queries.rows == 0) return {};
  std::vector<engine::RangeTarget> targets;
  for (const Filtered::Target& target : filtered.targets())
    targets.push_back({&target.body->backend(), filtered.filter_of(target, first_query)});
  return numbered_from(first_query, [&] {
    return engine::search_range(filtered.site().context(), targets, queries,
                                {.limit = engine::key_limit(filtered.metric(), radius)},
                                [&](std::int64_t first, std::span<engine::RangeBatch> batches) {
                                  RangeResults results = merged(filtered, batches);
                                  sink(first_query + first, results);
                                });
  });
}

SearchReport find_pairs(const Context& context, const Snapshot& snapshot, double radius,
                        const std::function<void(Pairs&)>& take) {
  const Filtered filtered(context, snapshot, {});
  const engine::Site& site = filtered.site();
  const Merged rows(tagged_rows(snapshot.segments));
  const auto keep_higher = [&](std::int64_t first_query, const RangeResults& results) {
    Pairs pairs;
    for (std::int64_t query = 0; query + 1 < std::ssize(results.offsets); ++query) {
      const std::int64_t id = rows.ids.view().at(first_query + query);
      for (std::int64_t i = results.offsets[query]; i < results.offsets[query + 1]; ++i) {
        if (results.ids[i] <= id) continue;
        pairs.lower.push_back(id);
        pairs.higher.push_back(results.ids[i]);
        pairs.distances.push_back(results.distances[i]);
      }
    }
    if (!pairs.lower.empty()) take(pairs);
  };

  const std::int64_t size = rows.selection.rows;
  const auto row_bytes = static_cast<std::int64_t>(snapshot.dimension * size_of(snapshot.type));
  const auto room = static_cast<std::int64_t>(std::min(most_query_bytes, site.room() / 4));
  const std::int64_t step = std::min(size, divide_up(room + 1, row_bytes));
  const auto queries = site.array<std::byte>(step * row_bytes, "a batch of rows");
  SearchReport report;
  for (std::int64_t first = 0; first < size; first += step) {
    const Vectors batch(queries.data(), snapshot.type, std::min(step, size - first), snapshot.dimension,
                        site.device());
    rows.selection.copy(site, first, batch.rows, queries.data(), batch.type, batch.device);
    engine::add_report(report, search_range(filtered, batch, radius, keep_higher, first));
  }
  return report;
}

}  // namespace nearcode::live
