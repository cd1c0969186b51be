#include "index/kmeans/schedule.hpp"

#include <algorithm>
#include <bit>

#include "index/kmeans/feed.hpp"
#include "index/kmeans/knob.hpp"

namespace nearcode::training {
namespace {

/// The rows that an H100 labels at once. Other devices lose nothing by it, and all must agree.
constexpr std::int64_t wave = 33'792;

/// The rows that one core labels in a few hundredths of a second. A small problem may as well read so many.
std::int64_t cheap_reads(std::int64_t k, std::int64_t dimension) {
  return std::min<std::int64_t>((std::int64_t{1} << 31U) / ((k + 128) * (dimension + 16)), 1 << 19);
}

/// Three passes over many rows and up to eight over few, but no more than finds each mean closely.
std::int64_t usual_reads(std::int64_t rows, std::int64_t k, std::int64_t cheap) {
  const std::int64_t passes = std::clamp<std::int64_t>(1 << 19, knob("passes", 3) * rows, 8 * rows);
  const std::int64_t enough = std::max(2048 * k, std::min<std::int64_t>(rows, 1 << 17));
  return std::max(std::min(passes, enough), std::min(cheap, 32 * rows));
}

/// Into how many mini-batches to cut the rows, for `reads` of them in all.
std::int64_t usual_parts(std::int64_t rows, std::int64_t k, std::int64_t reads) {
  const std::int64_t batch = std::max<std::int64_t>(reads / knob("steps", 30), knob("least", 4) * k);
  if (batch < wave * 3 / 4) return (rows + batch / 2) / batch;
  return divide_up(rows, (batch + wave / 2) / wave * wave);
}

}  // namespace

Schedule::Schedule(std::int64_t rows, std::int64_t k, std::int64_t dimension, const KMeansOptions& options)
    : rows_(rows), k_(k), seed_(tasks::mix(options.seed)) {
  const bool is_usual = options.iterations < 0;
  const std::int64_t passes = std::min(options.iterations, max_rows);
  const std::int64_t cheap = cheap_reads(k, dimension);
  const std::int64_t reads = is_usual ? usual_reads(rows, k, cheap) : passes * rows;
  const std::int64_t closing =
      passes == 1 || knob("closing", 1) == 0 ? 0 : std::min(rows, is_usual ? reads / 3 : rows);
  if (options.method != KMeansMethod::lloyd)
    parts_ = std::max<std::int64_t>(1, usual_parts(rows, k, reads - closing));
  if (options.method == KMeansMethod::minibatch) parts_ = std::max(parts_, std::min<std::int64_t>(rows, 2));

  if (parts_ == 1 || passes == 0) {
    const std::int64_t least = options.method == KMeansMethod::lloyd ? 25 : 12;
    steps_ = is_usual ? std::clamp<std::int64_t>(cheap / rows, least, 100) : passes;
  } else {
    const std::int64_t usual_steps =
        std::max<std::int64_t>(((reads - closing) * parts_ + rows / 2) / rows, 16);
    steps_ = is_usual ? usual_steps : (reads - closing) / rows * parts_;
    closing_parts_ = closing == 0 ? 0 : std::min(parts_, (rows + closing / 2) / closing);
    // Old steps may be forgotten soon if later ones see many rows of each centroid, or all of them again.
    const double seen = static_cast<double>(steps_) / static_cast<double>(parts_);
    haste_ = std::clamp(std::sqrt(seen * static_cast<double>(rows) / static_cast<double>(k)) / 5.5,
                        std::min(seen, 8.0), 8.0) *
             knob("haste", 1);
  }
  if (options.revive && k > 1)
    reviving_steps_ = static_cast<std::int64_t>(steps_ * knob("until", 0.8)) /
                      static_cast<int>(knob("every", 2)) * static_cast<int>(knob("every", 2));
}

Step Schedule::operator[](std::int64_t number) const {
  const bool is_closing = number == steps_;
  const std::uint64_t round = is_closing ? steps_ : number / parts_;
  Step step{};
  step.batch = is_closing ? deal(rows_, closing_parts_, 0, tasks::mix(seed_ + 2 * round))
                          : deal(rows_, parts_, number % parts_, tasks::mix(seed_ + 2 * round));
  step.salt = tasks::mix(seed_ + 2 * number + 1);
  const auto count_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(step.batch.count)));
  step.summing = {std::min(50, 62 - count_bits), number < reviving_steps_};
  const auto age = static_cast<double>(number);
  step.decay = is_lloyd() || is_closing
                   ? tasks::Decay{0, 0, 0.5}
                   : tasks::Decay{age / (age + haste_), knob("sdecay", 0.5), knob("pull", 0.8)};
  // A new direction takes one step to find, and its spread another to measure.
  if (number < reviving_steps_ && (number + 1) % static_cast<int>(knob("every", 2)) == 0) {
    const double left = 1 - age / static_cast<double>(reviving_steps_);
    step.moves = 1 + static_cast<std::int64_t>(static_cast<double>(k_) * left * knob("cap", 0.15));
  }
  return step;
}

double Schedule::reads(std::int64_t count) const {
  const double closing = count > steps_ ? 1 / static_cast<double>(closing_parts_) : 0;
  return static_cast<double>(rows_) *
         (static_cast<double>(std::min(count, steps_)) / static_cast<double>(parts_) + closing);
}

std::int64_t Schedule::largest_batch() const {
  return divide_up(rows_, closing_parts_ > 0 ? closing_parts_ : parts_);
}

}  // namespace nearcode::training
