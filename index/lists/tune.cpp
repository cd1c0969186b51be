// A row is a *hit* if it is no farther than a query's k-th nearest, whose distance is the query's *bar*. One
// search with many candidates shows the hits for every smaller number of them.
#include "index/lists/tune.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/cpu/workers.hpp"
#include "engine/resources.hpp"
#include "index/lists/probe.hpp"
#include "index/lists/rerank.hpp"
#include "index/live/rebuild.hpp"
#include "index/sampling.hpp"

namespace nearcode::lists {
namespace {

using live::Snapshot;

constexpr double default_recall = 0.95;
constexpr std::int64_t own_queries = 1000;

/// The defaults are chosen anew when the index has become this many times as large, or as small. More rows
/// need more candidates, and fewer rows need more probes.
constexpr double ratio_between_choices = 1.25;

/// Other queries may fall this far short of what `tune` is asked for.
constexpr double allowed_shortfall = 0.01;

/// The sample's recall counts as this many standard errors lower. As many other queries, which have an error
/// of their own, pass that 99 times in 100.
constexpr double standard_errors = 3.5;

/// Re-ranking a row takes about as long as scanning this many codes: fewer on a CPU, more on a GPU. One
/// figure serves both, so that an index is the same on either.
constexpr std::int64_t cost_of_a_candidate = 100;

constexpr std::size_t most_chunk_bytes = 256U << 20U;

struct Goal {
  double recall;
  double shortfall;
  std::int64_t k;
};

/// Measures the recall of queries in host memory.
class Trial {
 public:
  /// `own_ids` is empty, or has for each query a row that does not count.
  Trial(const Context& context, const Snapshot& snapshot, const Vectors& queries,
        std::span<const std::int64_t> own_ids, std::int64_t k)
      : filtered_(context, snapshot, {}),
        host_(context, Device::cpu()),
        snapshot_(snapshot),
        queries_(queries),
        own_ids_(own_ids),
        spare_(own_ids.empty() ? 0 : 1),
        k_(std::min(k, snapshot.size() - spare_)),
        bars_(queries.rows),
        hits_(queries.rows * k_) {
    if (snapshot.can_rerank()) {
      take_bars_from_rows();
    } else {
      search(0, k_,
             [&](std::int64_t query, std::span<Candidate> found) { bars_[query] = found[k_ - 1].key; });
    }
  }

  [[nodiscard]] std::int64_t k() const { return k_; }

  void run(std::int64_t probes, std::int64_t candidates) {
    std::ranges::fill(hits_, INT64_MAX);
    search(probes, candidates, [&](std::int64_t query, std::span<Candidate> found) {
      for (std::int64_t rank = 0, hit = 0; rank < std::ssize(found) && hit < k_; ++rank) {
        if (found[rank].key <= bars_[query]) hits_[query * k_ + hit++] = rank;
      }
    });
  }

  struct Recall {
    double mean;
    double error;
  };

  /// That of the last run, had it taken only so many candidates.
  [[nodiscard]] Recall recall(std::int64_t candidates) const {
    double sum = 0;
    double squares = 0;
    for (auto own = hits_.begin(); own != hits_.end(); own += k_) {
      const auto hits = static_cast<double>(std::lower_bound(own, own + k_, candidates) - own);
      sum += hits;
      squares += hits * hits;
    }
    const auto count = static_cast<double>(queries_.rows);
    const auto k = static_cast<double>(k_);
    // A small sample may hold no hard query, so the spread is as if one more were half the range away.
    const double spread = (squares - sum * sum / count) / (k * k) + 0.25;
    return {sum / (count * k), std::sqrt(spread) / count};
  }

 private:
  /// Smaller is nearer.
  [[nodiscard]] double ordered(double distance) const {
    return snapshot_.options.metric == Metric::inner_product ? -distance : distance;
  }

  [[nodiscard]] bool is_own(std::int64_t query, std::int64_t id) const {
    return !own_ids_.empty() && own_ids_[query] == id;
  }

  /// Gives `take` each query's candidates but its own row, with keys that are at most its bar for the hits.
  /// Without re-ranking they are the ordered distances.
  void search(std::int64_t probes, std::int64_t candidates, const TakeCandidates& take) const {
    const Site& site = filtered_.site();
    const std::int64_t width = candidates + spare_;
    const std::int64_t step = std::min(queries_.rows, batch_queries(site, snapshot_, width));
    const HeldResults memory(host_, step, width, ElementType::float64);
    for (std::int64_t first = 0; first < queries_.rows; first += step) {
      const Vectors batch = queries_.slice(first, std::min(step, queries_.rows - first));
      const Results found = memory.view().slice(0, batch.rows);
      probe(site, snapshot_, filtered_.targets(), batch, found, probes, k_ + spare_);
      const auto pass_on = [&](std::int64_t query, std::span<Candidate> all) {
        const auto own =
            std::ranges::remove_if(all, [&](const Candidate& one) { return is_own(first + query, one.id); });
        take(first + query, all.first(all.size() - own.size()));
      };
      const auto pass_on_untied = [&](engine::cpu::Range part, int /*worker*/) {
        std::vector<Candidate> all(width);
        for (std::int64_t query = part.first; query < part.end; ++query) {
          if (is_tied(first + query)) continue;
          std::int64_t* ids = found.ids + query * width;
          for (std::int64_t rank = 0; rank < width; ++rank)
            all[rank] = {key_of(first + query, ids[rank], found.distance(query, rank)), ids[rank]};
          pass_on(query, all);
          ids[0] = -1;  // which leaves nothing of this query to rescore
        }
      };
      engine::cpu::Workers(site.context().resources().threads)
          .split(batch.rows, static_cast<double>(500 * width), pass_on_untied);
      if (!snapshot_.can_rerank()) continue;
      rescore(site.context(), snapshot_, batch, found, [&](std::int64_t query, std::span<Candidate> all) {
        for (Candidate& one : all) one.key = ordered(kernels::distance_of(snapshot_.options.metric, one.key));
        if (!all.empty()) pass_on(query, all);
      });
    }
  }

  /// Whether a row beyond the query's k nearest is at its bar too, so that only the full rows can tell hits.
  [[nodiscard]] bool is_tied(std::int64_t query) const {
    return snapshot_.can_rerank() && beyond_[query] == bars_[query];
  }

  /// For a query that is not tied. Where the rows would be re-ranked, its id shows a hit without their
  /// reading.
  [[nodiscard]] double key_of(std::int64_t query, std::int64_t id, double distance) const {
    if (!snapshot_.can_rerank()) return ordered(distance);
    const auto nearest = std::span(nearest_ids_).subspan(query * k_, k_);
    return std::ranges::binary_search(nearest, id) ? bars_[query] : HUGE_VAL;
  }

  /// Searches the full rows a chunk at a time, since a GPU may have room for their codes alone.
  void take_bars_from_rows() {
    const Site& site = filtered_.site();
    const live::Merged all(live::tagged_rows(snapshot_.segments));
    const live::Selection& rows = all.selection;
    const std::size_t row_bytes = snapshot_.dimension * size_of(snapshot_.type);
    const auto step = std::clamp<std::int64_t>(
        static_cast<std::int64_t>(std::min(most_chunk_bytes, site.room() / 8) / row_bytes), 1, rows.rows);
    const bool is_one_run = rows.runs.size() == 1;
    const Held copy = allocate(host_, snapshot_.type, is_one_run ? 0 : step, snapshot_.dimension);
    const std::int64_t kept = k_ + 1;
    const HeldResults memory(host_, queries_.rows, kept + spare_, ElementType::float64);
    const Results& found = memory.view();
    std::vector<Candidate> nearest(queries_.rows * kept, {HUGE_VAL, -1});
    std::vector<Candidate> both;
    for (std::int64_t first = 0; first < rows.rows; first += step) {
      const std::int64_t count = std::min(step, rows.rows - first);
      if (!is_one_run) rows.copy(host_, first, count, copy.to_fill(), snapshot_.type, Device::cpu());
      const kernels::Run& run = rows.runs.front();
      nearcode::search(
          site.context(),
          is_one_run ? rows.sources[run.source].slice(run.from + first, count) : copy.view.slice(0, count),
          queries_, found, snapshot_.options.metric);
      for (std::int64_t query = 0; query < queries_.rows; ++query) {
        Candidate* own = &nearest[query * kept];
        both.assign(own, own + kept);
        for (std::int64_t rank = 0; rank < std::min(found.k, count); ++rank) {
          const std::int64_t id = all.ids.view().at(first + found.ids[query * found.k + rank]);
          if (!is_own(query, id)) both.push_back({ordered(found.distance(query, rank)), id});
        }
        std::ranges::inplace_merge(both, both.begin() + kept, {}, &Candidate::key);
        std::copy_n(both.begin(), kept, own);
      }
    }
    for (std::int64_t query = 0; query < queries_.rows; ++query) {
      const Candidate* own = &nearest[query * kept];
      bars_[query] = own[k_ - 1].key;
      beyond_.push_back(own[k_].key);
      for (std::int64_t rank = 0; rank < k_; ++rank) nearest_ids_.push_back(own[rank].id);
      std::sort(nearest_ids_.end() - k_, nearest_ids_.end());
    }
  }

  const live::Filtered filtered_;
  const Site host_;
  const Snapshot& snapshot_;
  const Vectors queries_;
  const std::span<const std::int64_t> own_ids_;
  const std::int64_t spare_;
  const std::int64_t k_;
  std::vector<double> bars_;
  // Only where there are full rows to re-rank by. For each query:
  std::vector<double> beyond_;             ///< the distance of the next row after its k nearest
  std::vector<std::int64_t> nearest_ids_;  ///< those k, in rising order
  std::vector<std::int64_t> hits_;         ///< for each query, the ranks of its first k among the candidates
};

/// Doubles the settings until they reach the goal, and then steps to cheaper ones in ever smaller steps.
class Chooser {
 public:
  Chooser(const Snapshot& snapshot, Trial& trial, const Goal& goal)
      : trial_(trial),
        goal_(goal),
        lists_(snapshot.quantizer->lists()),
        rows_(snapshot.size()),
        reranks_(snapshot.can_rerank()),
        best_{.k = trial.k(), .of_decoded_rows = !snapshot.keeps_rows()} {}

  Tuning choose() {
    const std::int64_t k = trial_.k();
    std::int64_t probes = std::min<std::int64_t>(lists_, 1);
    for (std::int64_t candidates = 16 * k; !adopt(probes, candidates);) {
      // Scanning and re-ranking get about equal time, until there are no more lists.
      const bool had_all = probes == lists_;
      probes = std::min(lists_, 2 * probes);
      candidates = had_all ? 4 * candidates
                           : std::clamp(scanned(probes) / cost_of_a_candidate, candidates, 2 * candidates);
    }
    for (std::int64_t step = divide_up<std::int64_t>(best_.probes, 4); step > best_.probes / 64;) {
      if (!improves(best_.probes - step) && !improves(best_.probes + step)) step /= 2;
    }
    return best_;
  }

 private:
  [[nodiscard]] std::int64_t scanned(std::int64_t probes) const {
    return lists_ == 0 ? rows_ : probes * rows_ / lists_;
  }

  [[nodiscard]] bool is_enough(std::int64_t candidates) const {
    const auto [mean, error] = trial_.recall(candidates);
    return mean == 1 ||
           (mean >= goal_.recall && mean - standard_errors * error >= goal_.recall - goal_.shortfall);
  }

  /// Takes these probes, with as few candidates as will do, if they reach the goal with at most `most`.
  bool adopt(std::int64_t probes, std::int64_t most) {
    most = reranks_ ? std::min(most, rows_) : trial_.k();
    trial_.run(probes, most);
    if (!is_enough(most)) return false;
    for (std::int64_t too_few = trial_.k() - 1; most - too_few > 1;) {
      const std::int64_t middle = (too_few + most) / 2;
      (is_enough(middle) ? most : too_few) = middle;
    }
    best_.probes = probes;
    best_.rerank = reranks_ ? most : 0;
    best_.recall = trial_.recall(most).mean;
    return true;
  }

  bool improves(std::int64_t probes) {
    if (probes < 1 || probes > lists_ || !tried_.insert(probes).second) return false;
    if (!reranks_) return probes < best_.probes && adopt(probes, 0);
    const std::int64_t left = scanned(best_.probes) + cost_of_a_candidate * best_.rerank - scanned(probes);
    const std::int64_t affordable = (left - 1) / cost_of_a_candidate;
    return affordable >= trial_.k() && adopt(probes, affordable);
  }

  Trial& trial_;
  const Goal goal_;
  const std::int64_t lists_;
  const std::int64_t rows_;
  const bool reranks_;
  Tuning best_;
  std::set<std::int64_t> tried_;
};

Tuning choose(const Context& context, const Snapshot& snapshot, const Vectors& queries,
              std::span<const std::int64_t> own_ids, const Goal& goal) {
  Trial trial(context, snapshot, queries, own_ids, goal.k);
  return Chooser(snapshot, trial, goal).choose();
}

/// For an index that has too few rows to measure, or no setting to choose.
Tuning everything(const Snapshot& snapshot) {
  Tuning tuning{.probes = snapshot.quantizer->lists(), .of_decoded_rows = !snapshot.keeps_rows()};
  if (snapshot.can_rerank()) tuning.rerank = tuning.k;
  return tuning;
}

bool has_settings(const Snapshot& snapshot) {
  return snapshot.quantizer->lists() > 0 || snapshot.can_rerank();
}

}  // namespace

void tune(const Context& context, Snapshot& snapshot, const Vectors& queries, double recall, std::int64_t k) {
  if (std::isnan(recall) || recall <= 0 || recall > 1)
    throw InvalidInput(fmt::format("recall is {}; expected more than 0 and at most 1", recall));
  if (queries.rows == 0) throw InvalidInput("there are no queries to tune for; expected 1 or more");
  Site(context, snapshot.device).wait();  // the caller's stream may still be writing host memory
  check_values(context, "queries", queries);
  if (!snapshot.quantizer || !has_settings(snapshot)) return;
  if (snapshot.size() == 0) throw InvalidInput("the index has no rows to tune on; expected 1 or more");
  const Held here = copied(Site(context, Device::cpu()), queries);
  snapshot.tuning = choose(context, snapshot, here.view, {}, {recall, allowed_shortfall, k});
  snapshot.measured_rows = Snapshot::tuned;
}

void refresh_defaults(const Context& context, Snapshot& snapshot) {
  const std::int64_t size = snapshot.size();
  if (!snapshot.quantizer || snapshot.measured_rows == Snapshot::tuned) return;
  const auto [fewer, more] = std::minmax(size, snapshot.measured_rows);
  if (static_cast<double>(more) < ratio_between_choices * static_cast<double>(fewer)) return;
  snapshot.measured_rows = size;
  snapshot.tuning = everything(snapshot);
  if (size <= snapshot.tuning.k || !has_settings(snapshot)) return;

  const live::Merged all(live::tagged_rows(snapshot.segments));
  live::Selection sample;
  std::vector<std::int64_t> ids;
  for (const std::int32_t place :
       draw_rows<std::int32_t>(size, std::min(size, own_queries), snapshot.options.seed + 2)) {
    const kernels::Run& run =
        *(std::ranges::upper_bound(all.selection.runs, place, {}, &kernels::Run::to) - 1);
    sample.append(run.source, run.from + place - run.to, 1);
    ids.push_back(all.ids.view().at(place));
  }
  const Held queries = allocate(Site(context, Device::cpu()), snapshot.type, sample.rows, snapshot.dimension);
  live::read_rows(context, snapshot, std::move(sample), queries.to_fill(), snapshot.type, Device::cpu());
  snapshot.tuning = choose(context, snapshot, queries.view, ids, {default_recall, 0, snapshot.tuning.k});
}

}  // namespace nearcode::lists
