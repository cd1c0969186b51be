// The int8 screen of a list. Part of lists.cpp, once for each target.
//
// A list is short and most of its visitors take nothing from it. So a panel of queries goes through the whole
// chunk before any sum is looked at, and one branch dismisses each visitor that has no row there.

/// Maps the bits of floats to integers of the same order, and back.
HWY_INLINE Words ordered(Words bits) {
  return hn::Xor(bits, hn::And(hn::ShiftRight<31>(bits), hn::Set(i32, INT32_MAX)));
}

/// One of `count` values that k to 9k/8 of them reach, or more if it is tied. They are overwritten. Bisection
/// by counting takes a fraction of the time of std::nth_element, whose branches cannot be predicted.
float nearly_kth(float* values, std::int64_t count, std::int64_t k) {
  const auto load = [&](std::int64_t i) HWY_ATTR { return hn::BitCast(i32, hn::LoadU(f32, values + i)); };
  std::fill_n(values + count, float_lanes, -HUGE_VALF);
  const auto least_from = [&](std::int32_t floor) HWY_ATTR {
    Words least = hn::Set(i32, INT32_MAX);
    for (std::int64_t i = 0; i < count; i += float_lanes)
      least = hn::IfThenElse(hn::Lt(load(i), hn::Set(i32, floor)), least, hn::Min(least, load(i)));
    return hn::GetLane(hn::MinOfLanes(i32, least));
  };
  Words most = hn::Set(i32, INT32_MIN);
  for (std::int64_t i = 0; i < count; i += float_lanes) {
    const Words keys = ordered(load(i));
    most = hn::Max(most, keys);
    hn::StoreU(hn::BitCast(f32, keys), f32, values + i);
  }
  const std::int32_t above_infinity = hn::GetLane(ordered(hn::BitCast(i32, hn::Set(f32, -FLT_MAX))));
  std::int64_t low = least_from(above_infinity) - std::int64_t{1};  // k are above it, or it stays
  std::int64_t high = max_of(i32, most);
  const std::int64_t start = low;
  while (high - low > 1) {
    const std::int64_t middle = (low + high) / 2;
    std::int64_t above = 0;
    for (std::int64_t i = 0; i < count; i += float_lanes)
      above += hn::CountTrue(i32, hn::Gt(load(i), hn::Set(i32, static_cast<std::int32_t>(middle))));
    low = above >= k ? middle : low;
    high = above >= k ? high : middle;
    if (static_cast<std::uint64_t>(above - k) <= static_cast<std::uint64_t>(k / 8)) break;
  }
  if (low == start) {
    std::int64_t finite = 0;
    for (std::int64_t i = 0; i < count; i += float_lanes)
      finite += hn::CountTrue(i32, hn::Gt(load(i), hn::Set(i32, above_infinity - 1)));
    if (finite < k) return -HUGE_VALF;
  }
  return hn::GetLane(hn::BitCast(f32, ordered(hn::Set(i32, least_from(static_cast<std::int32_t>(low + 1))))));
}

void review(Contenders& contenders, float* scratch) {
  Contender* entries = contenders.entries;
  std::int64_t size = contenders.size;
  float threshold = contenders.threshold.load(std::memory_order_relaxed);
  const auto raise = [&](float Contender::*end, std::int64_t rank) HWY_ATTR {
    for (std::int64_t i = 0; i < size; ++i) scratch[i] = entries[i].*end;
    threshold = std::max(threshold, nearly_kth(scratch, size, rank));
    std::int64_t kept = 0;
    for (std::int64_t i = 0; i < size; ++i) {
      const Contender entry = entries[i];
      entries[kept] = entry;
      kept += entry.upper > threshold ? 1 : 0;
    }
    size = kept;
  };
  if (size >= contenders.k) raise(&Contender::lower, contenders.k);
  if (size > contenders.capacity) raise(&Contender::upper, divide_up<std::int64_t>(contenders.capacity, 2));
  contenders.threshold.store(threshold, std::memory_order_relaxed);
  contenders.size = size;
  contenders.review_at = size + size / 2 + 8;
}

/// One visitor's ends for the rows of a chunk, without its shift.
struct ChunkEnds {
  HWY_ALIGN float uppers[longest_chunk];
  HWY_ALIGN float errors[longest_chunk];
};

/// A threshold from the best lower ends of groups of the chunk's rows, which saves listing most of them.
float threshold_of_chunk(const ListScan& scan, const ChunkEnds& ends, std::int64_t k) {
  const std::int64_t rows = scan.tile_count * tile_rows;
  const std::int64_t bins = std::min(rows, round_up<std::int64_t>(4 * k, float_lanes));
  HWY_ALIGN float best[longest_chunk + float_lanes];
  std::fill_n(best, bins, -HUGE_VALF);
  for (std::int64_t row = 0, bin = 0; row < rows; row += float_lanes) {
    const Floats lower = hn::NegMulAdd(hn::Set(f32, 1 + scan.doubt), hn::Load(f32, ends.errors + row),
                                       hn::Load(f32, ends.uppers + row));
    hn::Store(hn::Max(hn::Load(f32, best + bin), lower), f32, best + bin);
    bin = bin + float_lanes == bins ? 0 : bin + float_lanes;
  }
  return nearly_kth(best, bins, k);
}

HWY_NOINLINE void admit(const ListScan& scan, const Visitor& visitor, const ChunkEnds& ends,
                        float threshold) {
  Contenders& contenders = *visitor.contenders;
  const int rows = scan.tile_count * tile_rows;
  std::uint64_t words[longest_chunk / 64];
  const auto find = [&]() HWY_ATTR {
    std::int64_t found = 0;
    for (int first = 0; first < rows; first += 64) {
      std::uint64_t bits = 0;
#pragma GCC unroll 8
      for (int row = 0; row < 64; row += float_lanes) {
        const Floats upper = hn::Add(hn::Load(f32, ends.uppers + first + row), hn::Set(f32, visitor.shift));
        bits |= std::uint64_t{bits_of(hn::Gt(upper, hn::Set(f32, threshold)))} << row;
      }
      found += std::popcount(words[first / 64] = bits);
    }
    return found;
  };
  std::int64_t found = find();
  if (found > 2 * contenders.k + 8) {
    threshold = std::max(threshold, threshold_of_chunk(scan, ends, contenders.k) + visitor.shift);
    found = find();
  }
  if (found == 0 && threshold <= contenders.threshold.load(std::memory_order_relaxed)) return;

  const std::lock_guard lock(contenders.lock);
  contenders.threshold.store(std::max(threshold, contenders.threshold.load(std::memory_order_relaxed)),
                             std::memory_order_relaxed);
  for (int first = 0; first < rows; first += 64) {
    if (contenders.size > Contenders::crowd(contenders.capacity)) review(contenders, scan.scratch);
    Contender* entry = contenders.entries + contenders.size;
    contenders.size += std::popcount(words[first / 64]);
    for (std::uint64_t bits = words[first / 64]; bits != 0; bits &= bits - 1) {
      const int row = first + std::countr_zero(bits);
      const float upper = ends.uppers[row] + visitor.shift;
      *entry++ = {
          upper, upper - (1 + scan.doubt) * ends.errors[row], {scan.first.position + row, scan.first.list}};
    }
  }
  if (contenders.size >= contenders.review_at) review(contenders, scan.scratch);
}

/// `sums` has `stride` from one tile to the next.
HWY_NOINLINE void judge(const Products& products, const ListScan& scan, std::int64_t query,
                        const Products::Sum* sums, int stride, ChunkEnds& ends) {
  // With |c| <= |c - a| + |a|, the anchor's share of the bound is that of the roundings alone: the shift's
  // own, and those that grow with the row's length.
  QueryTerms terms = *reinterpret_cast<const QueryTerms*>(scan.queries + query * products.query_bytes());
  const float reach = terms.per_lost + (is_euclidean(scan.frame.metric) ? 0 : std::fabs(terms.weight));
  terms.fixed += 2 * float32_rounding * reach * scan.anchor_length;

  const std::size_t tile_bytes = products.tile_bytes();
  const std::byte* tile = scan.tiles;
  Floats highest[tile_vectors] = {hn::Set(f32, -HUGE_VALF), hn::Set(f32, -HUGE_VALF)};
  const unsigned rows = scan.tile_count * tile_rows;
  for (unsigned row = 0; row < rows; row += tile_rows, tile += tile_bytes, sums += stride) {
    const std::uint32_t passing = scan.passing[row / 64] >> row % 64 & whole_tile;
#pragma GCC unroll 2
    for (int vector = 0; vector < tile_vectors; ++vector) {
      const int first = vector * float_lanes;
      const Ends these = masked(Products::ends(tile, terms, sums, first), passing, first);
      hn::Store(these.upper, f32, ends.uppers + row + first);
      hn::Store(these.error, f32, ends.errors + row + first);
      highest[vector] = hn::Max(highest[vector], these.upper);
    }
  }
  const Visitor& visitor = scan.visitors[query];
  const float threshold = visitor.contenders->threshold.load(std::memory_order_relaxed);
  const Floats upper = hn::Add(hn::Max(highest[0], highest[1]), hn::Set(f32, visitor.shift));
  if (!hn::AllFalse(f32, hn::Gt(upper, hn::Set(f32, threshold)))) admit(scan, visitor, ends, threshold);
}

/// Reads memory at an even pace, a share at each step.
struct Fetcher {
  const std::byte* next;
  const std::byte* end;
  std::int64_t share;

  HWY_INLINE void step() {
    for (const std::byte* last = next + std::min(share, end - next); next < last; next += cache_line)
      __builtin_prefetch(next, 0, 2);
  }
};

/// Apart from the epilogue, so that the compiler gives it every register.
template <int height>
HWY_NOINLINE void sum_chunk(const Products& shared, const ListScan& scan, const std::byte* queries,
                            Fetcher& fetcher, Products::Sum* sums) {
  const Products products = shared;  // a copy that the stores cannot change
  const std::byte* tile = scan.tiles;
  for (int left = scan.tile_count; left > 0;
       --left, tile += products.tile_bytes(), sums += height * tile_rows) {
    fetcher.step();
    products.sum_panel<height>(tile, queries, sums);
  }
}

template <int height = panel_queries>
HWY_INLINE void scan_panels(const Products& products, const ListScan& scan, std::int64_t first,
                            Fetcher& fetcher, Products::Sum* sums, ChunkEnds& ends) {
  for (; first + height <= std::ssize(scan.visitors); first += height) {
    for (int i = 0; i < height; ++i) __builtin_prefetch(scan.visitors[first + i].contenders);
    sum_chunk<height>(products, scan, scan.queries + first * products.query_bytes(), fetcher, sums);
    for (int i = 0; i < height; ++i)
      judge(products, scan, first + i, sums + i * tile_rows, height * tile_rows, ends);
  }
  if constexpr (height > 1) scan_panels<height / 2>(products, scan, first, fetcher, sums, ends);
}

void scan_list(const ListScan& scan) {
  const std::int64_t steps =
      divide_up<std::int64_t>(std::ssize(scan.visitors), panel_queries) * scan.tile_count;
  Fetcher fetcher{scan.ahead.data(), scan.ahead.data() + scan.ahead.size(),
                  divide_up<std::int64_t>(std::ssize(scan.ahead), steps)};
  HWY_ALIGN Products::Sum sums[panel_queries * longest_chunk];
  ChunkEnds ends;
  const int rows = scan.tile_count * tile_rows;
  std::fill(ends.uppers + rows, ends.uppers + round_up(rows, 64),
            -HUGE_VALF);  // read with the last word's rows
  scan_panels(Products(scan.frame.dimension), scan, 0, fetcher, sums, ends);
}
