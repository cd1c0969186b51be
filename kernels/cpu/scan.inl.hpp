// The main loop of the screens, and its two epilogues. Part of kernels.cpp, once for each target.
//
// A tile is two vectors of rows. It stays in the first-level cache while the queries go by in *panels*,
// whose values are broadcast; the sums of one tile and one panel fill the registers.

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
constexpr FloatTag f32;
constexpr int float_lanes = hn::MaxLanes(f32);
constexpr int tile_vectors = 2;
constexpr int tile_rows = tile_vectors * float_lanes;
constexpr int panel_queries = HWY_TARGET == HWY_AVX3_DL ? 8 : 6;
constexpr std::size_t cache_line = 64;

/// One value for each row of a tile.
using TileFloats = Floats[tile_vectors];

/// `Arithmetic` is made from the dimension. It has the sizes and the packing of a Screen, and
///
///     uppers<height>(tile, queries, out)   the upper ends for a panel
///     error(tile, query, vector, upper)    how far an upper end is above the estimate
template <class Arithmetic>
class TiledScreen final : public Screen {
 public:
  [[nodiscard]] std::size_t tile_bytes(std::int64_t dimension) const override {
    return Arithmetic(dimension).tile_bytes();
  }

  [[nodiscard]] std::size_t query_bytes(std::int64_t dimension) const override {
    return Arithmetic(dimension).query_bytes();
  }

  void pack_row(const Space& space, double* values, double squares, std::byte* tile,
                int place) const override {
    Arithmetic(space.frame.dimension).pack_row(space, values, squares, tile, place);
  }

  ScoreScale pack_query(const Space& space, double* values, ElementType type,
                        std::byte* query) const override {
    return Arithmetic(space.frame.dimension).pack_query(space, values, type, query);
  }

  void sample(const Scan& scan, float* best, std::int64_t stride) const override {
    run(scan, Sampler{best, stride});
  }

  void list(const Scan& scan, const Listing& listing) const override { run(scan, Lister{listing}); }

 private:
  /// Where the main loop has got to.
  struct Cursor {
    const Scan& scan;
    Arithmetic arithmetic;
    const std::byte* tile;
    std::int64_t tile_index;

    [[nodiscard]] HWY_INLINE const std::byte* packed(std::int64_t query) const {
      return scan.queries + query * arithmetic.query_bytes();
    }

    [[nodiscard]] HWY_INLINE float best_lower(std::int64_t query, const TileFloats& uppers) const {
      const Floats width = hn::Set(f32, 1 + scan.doubt);
      Floats best = hn::Set(f32, -HUGE_VALF);
      for (int vector = 0; vector < tile_vectors; ++vector) {
        const Floats error = arithmetic.error(tile, packed(query), vector, uppers[vector]);
        const Floats lower = hn::NegMulAdd(width, error, uppers[vector]);
        best = hn::IfThenElse(hn::Gt(lower, best), lower, best);  // an infinite error makes it NaN
      }
      return max_of(f32, best);
    }
  };

  struct Sampler {
    float* best;
    std::int64_t stride;

    template <int height>
    HWY_INLINE void take(const Cursor& at, std::int64_t first, const TileFloats (&uppers)[height]) const {
      for (int i = 0; i < height; ++i) {
        float& entry = best[(first + i) * stride];
        entry = std::max(entry, at.best_lower(first + i, uppers[i]));
      }
    }
  };

  struct Lister {
    Listing listing;

    template <int height>
    HWY_INLINE void take(const Cursor& at, std::int64_t first, const TileFloats (&uppers)[height]) const {
      unsigned passing = 0;
#pragma GCC unroll 8
      for (int i = 0; i < height; ++i) {
        const Floats threshold = hn::Set(f32, listing.thresholds[first + i].get());
        passing |= (hn::AllFalse(f32, hn::Gt(hn::Max(uppers[i][0], uppers[i][1]), threshold)) ? 0U : 1U) << i;
      }
      for (; HWY_UNLIKELY(passing != 0); passing &= passing - 1) {
        const int i = std::countr_zero(passing);
        admit(at, first + i, uppers[i]);
      }
    }

    HWY_NOINLINE void admit(const Cursor& at, std::int64_t query, const TileFloats& uppers) const {
      Shortlist& list = listing.lists[query];
      Relaxed<float>& threshold = listing.thresholds[query];
      const std::lock_guard lock(list.lock);
      if (listing.follows_best) threshold.set(std::max(threshold.get(), at.best_lower(query, uppers)));
      float values[tile_rows];
      std::uint64_t passing = 0;
      for (int vector = 0; vector < tile_vectors; ++vector) {
        hn::StoreU(uppers[vector], f32, values + vector * float_lanes);
        std::uint8_t bits[8] = {};
        hn::StoreMaskBits(f32, hn::Gt(uppers[vector], hn::Set(f32, threshold.get())), bits);
        passing |= (bits[0] | std::uint64_t{bits[1]} << 8U) << (vector * float_lanes);
      }
      for (; passing != 0; passing &= passing - 1) {
        const int place = std::countr_zero(passing);
        const std::int64_t row = listing.first_row + at.tile_index * tile_rows + place;
        if (row < listing.rows) list.add({values[place], static_cast<std::int32_t>(row)}, threshold);
      }
    }
  };

  template <int height, class Epilogue>
  static HWY_INLINE void run_panel(const Cursor& at, std::int64_t first, const Epilogue& epilogue) {
    TileFloats uppers[height];
    at.arithmetic.template uppers<height>(at.tile, at.packed(first), uppers);
    epilogue.template take<height>(at, first, uppers);
  }

  template <class Epilogue>
  static void run(const Scan& scan, const Epilogue& epilogue) {
    Cursor at{scan, Arithmetic(scan.dimension), scan.tiles, 0};
    const std::size_t tile_bytes = at.arithmetic.tile_bytes();
    const std::int64_t panels = scan.query_count / panel_queries;
    // Each panel fetches its share of the next tile, so that memory is read at an even pace.
    const std::size_t share = round_up(divide_up<std::size_t>(tile_bytes, panels + 1), cache_line);
    for (; at.tile_index < scan.tile_count; ++at.tile_index) {
      at.tile = scan.tiles + at.tile_index * scan.tile_stride * tile_bytes;
      const std::byte* next =
          at.tile + (at.tile_index + 1 < scan.tile_count ? scan.tile_stride * tile_bytes : 0);
      std::size_t fetched = 0;
      for (std::int64_t panel = 0; panel <= panels; ++panel) {
        for (const std::size_t end = std::min(fetched + share, tile_bytes); fetched < end;
             fetched += cache_line) {
          __builtin_prefetch(next + fetched, 0, 2);
        }
        if (panel < panels) run_panel<panel_queries>(at, panel * panel_queries, epilogue);
      }
      for (std::int64_t query = panels * panel_queries; query < scan.query_count; ++query) {
        run_panel<1>(at, query, epilogue);
      }
    }
  }
};
