// The float32 screen: sums of squared differences under the bound of kernels/difference_bound.hpp.
// Part of kernels.cpp, once for each target.
//
// A tile holds its rows' first values, then their second values and so on. A query holds its terms, then
// its values.

class Differences {
 public:
  using Sum = float;

  explicit Differences(std::int64_t dimension) : dimension_(dimension) {}

  [[nodiscard]] std::size_t tile_bytes() const {
    return round_up<std::size_t>(dimension_ * tile_rows * sizeof(float), cache_line);
  }
  [[nodiscard]] std::size_t query_bytes() const {
    return round_up<std::size_t>(sizeof(Terms) + dimension_ * sizeof(float), 8);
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
    Floats sums[height][tile_vectors];
#pragma GCC unroll 8
    for (int i = 0; i < height; ++i) sums[i][0] = sums[i][1] = hn::Zero(f32);
    const auto* rows = reinterpret_cast<const float*>(tile);
    const std::byte* values = queries + sizeof(Terms);
    for (const float* end = rows + dimension_ * tile_rows; rows != end;
         rows += tile_rows, values += sizeof(float)) {
      const Floats left = hn::Load(f32, rows);
      const Floats right = hn::Load(f32, rows + float_lanes);
#pragma GCC unroll 8
      for (int i = 0; i < height; ++i) {
        const Floats query = hn::Set(f32, *reinterpret_cast<const float*>(values + i * query_bytes()));
        const Floats from_left = hn::Sub(left, query);
        sums[i][0] = hn::MulAdd(from_left, from_left, sums[i][0]);
        const Floats from_right = hn::Sub(right, query);
        sums[i][1] = hn::MulAdd(from_right, from_right, sums[i][1]);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < height; ++i) {
      hn::Store(sums[i][0], f32, out + i * tile_rows);
      hn::Store(sums[i][1], f32, out + i * tile_rows + float_lanes);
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

  static HWY_INLINE Ends ends_of(Floats sum, const std::byte* query) {
    const auto& terms = *reinterpret_cast<const Terms*>(query);
    const Floats finite = hn::Min(sum, hn::Set(f32, FLT_MAX));
    const Floats slack = hn::Set(f32, terms.slack);
    return {hn::NegMulAdd(finite, hn::Set(f32, terms.shrink), slack),
            hn::MulAdd(finite, hn::Set(f32, terms.spread), slack)};
  }

  void round_values(Placement placement, const double* values, float* to, std::int64_t stride) const {
    for (std::int64_t i = 0; i < dimension_; ++i)
      to[i * stride] = static_cast<float>(placement.gain * values[i]);
  }

  std::int64_t dimension_;
};
