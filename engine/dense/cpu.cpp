// Shares tiles and models among the CPU's threads.
#include <algorithm>
#include <atomic>

#include "engine/cpu/workers.hpp"
#include "engine/dense/backend.hpp"
#include "kernels/cpu/dense.hpp"
#include "kernels/cpu/kernels.hpp"

namespace nearcode::engine::cpu {
namespace {

using kernels::cpu::tile_step;
using kernels::cpu::TileScratch;

/// A tile reads its rows of both sides, which costs little beside the sums once it is this large.
constexpr std::int64_t tallest_tile = 16 * tile_step;
constexpr std::int64_t widest_tile = 42 * tile_step;

/// Of a float32 product, in the products of bytes that `Workers` counts.
constexpr double product_cost = 3;

class TiledPairs final : public PairEngine {
 public:
  TiledPairs(const Site& site, const Pairing& pairing) : site_(site), pairing_(pairing) {
    const std::int64_t threads = site.threads().threads();
    const std::int64_t rows = std::min(pairing.a.first.rows, tallest_tile);
    const std::size_t wanted = std::min(threads * bytes_for(rows), site.room());
    scratch_ = borrow_scratch(site, bytes_for(std::min(rows, tile_step)), wanted, "pairwise");
    most_rows_ = std::max(
        std::min(rows, tile_step),
        most_that_fit(rows, scratch_.size() / threads, [&](auto count) { return bytes_for(count); }));
    workers_ = static_cast<int>(std::min<std::size_t>(threads, scratch_.size() / bytes_for(most_rows_)));
  }

  bool compute(const VectorSets& a, const VectorSets& b, const kernels::Tile& result) override {
    const std::int64_t rows = a.first.rows;
    const std::int64_t columns = b.first.rows;
    std::int64_t down = divide_up(rows, most_rows_);
    std::int64_t across = divide_up(columns, widest_tile);
    // Each worker gets a tile, and several if they stay large, so that all finish at about the same time.
    while (workers_ > 1) {
      const std::int64_t tiles = a.count * down * across;
      const std::int64_t side = std::max(rows / down, columns / across);
      if (tiles >= 8 * std::int64_t{workers_} || side < (tiles < workers_        ? 64
                                                         : tiles % workers_ == 0 ? 1024
                                                                                 : 384))
        break;
      (rows / down > columns / across ? down : across) *= 2;
    }
    const std::int64_t height = std::min(most_rows_, round_up<std::int64_t>(divide_up(rows, down), 12));
    const std::int64_t width = round_up(divide_up(columns, across), TileScratch::widest_panel);
    down = divide_up(rows, height);
    across = divide_up(columns, width);

    const auto compute_tile = kernels::cpu::best_dense_kernels().compute_tile;
    const double cost =
        product_cost * static_cast<double>(height * width) * static_cast<double>(a.first.dimension + 16);
    std::atomic<bool> is_sound = true;
    Workers(site_.threads(), workers_).split(a.count * down * across, cost, [&](Range tiles, int worker) {
      Carver carver(scratch_.data() + worker * bytes_for(most_rows_));
      const TileScratch scratch = carve(carver, most_rows_);
      for (std::int64_t tile = tiles.first; tile < tiles.end; ++tile) {
        const std::int64_t pair = tile / (down * across);
        const std::int64_t row = tile / across % down * height;
        const std::int64_t column = tile % across * width;
        const kernels::cpu::TileTask task{pairing_.metric,
                                          pairing_.arithmetic(),
                                          a[pair].slice(row, std::min(height, rows - row)),
                                          b[pair].slice(column, std::min(width, columns - column)),
                                          b[pair],
                                          result.from(pair, row, column)};
        if (!compute_tile(site_.context(), task, scratch)) is_sound = false;
      }
    });
    return is_sound;
  }

 private:
  TileScratch carve(Carver& carver, std::int64_t rows) const {
    const std::int64_t measured = rows + std::min(pairing_.b.first.rows, widest_tile);
    const bool has_doubts = pairing_.metric == Metric::cosine || kernels::is_euclidean(pairing_.metric);
    return {.rows = carver.take<std::byte>(round_up<std::int64_t>(rows, 12) * TileScratch::pitch_bytes),
            .block = carver.take<std::byte>(TileScratch::block_bytes),
            .panel = carver.take<std::byte>(TileScratch::widest_panel * TileScratch::pitch_bytes),
            .turned = carver.take<std::byte>(TileScratch::widest_panel * TileScratch::slab_bytes),
            .centre = carver.take<std::byte>(TileScratch::slab_bytes),
            .squares = carver.take<double>(measured),
            .measures = carver.take<std::byte>(measured * std::int64_t{sizeof(double)}),
            .widened = carver.take<double>(
                has_doubts ? 2 * kernels::cpu::widened_length(pairing_.a.first.dimension) : 0)};
  }

  [[nodiscard]] std::size_t bytes_for(std::int64_t rows) const {
    Carver carver;
    carve(carver, rows);
    return carver.used();
  }

  const Site& site_;
  const Pairing pairing_;
  Block scratch_;
  std::int64_t most_rows_;
  int workers_;
};

}  // namespace

std::unique_ptr<PairEngine> make_pair_engine(const Site& site, const Pairing& pairing) {
  return std::make_unique<TiledPairs>(site, pairing);
}

FitPlan plan_fits(const Site& site, std::int64_t samples, int features, int targets) {
  // A block of samples stays in the first-level cache, if the model is small enough for that.
  const int block = std::clamp(4096 / (features + targets) / 32 * 32, 96, 512);
  const kernels::FitLayout layout{samples, features, targets, block, block + 8};
  return {layout, site.threads().threads(), round_up<std::size_t>(layout.size() * sizeof(double), 256)};
}

void fit(const Site& site, const kernels::Models& models, const FitPlan& plan, std::int64_t crews,
         std::byte* scratch) {
  const kernels::FitLayout& layout = plan.layout;
  const double cost = 20 * static_cast<double>(layout.samples + 32) * (layout.rows() + 4) * layout.columns();
  Workers(site.threads(), static_cast<int>(crews)).split(models.x.count, cost, [&](Range range, int worker) {
    kernels::cpu::best_dense_kernels().fit(site.context(), models, range.first, range.end, layout,
                                           reinterpret_cast<double*>(scratch + worker * plan.crew_bytes));
  });
}

}  // namespace nearcode::engine::cpu
