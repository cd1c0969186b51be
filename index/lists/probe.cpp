#include "index/lists/probe.hpp"

#include <algorithm>

namespace nearcode::lists {
namespace {

constexpr std::int64_t longest_batch = 1 << 20;
constexpr std::size_t most_batch_bytes = 128U << 20U;

/// The fewest passing rows that any `probes` lists can have.
std::int64_t sure_rows(Targets targets, std::int64_t probes) {
  std::int64_t rows = 0;
  for (const live::Filtered::Target& target : targets) {
    const std::int64_t left_out = target.body->host_ids().count - target.passing();
    rows += std::max<std::int64_t>(0, target.body->listing().fewest_rows[probes] - left_out);
  }
  return rows;
}

/// Those whose results have padding among the first `wanted`.
std::vector<std::int32_t> short_queries(const Context& context, const Results& results, std::int64_t wanted) {
  // The last byte of an id is its highest, which is negative in padding alone.
  const MatrixView<const std::int8_t> signs{reinterpret_cast<const std::int8_t*>(results.ids + wanted) - 1,
                                            results.queries, 1, results.device,
                                            results.k * std::int64_t{sizeof *results.ids}};
  std::vector<std::int8_t> here(results.queries);
  Site(context, Device::cpu()).bring(signs, here.data());
  std::vector<std::int32_t> queries;
  for (std::int32_t query = 0; query < results.queries; ++query) {
    if (here[query] < 0) queries.push_back(query);
  }
  return queries;
}

/// `queries` are in the searched space.
SearchReport probe_on(const Site& site, std::int64_t lists, Targets targets, const Vectors& queries,
                      const Results& results, std::int64_t probes, std::int64_t wanted) {
  const Context& context = site.context();
  const bool probes_all = probes == 0 || probes >= lists;
  SearchReport report = live::search_each(
      site, targets, queries, results, [&](const live::Filtered::Target& target, const live::Part& part) {
        engine::Scope scope = engine::scope_of(target.mask, part.before_root);
        scope.probes = probes_all ? 0 : probes;
        return engine::search_view(context, target.body->backend(), part.queries, part.results, scope);
      });
  if (probes_all || sure_rows(targets, probes) >= wanted) return report;

  const std::vector<std::int32_t> open = short_queries(context, results, wanted);
  if (open.empty()) return report;
  const Held again = picked(context, queries, open);
  const HeldResults more(engine::home_of(context, results.device), std::ssize(open), results.k,
                         results.distance_type);
  engine::add_report(report, probe_on(site, lists, targets, again.view, more.view(), 2 * probes, wanted));
  more.put_back(context, open, results);
  return report;
}

}  // namespace

std::int64_t passing_rows(Targets targets) {
  std::int64_t rows = 0;
  for (const live::Filtered::Target& target : targets) rows += target.passing();
  return rows;
}

std::int64_t batch_queries(const Site& site, const live::Snapshot& snapshot, std::int64_t candidates) {
  const auto fitting = [](const Site& place, std::int64_t bytes_each) {
    return static_cast<std::int64_t>(std::min(most_batch_bytes, place.room() / 4)) / bytes_each;
  };
  std::int64_t queries = longest_batch;
  if (snapshot.quantizer->moves_queries()) queries = std::min(queries, fitting(site, 4 * snapshot.dimension));
  if (candidates > 0) {
    queries = std::min(
        queries, fitting(Site(site.context(), Device::cpu()), 16 * candidates + 8 * snapshot.dimension));
  }
  return std::max<std::int64_t>(queries, 1);
}

SearchReport probe(const Site& site, const live::Snapshot& snapshot, Targets targets, const Vectors& queries,
                   const Results& results, std::int64_t probes, std::int64_t wanted) {
  const Quantizer& quantizer = *snapshot.quantizer;
  const float* rotation = site.device().is_cuda() ? targets.front().body->listing().gpu_rotation.data()
                                                  : quantizer.searched_parts().rotation.data();
  const Held searched = quantizer.searched_queries(site, queries, rotation);
  try {
    return probe_on(site, quantizer.lists(), targets, searched.view, results, probes,
                    std::min(wanted, passing_rows(targets)));
  } catch (const engine::RefusedValue& refused) {
    if (!quantizer.moves_queries()) throw;
    // Moving them has checked the values as they were given.
    throw engine::RefusedValue("queries", refused.row, engine::RefusedValue::too_long_to_rotate);
  }
}

}  // namespace nearcode::lists
