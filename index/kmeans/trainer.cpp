#include "index/kmeans/trainer.hpp"

#include <algorithm>
#include <numeric>

#include "index/kmeans/revival.hpp"
#include "nearcode/ranks.hpp"

namespace nearcode::training {
namespace {

/// The last pass takes at least this many labels at a time, if they fit.
constexpr std::int64_t ample_labels = 1 << 20;

/// Centroids that have been still for this many steps have been appraised twice, with good directions.
constexpr std::int64_t still_steps = 4;

static_assert(run_alignment == chunk_unit, "the inertia is summed in units, which no run may divide");

/// A tally as the words that ranks combine: two maxima, which are never negative, and then two sums.
constexpr std::int64_t tally_words = 4;
static_assert(sizeof(tasks::Tally) == tally_words * sizeof(std::int64_t));
static_assert(offsetof(tasks::Tally, weight) == 2 * sizeof(std::int64_t));

}  // namespace

Trainer::Trainer(const State& state, Feed& feed, std::int64_t distinct, std::int64_t largest_batch)
    : state_(state),
      site_(state.site),
      feed_(feed),
      finder_(state, distinct),
      steps_to_last_move_(state.clusters.problems),
      is_settled_(state.clusters.problems),
      guard_(site_) {
  const std::int64_t problems = state.clusters.problems;
  const std::int64_t wanted = round_up(std::max(largest_batch, ample_labels / problems), chunk_unit);
  capacity_ = rows_within(site_.room() / 4, problems * (sizeof(std::int64_t) + sizeof(double)),
                          std::min(wanted, feed.shard().size()));
  labels_ = site_.array<std::int64_t>(problems * capacity_, "the labels of a batch");
  keys_ = site_.array<double>(problems * capacity_, "the distances of a batch");
}

void Trainer::take(const Step& step, std::int64_t number) {
  finder_.refresh();
  // No row can be added before all are measured. Labels that cannot be kept until then are found again.
  const Places own = feed_.own_places(step.batch);
  const bool are_kept = own.end - own.first <= capacity_;
  const auto labels_of = [&](const tasks::Chunk& chunk) {
    return labels_.data() + (are_kept ? (chunk.first - own.first) * state_.clusters.problems : 0);
  };
  const auto label = [&](const tasks::Chunk& chunk) { finder_.label(chunk, labels_of(chunk), keys_.data()); };
  feed_.sweep(step.batch, capacity_, label);
  combine_maxima();
  if (step.moves > 0) finder_.pair();
  feed_.sweep(step.batch, capacity_, [&](const tasks::Chunk& chunk) {
    if (!are_kept) label(chunk);
    run(site_, tasks::Accumulate{state_.over(chunk), state_.model, chunk, labels_of(chunk), step.summing,
                                 step.salt});
  });
  combine_sums();
  run(site_, tasks::Update{state_.clusters, state_.model, step.summing, step.decay, state_.last_changes,
                           static_cast<std::uint64_t>(number + 1)});
  if (step.moves > 0) revive(step.moves, number);
}

void Trainer::combine_maxima() const {
  if (feed_.shard().is_alone()) return;
  auto* tallies = reinterpret_cast<std::int64_t*>(state_.model.tallies);  // whose sums are still 0
  auto words = site_.download(tallies, state_.clusters.problems * state_.model.k * tally_words);
  feed_.shard().raise(words);
  site_.upload(words, tallies);
}

void Trainer::combine_sums() const {
  const Shard& shard = feed_.shard();
  if (shard.is_alone()) return;
  const std::int64_t clusters = state_.clusters.problems * state_.model.k;
  auto* tallies = reinterpret_cast<std::int64_t*>(state_.model.tallies);
  auto words = site_.download(tallies, clusters * tally_words);
  if (shard.rank() > 0) {  // every rank has the maxima already
    for (std::int64_t cluster = 0; cluster < clusters; ++cluster)
      std::fill_n(&words[cluster * tally_words], 2, 0);
  }
  shard.add(words);
  site_.upload(words, tallies);
  words = site_.download(state_.model.sums, 2 * clusters * state_.clusters.dimension);
  shard.add(words);
  site_.upload(words, state_.model.sums);
}

void Trainer::revive(std::int64_t most, std::int64_t number) {
  const auto [problems, k, dimension, type] = state_.clusters;
  run(site_, tasks::Appraise{state_.clusters, state_.model, state_.pairs, state_.appraisals});
  const std::vector<tasks::Appraisal> appraisals = site_.download(state_.appraisals, problems * k);
  std::vector<tasks::Move> moves;
  for (std::int64_t problem = 0; problem < problems; ++problem) {
    if (is_settled_[problem]) continue;
    const std::size_t before = moves.size();
    choose_moves(std::span(appraisals).subspan(problem * k, k), problem * k, most, moves);
    if (moves.size() > before) steps_to_last_move_[problem] = number + 1;
  }
  if (moves.empty()) return;
  site_.upload(moves, state_.moves);
  run(site_, tasks::Split{{1, std::ssize(moves), dimension, type}, state_.model, state_.moves});
}

bool Trainer::has_converged(const Step& step, std::int64_t number) {
  const std::vector<std::uint64_t> last_changes =
      site_.download(state_.last_changes, state_.clusters.problems);
  for (std::int64_t problem = 0; problem < state_.clusters.problems; ++problem) {
    const std::int64_t busy =
        std::max(static_cast<std::int64_t>(last_changes[problem]), steps_to_last_move_[problem]);
    if (number + 1 - busy >= (step.summing.follows ? still_steps : 1)) is_settled_[problem] = true;
  }
  return std::ranges::count(is_settled_, false) == 0;
}

std::vector<KMeansFit> Trainer::finish(std::int64_t* labels, Device memory,
                                       const std::function<void(std::int64_t)>& on_progress) {
  const std::int64_t problems = state_.clusters.problems;
  const auto totals = site_.array<double>(problems * divide_up(capacity_, chunk_unit), "the inertia");
  const Site::Guard guard(site_);
  const Shard& shard = feed_.shard();
  std::vector<double> inertias(problems);
  const auto add_up = [&](const std::vector<double>& losses) {
    const std::int64_t units = std::ssize(losses) / problems;
    for (std::int64_t problem = 0; problem < problems; ++problem) {
      const auto first = losses.begin() + problem * units;
      inertias[problem] = std::accumulate(first, first + units, inertias[problem]);
    }
  };
  // Floating-point sums must keep the order of the rows, so a rank waits for the total of those before it.
  std::vector<std::vector<double>> waiting;
  finder_.refresh();
  feed_.sweep(deal(shard.total()), capacity_, [&](const tasks::Chunk& chunk) {
    const std::int64_t rows = chunk.rows.first.rows;
    const std::int64_t first = chunk.first - shard.first();
    const std::int64_t units = divide_up(rows, chunk_unit);
    finder_.label(chunk, labels_.data(), keys_.data());
    run(site_, tasks::AddLosses{{problems, units, chunk_unit}, chunk, keys_.data(), totals.data()});
    const std::int64_t pieces = labels == nullptr ? 0 : rows == shard.size() ? 1 : problems;
    for (std::int64_t piece = 0; piece < pieces; ++piece) {
      site_.copy(labels_.data() + piece * rows, site_.device(), labels + piece * shard.size() + first, memory,
                 problems * rows / pieces);
    }
    std::vector<double> losses = site_.download(totals.data(), problems * units);
    shard.rank() == 0 ? add_up(losses) : waiting.push_back(std::move(losses));
    on_progress((first + rows) * shard.total() / shard.size());
  });
  for (int rank = 0; rank < shard.ranks(); ++rank) {
    if (rank == shard.rank()) {
      std::ranges::for_each(waiting, add_up);
    } else {
      std::ranges::fill(inertias, 0.0);
    }
    shard.pool(inertias);
  }
  combine_maxima();

  std::vector<KMeansFit> fits(problems);
  for (std::int64_t problem = 0; problem < problems; ++problem) fits[problem].inertia = inertias[problem];
  const std::int64_t k = state_.model.k;
  const std::vector<tasks::Tally> tallies = site_.download(state_.model.tallies, problems * k);
  for (std::int64_t cluster = 0; cluster < problems * k; ++cluster) {
    if (tallies[cluster].heaviest != 0) ++fits[cluster / k].used;
  }
  return fits;
}

}  // namespace nearcode::training
