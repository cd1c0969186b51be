#include "engine/cpu/list_pass.hpp"

#include <array>
#include <cmath>
#include <cstring>
#include <utility>

namespace nearcode::engine::cpu {
namespace {

using kernels::Neighbor;
using kernels::cpu::Contender;
using kernels::cpu::Contenders;
using kernels::cpu::Nearest;
using kernels::cpu::Place;
using kernels::cpu::Visitor;

// Multiples of every panel.
constexpr std::int64_t largest_probing_group = 40;
constexpr std::int64_t largest_visiting_group = 320;

/// What the queries of a group may take of the second-level cache.
constexpr std::int64_t group_bytes = 256 << 10;

// In the units of Workers: a key for each of its dimensions, and a probe's sorting.
constexpr double cost_of_a_key = 60;
constexpr double cost_of_sorting = 400;

std::int64_t group_of(std::int64_t largest, std::int64_t bytes_each, std::int64_t panel,
                      std::int64_t queries) {
  return std::min({queries, largest, std::max<std::int64_t>(1, group_bytes / bytes_each / panel) * panel});
}

/// The first chunk of the tiles from `first` that hold a list. The last chunk is not left short.
Range chunk_from(const ListedRows& rows, std::int64_t first, Range positions) {
  const std::int64_t left = divide_up<std::int64_t>(positions.end, rows.kernels().tile_rows) - first;
  return {first, left <= 0 ? first : first + divide_up(left, divide_up(left, rows.chunk_tiles()))};
}

Range first_chunk(const ListedRows& rows, Range positions) {
  return positions.size() == 0 ? Range{0, 0}
                               : chunk_from(rows, positions.first / rows.kernels().tile_rows, positions);
}

/// The bits of the 64 rows from `first` that are among `positions` and pass the mask.
std::uint64_t passing_from(const ListedRows& rows, std::int64_t first, Range positions,
                           const std::uint32_t* mask) {
  const std::int64_t from = std::max<std::int64_t>(0, positions.first - first);
  const std::int64_t end = std::min<std::int64_t>(64, positions.end - first);
  if (end <= from) return 0;
  if (mask == nullptr) return UINT64_MAX >> (64 - (end - from)) << from;
  std::uint64_t bits = 0;
  for (std::int64_t i = from; i < end; ++i)
    bits |= std::uint64_t{kernels::passes(mask, rows.row_at(first + i))} << i;
  return bits;
}

}  // namespace

class ListPass::Verifier {
 public:
  Verifier(const ListPass& pass, const OpenQuery& query, int worker)
      : values_(pass.query_values_[worker]), scratch_(pass.scratch_[worker]), scores_(pass.scores_[worker]) {
    pass.batch_.widen(query, values_);
    if (pass.rows_.frame().frame.metric == Metric::cosine)
      squares_ = pass.rows_.kernels().squares(values_, pass.rows_.length());
  }

  /// Returns whether no row that the screen dropped can be among the nearest.
  bool verify(const ListedRows& rows, Contenders& contenders, const kernels::ScoreScale& scale,
              Nearest& nearest) {
    rows.list_kernels().review(contenders, scores_);
    const float threshold = contenders.threshold;
    const std::span<const Contender> entries(contenders.entries, contenders.size);
    // The rows that set the threshold go first. They give nearly the last bar, which rules out many others.
    float cut = threshold;
    for (const bool is_first_round : {true, false}) {
      for (const Contender& entry : entries) {
        places_[count_] = entry.place;
        count_ += static_cast<int>((entry.lower >= threshold) == is_first_round) &
                  static_cast<int>(entry.upper > cut);
        if (count_ < ListedRows::most_keys) continue;
        flush(rows, nearest);
        cut = kernels::score_floor(scale, nearest.bar());
      }
      flush(rows, nearest);
      nearest.tighten();
      cut = kernels::score_floor(scale, nearest.bar());
    }
    return kernels::is_proven(scale, nearest.bar(), threshold);
  }

  void offer_list(const ListedRows& rows, std::int32_t list, const std::uint32_t* mask, Nearest& nearest) {
    const Range positions = rows.positions(list);
    for (auto position = static_cast<std::int32_t>(positions.first); position < positions.end; ++position) {
      if (kernels::passes(mask, rows.row_at(position))) places_[count_++] = {position, list};
      if (count_ == ListedRows::most_keys) flush(rows, nearest);
    }
    flush(rows, nearest);
    nearest.tighten();
  }

 private:
  void flush(const ListedRows& rows, Nearest& nearest) {
    std::array<double, ListedRows::most_keys> keys;
    rows.compute_keys({values_, &squares_}, {places_.data(), count_}, scratch_, keys.data());
    for (std::size_t i = 0; i < count_; ++i) {
      if (keys[i] <= nearest.bar()) nearest.offer({keys[i], rows.row_at(places_[i].position)});
    }
    count_ = 0;
  }

  double* values_;
  std::byte* scratch_;
  float* scores_;
  double squares_ = 0;
  std::array<Place, ListedRows::most_keys> places_;
  std::size_t count_ = 0;
};

ListPass::ListPass(Batch& batch, const Lists& lists, const Pass& pass, ThreadPool& threads, Extent extent,
                   Carver& carver)
    : batch_(batch),
      rows_(*lists.rows),
      centroids_(*lists.centroids),
      pass_(pass),
      workers_(threads, extent.workers),
      screens_(pass.method != Method::exhaustive),
      probes_(probes_in({.lists = rows_.lists()}, batch.probes)),
      first_wave_(divide_up(probes_, pass.sample.stride)),
      sorters_(
          std::clamp<std::int64_t>(extent.queries * probes_ / (rows_.lists() + 8192), 1, extent.workers)),
      query_bytes_(rows_.kernels().products.query_bytes(rows_.frame().frame.dimension)),
      probing_group_(group_of(largest_probing_group, rows_.length() * sizeof(double),
                              rows_.kernels().panel_queries, extent.queries)),
      visiting_group_(
          group_of(largest_visiting_group, query_bytes_, rows_.kernels().panel_queries, extent.queries)),
      centroid_capacity_(8 * probes_ + 512),
      query_values_(carver, extent.workers, rows_.length()),
      neighbors_(carver, extent.workers, Nearest::room(batch.k)),
      nearest_lists_(carver, extent.workers, Nearest::room(probes_)),
      scratch_(carver, extent.workers,
               std::max(rows_.scratch_bytes(screens_), centroids_.scratch_bytes(screens_))) {
  if (!screens_) return;
  const std::int64_t row_room = Contenders::room(pass.capacity, rows_.size());
  const std::int64_t centroid_room = Contenders::room(centroid_capacity_, centroids_.size());
  packed_ = carver.take<std::byte>(extent.queries * query_bytes_);
  scales_ = carver.take<kernels::ScoreScale>(extent.queries);
  contenders_ = carver.take<Contenders>(extent.queries);
  entries_ = {carver, extent.queries, row_room};
  chosen_ = carver.take<Probe>(extent.queries * probes_);
  sorted_ = carver.take<Probe>(extent.queries * probes_);
  centred_ = {carver, extent.workers, probing_group_ * rows_.length()};
  centroid_entries_ = {carver, extent.workers * probing_group_, centroid_room};
  scores_ = {carver, extent.workers, std::max(row_room, centroid_room) + kernels::cpu::overrun_bytes};
  gathered_ = {carver, extent.workers, static_cast<std::int64_t>(visiting_group_ * query_bytes_)};
  counts_ = {carver, sorters_, rows_.lists()};
}

void ListPass::prepare() {
  const double each = screens_ ? static_cast<double>(rows_.lists()) + 3 * cost_of_a_key * probes_ + 200 : 30;
  const std::int64_t count = std::ssize(batch_.slice);
  const std::int64_t panel = rows_.kernels().panel_queries;
  workers_.split(divide_up(count, panel), each * (rows_.length() + 16) * std::min(panel, count),
                 [&](Range panels, int worker) {
                   const std::int64_t end = std::min(count, panels.end * panel);
                   for (std::int64_t first = panels.first * panel; first < end; first += probing_group_) {
                     if (!prepare_group({first, std::min(end, first + probing_group_)}, worker)) return;
                   }
                 });
}

bool ListPass::prepare_group(Range queries, int worker) {
  const auto centred = [&](std::int64_t query) {
    return centred_[worker] + (query - queries.first) * rows_.length();
  };
  for (std::int64_t query = queries.first; query < queries.end; ++query) {
    if (!batch_.widen(batch_.slice[query], screens_ ? centred(query) : query_values_[worker])) return false;
    if (!screens_) continue;
    scales_[query] = rows_.kernels().products.pack_query(rows_.space(), centred(query), batch_.queries.type,
                                                         packed_ + query * query_bytes_);
  }
  if (!screens_) return true;

  // A query's Contenders serve for the centroids first.
  const bool screens_centroids = 2 * probes_ < rows_.lists();
  std::array<Visitor, largest_probing_group> visitors;
  for (std::int64_t i = 0; i < queries.size(); ++i) {
    Contender* entries = centroid_entries_[worker * probing_group_ + i];
    visitors[i] = {new (contenders_ + queries.first + i)
                       Contenders{entries, probes_, centroid_capacity_, -HUGE_VALF},
                   0};
  }
  if (screens_centroids) {
    scan(centroids_, 0, 0, packed_ + queries.first * query_bytes_, std::span(visitors).first(queries.size()),
         nullptr, worker);
  }
  for (std::int64_t query = queries.first; query < queries.end; ++query) {
    choose_probes(query, screens_centroids ? contenders_ + query : nullptr, centred(query), worker);
    new (contenders_ + query) Contenders{entries_[query], batch_.k, pass_.capacity,
                                         kernels::score_floor(scales_[query], batch_.slice[query].bar)};
  }
  return true;
}

void ListPass::choose_probes(std::int64_t query, Contenders* centroids, const double* centred, int worker) {
  Verifier verifier(*this, batch_.slice[query], worker);
  Neighbor* found = nearest_lists_[worker];
  Nearest nearest(found, probes_, HUGE_VAL);
  if (centroids == nullptr || !verifier.verify(centroids_, *centroids, scales_[query], nearest)) {
    nearest = Nearest(found, probes_, nearest.bar());
    verifier.offer_list(centroids_, 0, nullptr, nearest);
  }
  std::partial_sort(found, found + first_wave_, found + probes_);

  // The key of an inner product is minus the sum.
  const kernels::Frame& frame = rows_.frame().frame;
  const double per_key = (kernels::is_euclidean(frame.metric) ? -2 : -1) * frame.unit / scales_[query].span;
  for (std::int64_t first = 0; first < probes_; first += ListedRows::most_keys) {
    const std::int64_t count = std::min(ListedRows::most_keys, probes_ - first);
    std::array<std::int32_t, ListedRows::most_keys> lists;
    std::array<double, ListedRows::most_keys> keys;
    for (std::int64_t i = 0; i < count; ++i) lists[i] = found[first + i].row;
    rows_.list_kernels().row_keys(Metric::inner_product, {centred, nullptr}, rows_.anchors(), nullptr,
                                  std::span(lists).first(count), nullptr, keys.data());
    for (std::int64_t i = 0; i < count; ++i) {
      chosen_[query * probes_ + first + i] = {lists[i], static_cast<std::int32_t>(query),
                                              static_cast<float>(keys[i] * per_key)};
    }
  }
}

void ListPass::sweep(Range ranks) {
  const std::int64_t count = std::ssize(batch_.slice) * ranks.size();
  if (count == 0) return;
  sort_probes(ranks);
  const auto lists = static_cast<double>(rows_.lists());
  const double reading = rows_.reading_cost() * std::min(1.0, lists / static_cast<double>(count));
  const double each =
      (static_cast<double>(rows_.size()) / lists + 32) * (rows_.length() + 16) * (1 + reading);
  workers_.split(count, each, [&](Range part, int worker) {
    visit({sorted_ + part.first, sorted_ + part.end}, worker);
  });
}

void ListPass::sort_probes(Range ranks) {
  const std::int64_t queries = std::ssize(batch_.slice);
  const auto for_probes = [&](Range part, const auto& take) {
    for (std::int64_t query = part.first; query < part.end; ++query) {
      for (std::int64_t rank = ranks.first; rank < ranks.end; ++rank) take(chosen_[query * probes_ + rank]);
    }
  };
  if (queries == 1 || 16 * queries * ranks.size() < rows_.lists()) {  // few would share a list
    Probe* next = sorted_;
    return for_probes({0, queries}, [&](const Probe& probe) { *next++ = probe; });
  }
  // By counting. Each sorter takes some of the queries, and has its own count of each list.
  const auto each_sorter = [&](const auto& task) {
    workers_.split(sorters_, cost_of_sorting * static_cast<double>(queries * ranks.size()) / sorters_,
                   [&](Range sorters, int) {
                     for (std::int64_t i = sorters.first; i < sorters.end; ++i)
                       task(Range{queries * i / sorters_, queries * (i + 1) / sorters_}, counts_[i]);
                   });
  };
  each_sorter([&](Range part, std::int64_t* counts) {
    std::fill_n(counts, rows_.lists(), 0);
    for_probes(part, [&](const Probe& probe) { ++counts[probe.list]; });
  });
  for (std::int64_t list = 0, lists = rows_.lists(), total = 0; list < lists; ++list) {
    for (std::int64_t i = 0; i < sorters_; ++i) total += std::exchange(counts_[i][list], total);
  }
  each_sorter([&](Range part, std::int64_t* next) {
    for_probes(part, [&](const Probe& probe) { sorted_[next[probe.list]++] = probe; });
  });
}

void ListPass::visit(std::span<const Probe> probes, int worker) const {
  std::array<Visitor, largest_visiting_group> visitors;
  while (!probes.empty()) {
    const std::int32_t list = probes[0].list;
    const std::size_t most = std::min<std::size_t>(visiting_group_, probes.size());
    std::size_t count = 0;
    for (; count < most && probes[count].list == list; ++count) {
      const Probe& probe = probes[count];
      std::memcpy(gathered_[worker] + count * query_bytes_, packed_ + probe.query * query_bytes_,
                  query_bytes_);
      visitors[count] = {contenders_ + probe.query, probe.shift};
    }
    probes = probes.subspan(count);
    scan(rows_, list, probes.empty() ? -1 : probes[0].list, gathered_[worker], {visitors.data(), count},
         batch_.selection.mask, worker);
  }
}

void ListPass::scan(const ListedRows& rows, std::int32_t list, std::int32_t next, const std::byte* queries,
                    std::span<const Visitor> visitors, const std::uint32_t* mask, int worker) const {
  kernels::cpu::ListScan scan{rows.frame().frame, doubt(pass_, rows.frame().frame.dimension), queries,
                              visitors, scores_[worker]};
  scan.anchor_length = rows.anchor_length(list);
  const int tile_rows = rows.kernels().tile_rows;
  const Range positions = rows.positions(list);
  for (Range chunk = first_chunk(rows, positions), after = {}; chunk.size() > 0; chunk = after) {
    after = chunk_from(rows, chunk.end, positions);
    const Range own{positions.first, std::min(positions.end, chunk.end * tile_rows)};
    std::uint64_t any = 0;
    for (std::int64_t word = 0; word < std::ssize(scan.passing); ++word)
      any |= scan.passing[word] = passing_from(rows, chunk.first * tile_rows + 64 * word, own, mask);
    if (any == 0) continue;
    scan.tiles = rows.tiles(chunk, scratch_[worker]);
    scan.tile_count = static_cast<int>(chunk.size());
    scan.first = {static_cast<std::int32_t>(chunk.first * tile_rows), list};
    if (after.size() > 0) {
      scan.ahead = rows.source(after);
    } else {
      scan.ahead = rows.source(next < 0 ? Range{0, 0} : first_chunk(rows, rows.positions(next)));
    }
    rows.list_kernels().scan(scan);
  }
}

void ListPass::verify() {
  workers_.split(
      std::ssize(batch_.slice), 3 * cost_of_a_key * (batch_.k + 1) * (rows_.length() + 64),
      [&](Range part, int worker) {
        for (std::int64_t query = part.first; query < part.end; ++query) {
          OpenQuery& open = batch_.slice[query];
          Nearest nearest(neighbors_[worker], batch_.k, open.bar);
          const bool is_proven =
              Verifier(*this, open, worker).verify(rows_, contenders_[query], scales_[query], nearest);
          open.bar = nearest.bar();
          if (is_proven) batch_.settle(open, nearest);
        }
      });
}

void ListPass::exhaust() {
  const std::int64_t keys = rows_.lists() + rows_.size() * probes_ / rows_.lists();
  workers_.split(std::ssize(batch_.slice), cost_of_a_key * keys * rows_.length(),
                 [&](Range part, int worker) {
                   for (OpenQuery& open : batch_.slice.subspan(part.first, part.size())) {
                     Verifier verifier(*this, open, worker);
                     Nearest lists(nearest_lists_[worker], probes_, HUGE_VAL);
                     verifier.offer_list(centroids_, 0, nullptr, lists);
                     Nearest nearest(neighbors_[worker], batch_.k, open.bar);
                     for (const Neighbor& list : lists.sorted())
                       verifier.offer_list(rows_, list.row, batch_.selection.mask, nearest);
                     batch_.settle(open, nearest);
                   }
                 });
}

}  // namespace nearcode::engine::cpu
