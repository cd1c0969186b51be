#include "index/kmeans/trainer.hpp"

#include <numeric>

#include "index/kmeans/revival.hpp"

namespace nearcode::training {
namespace {

/// The last pass takes at least this many labels at a time, if they fit.
constexpr std::int64_t ample_labels = 1 << 20;

/// Centroids that have been still for this many steps have been appraised twice, with good directions.
constexpr std::int64_t still_steps = 4;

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
                          std::min(wanted, feed.rows()));
  labels_ = site_.array<std::int64_t>(problems * capacity_, "the labels of a batch");
  keys_ = site_.array<double>(problems * capacity_, "the distances of a batch");
}

void Trainer::take(const Step& step, std::int64_t number) {
  finder_.refresh();
  // No row can be added before all are measured. Labels that cannot be kept until then are found again.
  const bool are_kept = step.batch.count <= capacity_;
  const auto labels_of = [&](const tasks::Chunk& chunk) {
    return labels_.data() + (are_kept ? chunk.first * state_.clusters.problems : 0);
  };
  const auto label = [&](const tasks::Chunk& chunk) { finder_.label(chunk, labels_of(chunk), keys_.data()); };
  feed_.sweep(step.batch, capacity_, label);
  if (step.moves > 0) finder_.pair();
  feed_.sweep(step.batch, capacity_, [&](const tasks::Chunk& chunk) {
    if (!are_kept) label(chunk);
    run(site_, tasks::Accumulate{state_.over(chunk), state_.model, chunk, labels_of(chunk), step.summing,
                                 step.salt});
  });
  run(site_, tasks::Update{state_.clusters, state_.model, step.summing, step.decay, state_.last_changes,
                           static_cast<std::uint64_t>(number + 1)});
  if (step.moves > 0) revive(step.moves, number);
}

void Trainer::revive(std::int64_t most, std::int64_t number) {
  const auto [problems, k, dimension, type] = state_.clusters;
  run(site_, tasks::Appraise{state_.clusters, state_.model, state_.pairs, state_.appraisals});
  const std::vector<tasks::Appraisal> appraisals = state_.download(state_.appraisals, problems * k);
  std::vector<tasks::Move> moves;
  for (std::int64_t problem = 0; problem < problems; ++problem) {
    if (is_settled_[problem]) continue;
    const std::size_t before = moves.size();
    choose_moves(std::span(appraisals).subspan(problem * k, k), problem * k, most, moves);
    if (moves.size() > before) steps_to_last_move_[problem] = number + 1;
  }
  if (moves.empty()) return;
  site_.copy(moves.data(), Device::cpu(), state_.moves, site_.device(), std::ssize(moves));
  run(site_, tasks::Split{{1, std::ssize(moves), dimension, type}, state_.model, state_.moves});
}

bool Trainer::has_converged(const Step& step, std::int64_t number) {
  const std::vector<std::uint64_t> last_changes =
      state_.download(state_.last_changes, state_.clusters.problems);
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
  std::vector<KMeansFit> fits(problems);
  finder_.refresh();
  feed_.sweep(deal(feed_.rows()), capacity_, [&](const tasks::Chunk& chunk) {
    const std::int64_t rows = chunk.rows.first.rows;
    const std::int64_t units = divide_up(rows, chunk_unit);
    finder_.label(chunk, labels_.data(), keys_.data());
    run(site_, tasks::AddLosses{{problems, units, chunk_unit}, chunk, keys_.data(), totals.data()});
    const std::int64_t pieces = labels == nullptr ? 0 : rows == feed_.rows() ? 1 : problems;
    for (std::int64_t piece = 0; piece < pieces; ++piece) {
      site_.copy(labels_.data() + piece * rows, site_.device(), labels + piece * feed_.rows() + chunk.first,
                 memory, problems * rows / pieces);
    }
    const std::vector<double> losses = state_.download(totals.data(), problems * units);
    for (std::int64_t problem = 0; problem < problems; ++problem) {
      const auto first = losses.begin() + problem * units;
      fits[problem].inertia = std::accumulate(first, first + units, fits[problem].inertia);
    }
    on_progress(chunk.first + rows);
  });
  const std::int64_t k = state_.model.k;
  const std::vector<tasks::Tally> tallies = state_.download(state_.model.tallies, problems * k);
  for (std::int64_t cluster = 0; cluster < problems * k; ++cluster) {
    if (tallies[cluster].heaviest != 0) ++fits[cluster / k].used;
  }
  return fits;
}

}  // namespace nearcode::training
