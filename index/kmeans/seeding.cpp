#include "index/kmeans/seeding.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>

namespace nearcode::training {
namespace {

/// One problem's seeds so far.
class Seeds {
 public:
  explicit Seeds(std::int64_t k) : k_(k), seen_(std::bit_ceil(static_cast<std::uint64_t>(2 * k))) {}

  [[nodiscard]] std::int64_t count() const { return count_; }

  /// Goes through a block's fingerprints in a random order, and picks new rows until there are enough.
  void pick(std::span<const std::uint64_t> prints, std::uint64_t salt, std::int64_t* picks) {
    if (count_ == k_) return;
    std::vector<std::int64_t> places(prints.size());
    std::iota(places.begin(), places.end(), 0);
    for (std::int64_t i = 0; i < std::ssize(places) && count_ < k_; ++i) {
      std::swap(places[i], places[i + tasks::draw(salt + i, std::ssize(places) - i)]);
      if (!is_new(prints[places[i]])) continue;
      std::fill(picks + count_, count_ == 0 ? picks + k_ : picks + count_ + 1, places[i]);
      ++count_;
    }
  }

 private:
  /// Fingerprints are hashes already, and 0 marks an empty slot as well as a row that may not be a seed.
  bool is_new(std::uint64_t print) {
    std::size_t slot = print >> 1U;
    while (print != 0 && seen_[slot &= seen_.size() - 1] != print) {
      if (seen_[slot] == 0) return (seen_[slot] = print) != 0;
      ++slot;
    }
    return false;
  }

  std::int64_t k_;
  std::int64_t count_ = 0;
  std::vector<std::uint64_t> seen_;
};

/// Each rank has planted the picks among its own rows. Rank 0 answers for the centroids that have no pick.
void share_seeds(const State& state, const Shard& shard, Places own, const std::vector<std::int64_t>& picks) {
  const auto width = state.clusters.dimension * static_cast<std::int64_t>(size_of(state.clusters.type));
  auto* centroids = static_cast<std::byte*>(state.model.centroids);
  std::vector<std::byte> bytes = state.site.download(centroids, std::ssize(picks) * width);
  for (std::int64_t cluster = 0; const std::int64_t pick : picks) {
    const bool is_own = pick < 0 ? shard.rank() == 0 : pick >= own.first && pick < own.end;
    if (!is_own) std::fill_n(&bytes[cluster * width], width, std::byte{0});
    ++cluster;
  }
  shard.pool(bytes);
  state.site.upload(bytes, centroids);
}

/// Adds the block's new rows to the centroids.
void seed_from(const State& state, Feed& feed, const tasks::Batch& block, std::uint64_t salt,
               std::vector<Seeds>& seeds) {
  const Site& site = state.site;
  const std::int64_t problems = state.clusters.problems;
  const std::int64_t k = state.model.k;
  const std::int64_t most = rows_within(site.room() / 4, problems * sizeof(std::uint64_t), block.count);
  const auto chunk_prints = site.array<std::uint64_t>(problems * most, "the choice of seeds");
  const auto site_picks = site.array<std::int64_t>(problems * k, "the choice of seeds");
  const Site::Guard guard(site);

  std::vector<std::uint64_t> prints(problems * block.count);
  feed.sweep(block, most, [&](const tasks::Chunk& chunk) {
    run(site, tasks::Fingerprint{state.over(chunk), chunk, state.model.is_spherical, chunk_prints.data()});
    const std::int64_t rows = chunk.rows.first.rows;
    const std::vector<std::uint64_t> found = site.download(chunk_prints.data(), problems * rows);
    for (std::int64_t problem = 0; problem < problems; ++problem)
      std::copy_n(&found[problem * rows], rows, &prints[problem * block.count + chunk.first]);
  });
  feed.shard().pool(prints);
  std::vector<std::int64_t> picks(problems * k, -1);
  for (std::int64_t problem = 0; problem < problems; ++problem)
    seeds[problem].pick(std::span(prints).subspan(problem * block.count, block.count), salt,
                        &picks[problem * k]);
  site.upload(picks, site_picks.data());
  feed.sweep(block, most, [&](const tasks::Chunk& chunk) {
    run(site, tasks::Plant{state.clusters, state.model, chunk, site_picks.data()});
  });
  if (!feed.shard().is_alone()) share_seeds(state, feed.shard(), feed.own_places(block), picks);
}

}  // namespace

std::int64_t draw_seeds(const State& state, Feed& feed, std::uint64_t seed) {
  const std::int64_t k = state.model.k;
  std::vector<Seeds> seeds(state.clusters.problems, Seeds(k));
  const auto is_full = [&](const Seeds& some) { return some.count() == k; };
  const std::int64_t longest_block = std::max<std::int64_t>(4 * k, 1 << 16);
  const std::int64_t rows = feed.shard().total();
  std::uint64_t salt = ~seed;

  // Twice k rows nearly always do. Duplicates call for larger samples, and in the end for every row.
  for (std::int64_t parts = std::max<std::int64_t>(1, rows / (2 * k));;
       parts = divide_up<std::int64_t>(parts, 8)) {
    tasks::Batch block = deal(rows, parts, 0, salt = tasks::mix(salt));
    for (const std::int64_t end = block.count; block.first < end; block.first += block.count) {
      block.count = std::min(longest_block, end - block.first);
      seed_from(state, feed, block, salt = tasks::mix(salt), seeds);
      if (std::ranges::all_of(seeds, is_full)) return k;
    }
    if (parts == 1) break;
  }
  if (std::ranges::any_of(seeds, [](const Seeds& some) { return some.count() == 0; })) {
    throw InvalidInput(state.model.is_spherical
                           ? "every row is zero or has weight 0; spherical k-means needs one with a direction"
                           : "every row has weight 0; expected at least one positive weight");
  }
  return std::ranges::max_element(seeds, {}, &Seeds::count)->count();
}

void plant_seeds(const State& state, const VectorSets& seeds) {
  Supply supply(state.site, seeds, state.clusters.type, 0, "initial centroids");
  const tasks::Chunk chunk{supply.take(deal(state.model.k), state.model.k)};
  run(state.site, tasks::Plant{state.clusters, state.model, chunk, nullptr});
}

}  // namespace nearcode::training
