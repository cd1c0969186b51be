#include "index/kmeans/schedule.hpp"

#include <algorithm>
#include <bit>

#include "index/kmeans/feed.hpp"

namespace nearcode::training {
namespace {

/// The rows that an H100 labels at once. Other devices lose nothing by it, and all must agree.
constexpr std::int64_t wave = 33'792;

// More and smaller mini-batches reach a lower error from the same reads, but each has a fixed cost.
constexpr std::int64_t usual_steps = 30;
constexpr std::int64_t fewest_steps = 16;
constexpr std::int64_t fewest_rows_a_centroid = 4;

/// The rows that one core labels in a few hundredths of a second. A small problem may as well read so many.
std::int64_t cheap_reads(std::int64_t k, std::int64_t dimension) {
  return std::min<std::int64_t>((std::int64_t{1} << 31U) / ((k + 128) * (dimension + 16)), 1 << 19);
}

/// From 2.5 passes over many rows to 8 over few, unless a sample gives each mean closely. None can be trusted
/// to if the rows have weights.
std::int64_t usual_reads(std::int64_t rows, std::int64_t k, bool are_weighted) {
  const auto reads = std::clamp<std::int64_t>(1 << 19, rows * 5 / 2, 8 * rows);
  return are_weighted ? reads : std::min(reads, std::max(2048 * k, std::min<std::int64_t>(rows, 1 << 17)));
}

/// Into how many mini-batches to cut the rows, for `reads` of them in all.
std::int64_t usual_parts(std::int64_t rows, std::int64_t k, std::int64_t reads) {
  const std::int64_t batch = std::max(reads / usual_steps, fewest_rows_a_centroid * k);
  if (batch < wave * 3 / 4) return (rows + batch / 2) / batch;
  return divide_up(rows, (batch + wave / 2) / wave * wave);
}

}  // namespace

Schedule::Schedule(std::int64_t rows, std::int64_t k, std::int64_t dimension, const KMeansOptions& options)
    : rows_(rows), k_(k), seed_(tasks::mix(options.seed)) {
  const bool is_usual = options.iterations < 0;
  const std::int64_t passes = std::min(options.iterations, max_rows);
  const std::int64_t cheap = cheap_reads(k, dimension);
  const std::int64_t reads =
      is_usual ? std::max(usual_reads(rows, k, options.weights.dimension != 0), std::min(cheap, 32 * rows))
               : passes * rows;
  const std::int64_t closing = is_usual ? std::min(rows, reads / 3) : passes > 1 ? rows : 0;
  if (options.method != KMeansMethod::lloyd) parts_ = std::max(parts_, usual_parts(rows, k, reads - closing));
  if (options.method == KMeansMethod::minibatch) parts_ = std::max(parts_, std::min<std::int64_t>(rows, 2));

  if (is_lloyd()) {
    // With so few rows for each centroid that mini-batches do not pay, Lloyd's iteration settles soon.
    const std::int64_t least = options.method == KMeansMethod::lloyd ? 25 : 12;
    steps_ = is_usual ? std::clamp<std::int64_t>(cheap / rows, least, 100) : passes;
  } else {
    steps_ = is_usual ? std::max(((reads - closing) * parts_ + rows / 2) / rows, fewest_steps)
                      : (reads - closing) / rows * parts_;
    closing_parts_ = closing == 0 ? 0 : std::min(parts_, (rows + closing / 2) / closing);
    // Old steps may be forgotten soon if later ones see many rows of each centroid, or all of them again.
    const double seen = static_cast<double>(steps_) / static_cast<double>(parts_);
    const double seen_by_each = seen * static_cast<double>(rows) / static_cast<double>(k);
    haste_ = std::min(std::max(std::sqrt(seen_by_each) / 3.5, 1.5 * seen), 12.0);
  }
  if (options.revive && k > 1)
    reviving_steps_ = (steps_ - divide_up<std::int64_t>(steps_, 5)) / period() * period();
}

Step Schedule::operator[](std::int64_t number) const {
  const bool is_closing = number == steps_;
  const std::uint64_t round = is_closing ? steps_ : number / parts_;
  Step step{};
  step.batch = deal(rows_, is_closing ? closing_parts_ : parts_, is_closing ? 0 : number % parts_,
                    tasks::mix(seed_ + 2 * round));
  step.salt = tasks::mix(seed_ + 2 * number + 1);
  const auto count_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(step.batch.count)));
  step.summing = {std::min(50, 62 - count_bits), number < reviving_steps_};
  const auto age = static_cast<double>(number);
  step.decay = is_lloyd() || is_closing
                   ? tasks::Decay{.mass = 0, .size = 0, .pull = 0.5}
                   : tasks::Decay{.mass = age / (age + haste_), .size = 0.4, .pull = 0.8};
  if (number < reviving_steps_ && (number + 1) % period() == 0) {
    const double share = 0.15 * (1 - age / static_cast<double>(reviving_steps_));
    step.moves = 1 + static_cast<std::int64_t>(share * static_cast<double>(k_));
  }
  return step;
}

double Schedule::reads(std::int64_t count) const {
  const double passes = static_cast<double>(std::min(count, steps_)) / static_cast<double>(parts_);
  return static_cast<double>(rows_) *
         (count > steps_ ? passes + 1 / static_cast<double>(closing_parts_) : passes);
}

std::int64_t Schedule::largest_batch() const {
  return divide_up(rows_, closing_parts_ > 0 ? closing_parts_ : parts_);
}

}  // namespace nearcode::training
