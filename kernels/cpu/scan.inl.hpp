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

static_assert(mask_word_rows % tile_rows == 0);
constexpr std::uint32_t whole_tile = UINT32_MAX >> (mask_word_rows - tile_rows);

constexpr std::size_t cache_line = 64;

/// With six, GCC runs out of registers on AVX2.
constexpr int panel_queries = HWY_TARGET == HWY_AVX3_DL ? 8 : 5;

/// The queries whose sums are taken before the epilogue looks at them.
constexpr std::int64_t sheet_queries = 40;
static_assert(sheet_queries % panel_queries == 0 && largest_group % sheet_queries == 0);

/// A value for each query of a scan, in whole vectors.
using GroupFloats = float[round_up<std::int64_t>(largest_group, float_lanes)];

/// For a vector of rows: their upper ends, and how far those are above the estimates.
struct Ends {
  Floats upper;
  Floats error;
};

/// Those of a tile's rows from `first`, with no hope for the ones whose bit in `passing` is clear.
HWY_INLINE Ends masked(Ends ends, std::uint32_t passing, int first) {
  if (passing == whole_tile) return ends;
  const std::uint32_t bits = passing >> first & ((1U << float_lanes) - 1);
  const std::uint8_t bytes[8] = {static_cast<std::uint8_t>(bits), static_cast<std::uint8_t>(bits >> 8U)};
  return {hn::IfThenElse(hn::LoadMaskBits(f32, bytes), ends.upper, hn::Set(f32, -HUGE_VALF)), ends.error};
}

HWY_INLINE std::uint32_t bits_of(hn::Mask<FloatTag> mask) {
  std::uint8_t bytes[8] = {};
  hn::StoreMaskBits(f32, mask, bytes);
  return bytes[0] | std::uint32_t{bytes[1]} << 8U;
}

/// `Arithmetic` is made from the dimension. It has the sizes and the packing of a Screen, and
///
///     sum_panel<height>(tile, queries, out)   writes a Sum for each query and row
///     ends(tile, query, sums, first)          turns a vector of those into Ends
///     Sieve                                   a quick test that no row of a tile can pass a threshold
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
    const Arithmetic arithmetic(scan.dimension);
    run(scan, arithmetic, [&](const Sheet& sheet) HWY_ATTR {
      for (std::int64_t query = sheet.first; query < sheet.end; ++query) {
        const auto [left, right] = ends(sheet, scan.queries + query * arithmetic.query_bytes(), query);
        float* bins = best + query * stride;
        hn::StoreU(raised(hn::LoadU(f32, bins), left, scan.doubt), f32, bins);
        hn::StoreU(raised(hn::LoadU(f32, bins + float_lanes), right, scan.doubt), f32, bins + float_lanes);
      }
    });
  }

  void list(const Scan& scan, const Listing& listing) const override {
    const Arithmetic arithmetic(scan.dimension);
    typename Arithmetic::Sieve sieve(arithmetic, scan);
    GroupFloats thresholds = {};  // as last seen; another thread may have raised a list's since
    for (std::int64_t query = 0; query < scan.query_count; ++query) {
      const std::lock_guard lock(listing.lists[query].lock);
      thresholds[query] = listing.lists[query].threshold;
    }
    run(scan, arithmetic, [&](const Sheet& sheet) HWY_ATTR {
      if (sheet.first == 0) sieve.start_tile(sheet.tile, thresholds);
      // Without branches, which could not be predicted.
      std::uint64_t passing = 0;
      for (std::int64_t query = sheet.end - 1; query >= sheet.first; --query) {
        passing += passing + !sieve.drops_all(sheet.tile, query, sheet.sums_of(query));
      }
      for (; passing != 0; passing &= passing - 1) {
        const std::int64_t query = sheet.first + std::countr_zero(passing);
        const auto [left, right] = ends(sheet, scan.queries + query * arithmetic.query_bytes(), query);
        Shortlist& list = listing.lists[query];
        const std::lock_guard lock(list.lock);
        if (listing.follows_best) {
          list.threshold =
              max_of(f32, raised(raised(hn::Set(f32, list.threshold), left, scan.doubt), right, scan.doubt));
        }
        admit(left.upper, right.upper, sheet.first_row, listing.rows, list);
        thresholds[query] = list.threshold;
      }
    });
  }

 private:
  using Sum = typename Arithmetic::Sum;

  /// The sums of one tile with the queries from `first` to `end`.
  struct Sheet {
    const std::byte* tile;
    std::int64_t first_row;
    std::uint32_t passing;  ///< a bit for each row
    std::int64_t first;
    std::int64_t end;
    const Sum* sums;

    [[nodiscard]] HWY_INLINE const Sum* sums_of(std::int64_t query) const {
      return sums + (query - first) * tile_rows;
    }
  };

  static HWY_INLINE std::array<Ends, tile_vectors> ends(const Sheet& sheet, const std::byte* packed,
                                                        std::int64_t query) {
    const auto from = [&](int first) HWY_ATTR {
      return masked(Arithmetic::ends(sheet.tile, packed, sheet.sums_of(query), first), sheet.passing, first);
    };
    return {from(0), from(float_lanes)};
  }

  /// The higher of `best` and the lower ends, which an infinite error makes NaN.
  static HWY_INLINE Floats raised(Floats best, Ends ends, float doubt) {
    const Floats lower = hn::NegMulAdd(hn::Set(f32, 1 + doubt), ends.error, ends.upper);
    return hn::IfThenElse(hn::Gt(lower, best), lower, best);
  }

  static HWY_INLINE void admit(Floats left, Floats right, std::int64_t first_row, std::int64_t rows,
                               Shortlist& list) {
    const auto passing = [&](Floats uppers)
                             HWY_ATTR { return bits_of(hn::Gt(uppers, hn::Set(f32, list.threshold))); };
    float uppers[tile_rows];
    hn::StoreU(left, f32, uppers);
    hn::StoreU(right, f32, uppers + float_lanes);
    for (std::uint32_t places = passing(left) | passing(right) << float_lanes; places != 0;
         places &= places - 1) {
      const int place = std::countr_zero(places);
      if (first_row + place < rows) list.add({uppers[place], static_cast<std::int32_t>(first_row + place)});
    }
  }

  /// Apart from the epilogues, so that the compiler gives it every register.
  template <int height = panel_queries>
  static HWY_NOINLINE void sum_sheet(const Arithmetic& shared, const std::byte* tile,
                                     const std::byte* queries, std::int64_t count, Sum* sums) {
    const Arithmetic arithmetic = shared;  // a copy that the stores cannot change
    for (; count >= height; count -= height) {
      arithmetic.template sum_panel<height>(tile, queries, sums);
      queries += height * arithmetic.query_bytes();
      sums += height * tile_rows;
    }
    if constexpr (height > 1) {
      if (count > 0) sum_sheet<height / 2>(shared, tile, queries, count, sums);
    }
  }

  template <class Epilogue>
  static HWY_INLINE void run(const Scan& scan, const Arithmetic& arithmetic, const Epilogue& epilogue) {
    const std::size_t tile_bytes = arithmetic.tile_bytes();
    // Each sheet fetches its share of the next tile, so that memory is read at an even pace. With few
    // queries the hardware does that better.
    const bool streams = scan.tile_stride == 1 && scan.query_count < panel_queries;
    const std::size_t sheets = divide_up(scan.query_count, sheet_queries);
    const std::size_t share = streams ? 0 : round_up(divide_up(tile_bytes, sheets), cache_line);
    HWY_ALIGN Sum sums[sheet_queries * tile_rows];
    for (std::int64_t index = 0; index < scan.tile_count; ++index) {
      const std::int64_t row = scan.first_row + index * scan.tile_stride * tile_rows;
      const std::uint32_t passing =
          scan.mask == nullptr ? whole_tile
                               : scan.mask[row / mask_word_rows] >> row % mask_word_rows & whole_tile;
      if (passing == 0) continue;
      const std::byte* tile = scan.tiles + index * scan.tile_stride * tile_bytes;
      const std::byte* next = tile + (index + 1 < scan.tile_count ? scan.tile_stride * tile_bytes : 0);
      std::size_t fetched = 0;
      for (std::int64_t first = 0; first < scan.query_count; first += sheet_queries) {
        for (const std::size_t end = std::min(fetched + share, tile_bytes); fetched < end;
             fetched += cache_line) {
          __builtin_prefetch(next + fetched);
        }
        const std::int64_t end = std::min(first + sheet_queries, scan.query_count);
        sum_sheet(arithmetic, tile, scan.queries + first * arithmetic.query_bytes(), end - first, sums);
        epilogue(Sheet{tile, row, passing, first, end, sums});
      }
    }
  }
};
