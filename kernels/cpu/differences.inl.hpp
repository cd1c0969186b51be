// The float32 screen: sums of differences under the bound of kernels/difference_bound.hpp.
// Part of kernels.cpp, once for each target.
//
// A tile holds its rows' first values, then their second values and so on. A query holds its terms, then
// its values. Under hamming a value is a word of 32 bits.

#if HWY_TARGET == HWY_AVX3_DL || HWY_TARGET == HWY_SCALAR
constexpr std::int64_t longest_bit_run = max_dimension;

HWY_INLINE Words add_bit_counts(Words counts, Words bits) {
  return hn::Add(counts,
                 hn::BitCast(i32, hn::PopulationCount(hn::BitCast(hn::RebindToUnsigned<WordTag>(), bits))));
}

HWY_INLINE Words total_bit_counts(Words counts) { return counts; }
#else
/// Without an instruction that counts a word's bits, each byte keeps its own count for as long as that fits.
constexpr std::int64_t longest_bit_run = 255 / 8;

HWY_INLINE Words add_bit_counts(Words counts, Words bits) {
  const hn::Repartition<std::uint8_t, WordTag> u8;
  return hn::BitCast(i32, hn::Add(hn::BitCast(u8, counts), hn::PopulationCount(hn::BitCast(u8, bits))));
}

HWY_INLINE Words total_bit_counts(Words counts) {
  const Words even = hn::Set(i32, 0x00ff00ff);
  const Words pairs = hn::Add(hn::And(counts, even), hn::And(hn::ShiftRight<8>(counts), even));
  return hn::Add(hn::And(pairs, hn::Set(i32, 0xffff)), hn::ShiftRight<16>(pairs));
}
#endif

/// `kind` is sqeuclidean for all the metrics that square their differences.
template <Metric kind>
class Differences {
 public:
  using Sum = float;

  explicit Differences(std::int64_t dimension)
      : dimension_(dimension),
        columns_(kind == Metric::hamming ? divide_up<std::int64_t>(dimension, 4) : dimension) {}

  [[nodiscard]] std::size_t tile_bytes() const {
    return round_up<std::size_t>(columns_ * tile_rows * sizeof(float), cache_line);
  }
  [[nodiscard]] std::size_t query_bytes() const {
    return round_up<std::size_t>(sizeof(Terms) + columns_ * sizeof(float), 8);
  }

  void pack_row(const Space& space, const double* values, double squares, std::byte* tile, int place) const {
    round_values(place_row(space.frame.metric, squares), values, reinterpret_cast<float*>(tile) + place,
                 tile_rows);
  }

  ScoreScale pack_query(const Space& space, const double* values, ElementType type, std::byte* query) const {
    const Metric metric = space.frame.metric;
    const double squares = ordered_squares(values, widened_length(dimension_));
    round_values(place_row(metric, squares), values, reinterpret_cast<float*>(query + sizeof(Terms)), 1);
    const bool rounded = differences_are_rounded(metric, space.row_type, type);
    const DifferenceTerms terms = difference_terms(metric, space.frame.dimension, rounded, squares);
    *reinterpret_cast<Terms*>(query) = {terms.shrink, terms.slack, (terms.grow - terms.shrink) / 2};
    return difference_scale(metric);
  }

  template <int height>
  HWY_INLINE void sum_panel(const std::byte* tile, const std::byte* queries, Sum* out) const {
    if constexpr (kind == Metric::hamming) {
      for (std::int64_t first = 0; first < columns_; first += longest_bit_run)
        sum_columns<height>(tile, queries, first, std::min(longest_bit_run, columns_ - first), out);
    } else {
      sum_columns<height>(tile, queries, 0, columns_, out);
    }
  }

  static HWY_INLINE Ends ends(const std::byte* /*tile*/, const std::byte* query, const Sum* sums, int first) {
    return ends_of(hn::Load(f32, sums + first), query);
  }

  /// The least sum has the highest upper end.
  class Sieve {
   public:
    Sieve(const Differences& differences, const Scan& scan)
        : queries_(scan.queries), query_bytes_(differences.query_bytes()) {}

    void start_tile(const std::byte* /*tile*/, const float* thresholds) { thresholds_ = thresholds; }

    [[nodiscard]] HWY_INLINE bool drops_all(const std::byte* /*tile*/, std::int64_t query,
                                            const Sum* sums) const {
      const Floats least = hn::Min(hn::Load(f32, sums), hn::Load(f32, sums + float_lanes));
      const Floats upper = ends_of(least, queries_ + query * query_bytes_).upper;
      return hn::AllFalse(f32, hn::Gt(upper, hn::Set(f32, thresholds_[query])));
    }

   private:
    const std::byte* queries_;
    std::size_t query_bytes_;
    const float* thresholds_ = nullptr;
  };

 private:
  struct Terms {
    float shrink;
    float slack;
    float spread;  ///< half the relative gap between the upper and the lower end
  };

  static HWY_INLINE Floats added(Floats sum, Floats row, Floats query) {
    if constexpr (kind == Metric::hamming) {
      return hn::BitCast(f32, add_bit_counts(hn::BitCast(i32, sum), hn::BitCast(i32, hn::Xor(row, query))));
    } else {
      const Floats difference = hn::Sub(row, query);
      return kind == Metric::manhattan ? hn::Add(sum, hn::Abs(difference))
                                       : hn::MulAdd(difference, difference, sum);
    }
  }

  /// Adds to `out`, unless the columns are the first.
  template <int height>
  HWY_INLINE void sum_columns(const std::byte* tile, const std::byte* queries, std::int64_t first,
                              std::int64_t count, Sum* out) const {
    Floats sums[height][tile_vectors];
#pragma GCC unroll 8
    for (int i = 0; i < height; ++i) sums[i][0] = sums[i][1] = hn::Zero(f32);
    const auto* rows = reinterpret_cast<const float*>(tile) + first * tile_rows;
    const std::byte* values = queries + sizeof(Terms) + first * sizeof(float);
    for (const float* end = rows + count * tile_rows; rows != end;
         rows += tile_rows, values += sizeof(float)) {
      const Floats left = hn::Load(f32, rows);
      const Floats right = hn::Load(f32, rows + float_lanes);
#pragma GCC unroll 8
      for (int i = 0; i < height; ++i) {
        const Floats query = hn::Set(f32, *reinterpret_cast<const float*>(values + i * query_bytes()));
        sums[i][0] = added(sums[i][0], left, query);
        sums[i][1] = added(sums[i][1], right, query);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < height; ++i) {
      for (int vector = 0; vector < tile_vectors; ++vector, out += float_lanes) {
        Floats sum = sums[i][vector];
        if constexpr (kind == Metric::hamming)
          sum = hn::ConvertTo(f32, total_bit_counts(hn::BitCast(i32, sum)));
        hn::Store(first == 0 ? sum : hn::Add(sum, hn::Load(f32, out)), f32, out);
      }
    }
  }

  static HWY_INLINE Ends ends_of(Floats sum, const std::byte* query) {
    const auto& terms = *reinterpret_cast<const Terms*>(query);
    const Floats finite = hn::Min(sum, hn::Set(f32, FLT_MAX));
    const Floats slack = hn::Set(f32, terms.slack);
    return {hn::NegMulAdd(finite, hn::Set(f32, terms.shrink), slack),
            hn::MulAdd(finite, hn::Set(f32, terms.spread), slack)};
  }

  void round_values(Placement placement, const double* values, float* to, std::int64_t stride) const {
    for (std::int64_t i = 0; i < columns_; ++i) {
      if constexpr (kind == Metric::hamming) {
        std::uint8_t bytes[4];
        for (int byte = 0; byte < 4; ++byte) bytes[byte] = static_cast<std::uint8_t>(values[4 * i + byte]);
        std::memcpy(to + i * stride, bytes, sizeof bytes);
      } else {
        to[i * stride] = static_cast<float>(placement.gain * values[i]);
      }
    }
  }

  std::int64_t dimension_;
  std::int64_t columns_;
};
