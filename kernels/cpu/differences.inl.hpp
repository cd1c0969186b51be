// The float32 screen: sums of squared differences under the bound of kernels/difference_bound.hpp.
// Part of kernels.cpp, once for each target.
//
// A tile holds its rows' first values, then their second values and so on. A query holds its terms, then
// its values.

class Differences {
 public:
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
    *reinterpret_cast<Terms*>(query) = {terms.shrink, terms.slack, (terms.grow / terms.shrink - 1) / 2};
    return difference_scale(metric);
  }

  template <int height>
  HWY_INLINE void uppers(const std::byte* tile, const std::byte* queries, TileFloats (&out)[height]) const {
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
      const auto& terms = *reinterpret_cast<const Terms*>(queries + i * query_bytes());
      for (int vector = 0; vector < tile_vectors; ++vector) {
        const Floats sum = hn::Min(sums[i][vector], hn::Set(f32, FLT_MAX));
        out[i][vector] = hn::NegMulAdd(sum, hn::Set(f32, terms.shrink), hn::Set(f32, terms.slack));
      }
    }
  }

  static HWY_INLINE Floats error(const std::byte* /*tile*/, const std::byte* query, int /*vector*/,
                                 Floats upper) {
    const auto& terms = *reinterpret_cast<const Terms*>(query);
    const Floats slack = hn::Set(f32, terms.slack);
    return hn::MulAdd(hn::Sub(slack, upper), hn::Set(f32, terms.spread), slack);
  }

 private:
  struct Terms {
    float shrink;
    float slack;
    float spread;  ///< half the relative gap between the upper and the lower end
  };

  void round_values(Placement placement, const double* values, float* to, std::int64_t stride) const {
    for (std::int64_t i = 0; i < dimension_; ++i)
      to[i * stride] = static_cast<float>(placement.gain * values[i]);
  }

  std::int64_t dimension_;
};
