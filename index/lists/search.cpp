// Settles how far a search goes, and serves its filter: by more probes, or by an exact search of few rows.
#include "index/lists/search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/copy.hpp"
#include "engine/devices.hpp"
#include "index/backends.hpp"
#include "index/lists/probe.hpp"
#include "index/lists/rerank.hpp"
#include "index/live/rebuild.hpp"

namespace nearcode::lists {
namespace {

using live::Snapshot;
using Target = live::Filtered::Target;

/// Gathering more than one row in this many takes longer than a sweep under a mask.
constexpr std::int64_t rows_for_each_gathered = 32;

constexpr std::size_t most_labelled_bytes = 128U << 20U;

/// Targets whose masks are in one memory or another.
struct Masked {
  std::vector<Target> targets = {};
  std::vector<engine::Array<std::uint32_t>> storage = {};
  Device memory = Device::cpu();

  /// It may refer to this one's masks.
  [[nodiscard]] Masked on(const Site& site) const {
    Masked moved{.targets = targets, .memory = site.device()};
    for (Target& target : moved.targets) {
      if (target.mask.bits == nullptr || memory == site.device()) continue;
      const std::int64_t words = engine::mask_words(target.body->host_ids().count);
      target.mask.bits =
          moved.storage.emplace_back(site.copy_of(target.mask.bits, memory, words, "a filter")).data();
    }
    return moved;
  }

  /// Those of its rows that have the label. Its masks are in the memory of `host`.
  [[nodiscard]] Masked with_label(const Site& host, std::int64_t label) const {
    Masked labelled;
    for (const Target& target : targets) {
      const auto& bits = labelled.storage.emplace_back(
          host.array<std::uint32_t>(engine::mask_words(target.body->host_ids().count), "a filter"));
      std::fill_n(bits.data(), bits.size(), 0);
      engine::Mask mask{bits.data(), 0};
      const kernels::RowList members = target.groups->rows_of(target.groups->group_of(label));
      for (const std::int32_t row : std::span(members.rows, members.count)) {
        if (!kernels::passes(target.mask.bits, row)) continue;
        bits.data()[row / kernels::mask_word_rows] |= kernels::bit_of(row);
        ++mask.count;
      }
      if (mask.count > 0 || (&target == &targets.back() && labelled.targets.empty()))
        labelled.targets.push_back({target.body, mask, nullptr});
    }
    return labelled;
  }
};

class Search {
 public:
  Search(const live::Filtered& filtered, std::int64_t k)
      : site_(filtered.site()),
        host_(site_.context(), Device::cpu()),
        snapshot_(filtered.snapshot()),
        lists_(snapshot_.quantizer->lists()) {
    // At one recall, ten times the k takes about twice the lists and ten times the candidates.
    const Tuning& tuning = snapshot_.tuning;
    const double growth = std::max(1.0, static_cast<double>(k) / static_cast<double>(tuning.k));
    const auto grown = [](std::int64_t value, double factor) {
      return static_cast<std::int64_t>(std::ceil(static_cast<double>(value) * factor));
    };
    probes_ = std::min(lists_, filtered.probing().probes.value_or(grown(tuning.probes, std::cbrt(growth))));
    rerank_ = filtered.probing().rerank.value_or(grown(tuning.rerank, growth));
    if (rerank_ > 0) rerank_ = std::max(rerank_, k);
  }

  /// Errors count the queries from 0.
  SearchReport run(const Masked& masked, const Vectors& queries, const Results& results) const {
    const std::int64_t size = snapshot_.size();
    const std::int64_t passing = passing_rows(masked.targets);
    // With this many probes a query sees as many rows that pass as it sees rows without the filter.
    const std::int64_t probes =
        passing == 0 ? probes_ : std::min(lists_, (probes_ * size + passing / 2) / passing);
    const bool has_exact_distances = !snapshot_.has_codes() || rerank_ > 0;
    if (has_exact_distances && probes == lists_ && passing > 0 && passing * rows_for_each_gathered <= size)
      return search_exactly(masked.on(host_), queries, results);

    const Masked here = masked.on(site_);
    const std::int64_t candidates = std::min(rerank_, passing);
    const std::int64_t step = batch_queries(site_, snapshot_, candidates);
    SearchReport report;
    for (std::int64_t first = 0; first < queries.rows; first += step) {
      const Vectors batch = queries.slice(first, std::min(step, queries.rows - first));
      const Results out = results.slice(first, batch.rows);
      engine::add_report(report, engine::numbered_from("queries", first, [&] {
                           return search_batch(here.targets, batch, out, probes, candidates);
                         }));
    }
    return report;
  }

  /// The queries of each label are searched together, under a mask of its rows.
  SearchReport run_by_label(const Masked& masked, std::span<const std::int64_t> labels,
                            const Vectors& queries, const Results& results) const {
    const Context& context = site_.context();
    site_.wait();  // the caller's stream may still be writing host memory
    const Masked on_host = masked.on(host_);
    const Site home = engine::home_of(context, results.device);
    const auto step = std::max<std::int64_t>(
        1, static_cast<std::int64_t>(std::min(most_labelled_bytes, home.room() / 4) /
                                     (engine::row_bytes(queries) + engine::row_bytes(results))));
    SearchReport report;
    for (std::int64_t first = 0; first < queries.rows; first += step) {
      const std::int64_t count = std::min(step, queries.rows - first);
      const auto label_of = [&](std::int32_t query) { return labels[first + query]; };
      std::vector<std::int32_t> order(count);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, {}, label_of);
      const Held sorted = picked(context, queries.slice(first, count), order);
      const HeldResults found(home, count, results.k, results.distance_type);
      for (std::int64_t start = 0, end = 0; start < count; start = end) {
        const std::int64_t label = label_of(order[start]);
        while (end < count && label_of(order[end]) == label) ++end;
        try {
          engine::add_report(report,
                             run(on_host.with_label(host_, label), sorted.view.slice(start, end - start),
                                 found.view().slice(start, end - start)));
        } catch (const engine::RefusedValue& error) {
          throw engine::RefusedValue("queries", first + order[start + error.row], error.fault);
        }
      }
      found.put_back(context, order, results.slice(first, count));
    }
    return report;
  }

 private:
  [[nodiscard]] SearchReport search_batch(Targets targets, const Vectors& queries, const Results& results,
                                          std::int64_t probes, std::int64_t candidates) const {
    if (candidates == 0) return probe(site_, snapshot_, targets, queries, results, probes, results.k);
    const HeldResults found(host_, queries.rows, candidates, ElementType::float32);
    SearchReport report = probe(site_, snapshot_, targets, queries, found.view(), probes, results.k);
    rerank(site_.context(), snapshot_, queries, found.view(), results);
    return report;
  }

  /// Copies the rows that pass into an exact index, where the full rows are.
  [[nodiscard]] SearchReport search_exactly(const Masked& on_host, const Vectors& queries,
                                            const Results& results) const {
    const Site home(site_.context(), snapshot_.home_of_rows());
    Snapshot exact{.dimension = snapshot_.dimension,
                   .options = {.metric = snapshot_.options.metric},
                   .device = home.device(),
                   .type = snapshot_.type};
    std::vector<live::TaggedRows> sources;
    sources.reserve(on_host.targets.size());
    for (const Target& target : on_host.targets)
      sources.push_back(live::tagged_rows(*target.body, target.mask.bits));
    exact.segments = {live::build_segment(home, home.context(), exact, sources, nullptr)};
    site_.wait();  // the caller's stream may still be writing host memory
    return live::search(live::Filtered(home.context(), exact, {}), queries, results);
  }

  const Site& site_;
  const Site host_;
  const Snapshot& snapshot_;
  const std::int64_t lists_;
  std::int64_t probes_ = 0;
  std::int64_t rerank_ = 0;
};

}  // namespace

void check_probing(const Snapshot& snapshot, const Probing& probing) {
  if (probing.probes) {
    if (!snapshot.quantizer || snapshot.quantizer->lists() == 0)
      throw InvalidInput(fmt::format("probes is {}, but the index has no lists", *probing.probes));
    if (*probing.probes < 1)
      throw InvalidInput(fmt::format("probes is {}; expected 1 or more", *probing.probes));
  }
  const std::int64_t rerank = probing.rerank.value_or(0);
  if (rerank < 0) throw InvalidInput(fmt::format("rerank is {}; expected 0 or more", rerank));
  if (rerank > 0 && !snapshot.can_rerank()) {
    throw InvalidInput(fmt::format("rerank is {}, but the index has {}", rerank,
                                   snapshot.has_codes() ? "not kept its full rows" : "no codec"));
  }
}

SearchReport search(const live::Filtered& filtered, const Vectors& queries, const Results& results,
                    std::int64_t first_query) {
  const Context& context = filtered.site().context();
  engine::check_memory(context, "queries", queries.data, queries.device);
  engine::check_memory(context, "ids", results.ids, results.device);
  engine::check_memory(context, "distances", results.distances, results.device);
  const Search search(filtered, results.k);
  const Masked masked{.targets = filtered.targets(), .memory = filtered.site().device()};
  return engine::numbered_from("queries", first_query, [&] {
    const engine::Filter filter = filtered.filter_of(masked.targets.front(), first_query);
    if (filter.labels == nullptr) return search.run(masked, queries, results);
    return search.run_by_label(masked, std::span(filter.query_labels, queries.rows), queries, results);
  });
}

std::shared_ptr<const Snapshot> exact_twin(const Context& context,
                                           const std::shared_ptr<const Snapshot>& snapshot) {
  if (!snapshot->quantizer) return snapshot;
  if (!snapshot->keeps_rows())
    throw InvalidInput("ranges and pairs need the full rows, but the index has kept only their codes");
  const Context there = context.with_device(snapshot->device);
  auto exact = std::make_shared<Snapshot>(*snapshot);
  exact->quantizer = nullptr;
  for (live::Segment& segment : exact->segments) {
    const live::Body& body = segment.body();
    live::SortedIds ids(segment.stored());
    ids.append(body.host_ids(), 0, body.host_ids().count);
    auto backend = make_backend(there, body.rows(), body.rows().device,
                                {.metric = exact->options.metric, .borrow = true});
    segment = segment.with_body(std::make_shared<const live::Body>(
        there, std::move(backend), snapshot, std::move(ids),
        std::vector<std::int64_t>(body.labels().begin(), body.labels().end())));
  }
  return exact;
}

}  // namespace nearcode::lists
