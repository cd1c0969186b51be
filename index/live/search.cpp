// The k nearest rows: each segment gives its own, and they are merged where the index is.
#include "index/live/search.hpp"

#include <algorithm>

#include "engine/copy.hpp"
#include "engine/devices.hpp"
#include "engine/segments.hpp"
#include "index/lists/search.hpp"

namespace nearcode::live {
namespace {

using Targets = std::span<const Filtered::Target>;

constexpr std::size_t most_batch_bytes = 128U << 20U;

/// The arrays of a batch in the site's memory.
struct Batch {
  Batch(Device device, Targets targets, const Vectors& queries, const Results& results, std::int64_t count,
        std::byte* memory) {
    engine::Carver carver(memory);
    if (queries.device != device)
      dense_queries = carver.take<std::byte>(count * static_cast<std::int64_t>(engine::row_bytes(queries)));
    if (results.device != device)
      merged = carver.take<std::byte>(count * static_cast<std::int64_t>(engine::row_bytes(results)));
    for (const Filtered::Target& target : targets) {
      const std::int64_t k = std::clamp<std::int64_t>(target.passing(), 1, results.k);
      auto* distances = carver.take<double>(count * k);
      lists.emplace_back(distances, carver.take<std::int64_t>(count * k), count, k, device);
    }
    bytes = carver.used();
  }

  std::byte* dense_queries = nullptr;  ///< null if the caller's are here already, as is `merged`
  std::byte* merged = nullptr;
  std::vector<Results> lists;
  std::size_t bytes = 0;
};

SearchReport search_batch(const engine::Site& site, Targets targets, const Batch& batch, Vectors queries,
                          const Results& results, std::int64_t first_query, const SearchPart& search_part) {
  if (batch.dense_queries != nullptr) queries = site.bring(queries, batch.dense_queries);
  SearchReport report;
  kernels::Merge merge;
  for (const Filtered::Target& target : targets) {
    const Results list = batch.lists[merge.count].slice(0, queries.rows);
    engine::add_report(report, engine::numbered_from("queries", first_query, [&] {
                         return search_part(target, {queries, list, first_query, true});
                       }));
    merge.lists[merge.count++] = {static_cast<double*>(list.distances), list.ids, list.k,
                                  target.body->site_ids()};
    merge.columns += list.k;
  }
  merge.columns = std::max(merge.columns, results.k);
  merge.metric = targets.front().body->backend().shape().metric;
  merge.results =
      batch.merged == nullptr ? results : engine::results_in(batch.merged, results, site.device());
  engine::merge_lists(site, merge);
  if (batch.merged != nullptr) site.copy(merge.results, results);
  return report;
}

}  // namespace

SearchReport search_each(const engine::Site& site, Targets targets, const Vectors& queries,
                         const Results& results, const SearchPart& search_part) {
  if (is_plain(targets)) return search_part(targets.front(), {queries, results, 0, false});
  engine::check_memory(site.context(), "ids", results.ids, results.device);
  engine::check_memory(site.context(), "distances", results.distances, results.device);
  const auto bytes_for = [&](std::int64_t count) {
    return Batch(site.device(), targets, queries, results, count, nullptr).bytes;
  };
  const std::int64_t step = std::max<std::int64_t>(
      1, engine::most_that_fit(queries.rows, std::min(most_batch_bytes, site.room() / 4), bytes_for));
  const auto memory =
      site.array<std::byte>(static_cast<std::int64_t>(bytes_for(step)), "the segments' results");
  const engine::Site::Guard guard(site);
  const Batch batch(site.device(), targets, queries, results, step, memory.data());
  SearchReport report;
  for (std::int64_t first = 0; first < queries.rows; first += step) {
    const std::int64_t count = std::min(step, queries.rows - first);
    engine::add_report(report, search_batch(site, targets, batch, queries.slice(first, count),
                                            results.slice(first, count), first, search_part));
  }
  site.wait();
  return report;
}

SearchReport search(const Filtered& filtered, const Vectors& queries, const Results& results,
                    std::int64_t first_query) {
  if (queries.rows == 0) return {};
  if (filtered.snapshot().quantizer) return lists::search(filtered, queries, results, first_query);
  const SearchPart search_part = [&](const Filtered::Target& target, const Part& part) {
    return engine::search_filtered(filtered.site().context(), target.body->backend(), part.queries,
                                   part.results,
                                   {.filter = filtered.filter_of(target, first_query + part.first_query),
                                    .before_root = part.before_root});
  };
  return engine::numbered_from("queries", first_query, [&] {
    return search_each(filtered.site(), filtered.targets(), queries, results, search_part);
  });
}

}  // namespace nearcode::live
