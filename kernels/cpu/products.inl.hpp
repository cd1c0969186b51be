// The int8 screen: products of codes under the bound of kernels/bound.hpp, with a scale and a bound for
// each row. Part of kernels.cpp, once for each target.
//
// A *word* is four codes. A tile holds its rows' terms, then their first words, their second words and so
// on, with 128 added to each code. A query holds its terms, then for each *segment* of the dimensions a word
// that starts the sums at minus what those 128s will add, and the segment's words.
//
// Narrow sums are widened only once a segment, which doubles AVX2's speed. What keeps them within int16 is
// the Cauchy-Schwarz inequality: scales are chosen so that the codes that meet in one sum have a length of at
// most 181 on either side. That costs about one bit of precision.

struct TileTerms {
  float scale[tile_rows];
  float bias[tile_rows];
  float length[tile_rows];
  float lost[tile_rows];
};

class Products {
 public:
  using Sum = std::int32_t;

  explicit Products(std::int64_t dimension)
      : length_(widened_length(dimension)),
        words_(length_ / 4),
        segments_(has_narrow_sums ? divide_up(words_, longest_segment(dimension)) : 1),
        segment_words_(round_up<std::int64_t>(divide_up(words_, segments_), 2)),
        query_bytes_(round_up<std::size_t>(sizeof(QueryTerms) + 4 * segments_ + length_, 8)) {}

  [[nodiscard]] std::size_t tile_bytes() const {
    return round_up<std::size_t>(sizeof(TileTerms) + 4 * tile_rows * words_, cache_line);
  }
  [[nodiscard]] std::size_t query_bytes() const { return query_bytes_; }

  struct Placed {
    double squares;  ///< of what is left for the codes to hold
    double peak;
    float bias;
  };

  /// Puts a row in the frame, and takes off the anchor of its list if it has one.
  Placed place(const Space& space, double* values, double squares, const float* anchor = nullptr) const {
    const Frame& frame = space.frame;
    Centred centred = centre(space, place_row(frame.metric, squares), 1 / frame.unit, values, false);
    if (!is_screened(centred.squares)) return {centred.squares, centred.peak, 0};
    // `score_error` has a term in |weight * bias|. Euclidean weights are positive, so it joins the bias.
    const float bias = is_euclidean(frame.metric)
                           ? row_bias(frame, centred.squares, 0) * (1 - float32_rounding)
                           : row_bias(frame, centred.squares, ordered_product(values, space.centre, length_));
    if (anchor != nullptr) {
      for (std::int64_t i = 0; i < length_; ++i) values[i] -= anchor[i];
      centred = centre(space, {1, 0}, 1, values, false);
    }
    return {centred.squares, centred.peak, bias};
  }

  /// Whether the sums of a row whose codes are `values` cannot overflow.
  bool can_sum(const Space& space, double* values) const {
    return centre(space, {1, 0}, 1, values, false).peak <= 130;  // a length of 180.2 in narrow sums
  }

  void pack_row(const Space& space, double* values, double squares, std::byte* tile, int lane,
                const float* anchor = nullptr) const {
    const Frame& frame = space.frame;
    const Placed placed = place(space, values, squares, anchor);
    const bool is_kept = is_screened(placed.squares);
    const float scale = is_kept ? row_scale(frame, Precision::int8, placed.peak) : 0;
    auto* codes = reinterpret_cast<std::int8_t*>(values);
    const float lost_squares = encode(values, is_kept ? 1.0 / scale : 0, length_, codes);
    auto* words = reinterpret_cast<std::uint32_t*>(tile + sizeof(TileTerms)) + lane;
    for (std::int64_t word = 0; word < words_; ++word) {
      words[word * tile_rows] = static_cast<std::uint32_t>(word_at(codes + 4 * word)) ^ 0x80808080U;
    }

    const RowTerms row = row_terms(frame, placed.squares, 0, scale, lost_squares);
    auto& terms = *reinterpret_cast<TileTerms*>(tile);
    terms.scale[lane] = scale;
    terms.length[lane] = row.length;
    terms.lost[lane] = row.lost;
    terms.bias[lane] = placed.bias;
  }

  ScoreScale pack_query(const Space& space, double* values, ElementType /*type*/, std::byte* query) const {
    const Frame& frame = space.frame;
    QueryMeasures measures = {};
    if (!is_euclidean(frame.metric)) {
      measures.squares = ordered_product(values, values, length_);
      measures.along_centre = ordered_product(values, space.centre, length_);
    }
    const Placement placement = place_query(frame, measures.squares, measures.along_centre);
    const Centred centred = centre(space, placement, 1, values, has_narrow_sums);
    measures.centred_squares = centred.squares;
    const double step = query_step(frame, Precision::int8, placement, centred.peak);

    auto* segment = reinterpret_cast<std::int8_t*>(query + sizeof(QueryTerms));
    for (std::int64_t first = 0; first < length_; first += 4 * segment_words_) {
      const std::int64_t count = std::min(4 * segment_words_, length_ - first);
      std::int8_t* codes = segment + 4;
      measures.lost_squares += encode(values + first, 1 / step, count, codes);
      std::int32_t sums[2] = {};
      for (std::int64_t i = 0; i < count; i += 4) {
        sums[0] += codes[i] + codes[i + 1];
        sums[1] += codes[i + 2] + codes[i + 3];
      }
      const std::int32_t start = starting_sums(-128 * sums[0], -128 * sums[1]);
      std::memcpy(segment, &start, sizeof start);
      segment = codes + count;
    }

    QueryTerms terms = query_terms(frame, Precision::int8, placement, step, measures);
    // For the other metrics |bias| is at most the row's length, so the term in it joins that one.
    if (!is_euclidean(frame.metric)) {
      terms.per_length = at_least(terms.per_length + std::fabs(double{terms.weight}) * float32_rounding);
    }
    *reinterpret_cast<QueryTerms*>(query) = terms;
    return score_scale(frame, placement, step, measures);
  }

  template <int height>
  HWY_INLINE void sum_panel(const std::byte* tile, const std::byte* queries, Sum* out) const {
    const auto* rows = reinterpret_cast<const std::int32_t*>(tile + sizeof(TileTerms));
    const std::byte* segment = queries + sizeof(QueryTerms);
    sum_segment<height, true>(rows, segment, std::min(segment_words_, words_), out);
    if constexpr (has_narrow_sums) {
      for (std::int64_t first = segment_words_; first < words_; first += segment_words_) {
        segment += 4 * (1 + segment_words_);
        sum_segment<height, false>(rows + first * tile_rows, segment,
                                   std::min(segment_words_, words_ - first), out);
      }
    }
  }

  static HWY_INLINE Ends ends(const std::byte* tile, const std::byte* query, const Sum* sums, int first) {
    return ends(tile, *reinterpret_cast<const QueryTerms*>(query), sums, first);
  }

  static HWY_INLINE Ends ends(const std::byte* tile, const QueryTerms& terms, const Sum* sums, int first) {
    const auto& rows = *reinterpret_cast<const TileTerms*>(tile);
    const Floats error =
        error_of(hn::Set(f32, terms.per_length), hn::Load(f32, rows.length + first),
                 hn::Set(f32, terms.per_lost), hn::Load(f32, rows.lost + first), hn::Set(f32, terms.fixed));
    const Floats rest = hn::MulAdd(hn::Set(f32, terms.weight), hn::Load(f32, rows.bias + first), error);
    const Floats sum = hn::ConvertTo(f32, hn::Load(i32, sums + first));
    return {hn::MulAdd(hn::Load(f32, rows.scale + first), sum, rest), error};
  }

  /// Takes the largest error in a tile off the thresholds, which leaves two operations for each row.
  /// Where its verdict is close, its roundings are no larger than those of a score, and `float32_rounding`
  /// has room for them.
  class Sieve {
   public:
    Sieve(const Products& products, const Scan& scan)
        : count_(round_up<std::int64_t>(scan.query_count, float_lanes)) {
      for (std::int64_t query = 0; query < count_; ++query) {
        const std::byte* packed =
            scan.queries + std::min(query, scan.query_count - 1) * products.query_bytes();
        const auto& terms = *reinterpret_cast<const QueryTerms*>(packed);
        weights_[query] = terms.weight;
        per_length_[query] = terms.per_length;
        per_lost_[query] = terms.per_lost;
        fixed_[query] = terms.fixed;
      }
    }

    HWY_INLINE void start_tile(const std::byte* tile, const float* thresholds) {
      const auto& rows = *reinterpret_cast<const TileTerms*>(tile);
      const Floats length = largest(rows.length);
      const Floats lost = largest(rows.lost);
      for (std::int64_t i = 0; i < count_; i += float_lanes) {
        const Floats error = error_of(hn::LoadU(f32, per_length_ + i), length, hn::LoadU(f32, per_lost_ + i),
                                      lost, hn::LoadU(f32, fixed_ + i));
        hn::StoreU(hn::Sub(hn::LoadU(f32, thresholds + i), error), f32, cuts_ + i);
      }
    }

    [[nodiscard]] HWY_INLINE bool drops_all(const std::byte* tile, std::int64_t query,
                                            const Sum* sums) const {
      const auto& rows = *reinterpret_cast<const TileTerms*>(tile);
      const auto margin = [&](int first) HWY_ATTR {
        const Floats needed = hn::NegMulAdd(hn::Set(f32, weights_[query]), hn::Load(f32, rows.bias + first),
                                            hn::Set(f32, cuts_[query]));
        const Floats sum = hn::ConvertTo(f32, hn::Load(i32, sums + first));
        return hn::BitCast(i32, hn::MulSub(hn::Load(f32, rows.scale + first), sum, needed));
      };
      const Words signs = hn::And(margin(0), margin(float_lanes));
      return hn::AllTrue(f32, hn::RebindMask(f32, hn::Lt(signs, hn::Zero(i32))));
    }

   private:
    static HWY_INLINE Floats largest(const float* terms) {
      return hn::MaxOfLanes(f32, hn::Max(hn::Load(f32, terms), hn::Load(f32, terms + float_lanes)));
    }

    std::int64_t count_;
    GroupFloats weights_;
    GroupFloats per_length_;
    GroupFloats per_lost_;
    GroupFloats fixed_;
    GroupFloats cuts_;
  };

 private:
  struct Centred {
    double squares;
    double peak;  ///< what may become the code 127
  };

  /// In words. Shorter segments allow finer codes, which matter more as the dimension grows.
  static std::int64_t longest_segment(std::int64_t dimension) { return dimension <= 256 ? 32 : 16; }

  /// `score_error`, whose term in the bias was folded into the others when they were packed.
  static HWY_INLINE Floats error_of(Floats per_length, Floats length, Floats per_lost, Floats lost,
                                    Floats fixed) {
    return hn::MulAdd(per_length, length, hn::MulAdd(per_lost, lost, fixed));
  }

  static HWY_INLINE std::int32_t word_at(const void* codes) {
    std::int32_t word = 0;
    std::memcpy(&word, codes, sizeof word);
    return word;
  }

  /// Centres `values` and multiplies them by `factor`, a power of two. With `in_pairs`, the magnitudes of two
  /// neighbouring codes will add up to 128 at most, so that their products with any bytes fit int16.
  HWY_INLINE Centred centre(const Space& space, Placement placement, double factor, double* values,
                            bool in_pairs) const {
    // Rounding 64 codes adds at most 4 to their length, and 181 squared is within int16.
    constexpr double longest_codes = 176;
    const Doubles gain = hn::Set(f64, placement.gain);
    const Doubles pull = hn::Set(f64, -placement.pull);
    Doubles peaks = hn::Zero(f64);
    double squares = 0;
    double most_squares = 0;
    for (std::int64_t first = 0; first < length_; first += 4 * segment_words_) {
      Doubles sums = hn::Zero(f64);
      for (std::int64_t i = first; i < std::min(length_, first + 4 * segment_words_); i += double_lanes) {
        const Doubles pulled = hn::Mul(pull, hn::LoadU(f64, space.centre + i));
        const Doubles value = hn::Mul(fused(gain, hn::LoadU(f64, values + i), pulled), hn::Set(f64, factor));
        hn::StoreU(value, f64, values + i);
        sums = hn::MulAdd(value, value, sums);
        const Doubles magnitude = hn::Abs(value);
        peaks = hn::Max(peaks, in_pairs ? hn::Add(magnitude, hn::Reverse2(f64, magnitude)) : magnitude);
      }
      squares += sum_of(f64, sums);
      if constexpr (has_narrow_sums) {  // there a vector is one word's values
        most_squares = std::max(most_squares, max_of(f64, hn::Add(sums, hn::Reverse2(f64, sums))));
      }
    }
    return {squares, std::max(max_of(f64, peaks), std::sqrt(most_squares) * (127 / longest_codes))};
  }

  /// Returns the sum of the squares of what rounding lost. `codes` may be the memory of `values`.
  static float encode(const double* values, double factor, std::int64_t count, std::int8_t* codes) {
    const hn::Rebind<std::int8_t, DoubleTag> few_i8;
    auto lost_squares = hn::Zero(few_f32);
    for (std::int64_t i = 0; i < count; i += double_lanes) {
      const auto value = hn::DemoteTo(few_f32, hn::Mul(hn::LoadU(f64, values + i), hn::Set(f64, factor)));
      const auto code = hn::NearestInt(value);
      const auto lost = hn::Sub(value, hn::ConvertTo(few_f32, code));
      lost_squares = hn::MulAdd(lost, lost, lost_squares);
      hn::StoreU(hn::DemoteTo(few_i8, code), few_i8, codes + i);
    }
    return sum_of(few_f32, lost_squares);
  }

  template <int height, bool is_first>
  HWY_INLINE void sum_segment(const std::int32_t* rows, const std::byte* segment, std::int64_t words,
                              Sum* out) const {
    Words sums[height][tile_vectors];
#pragma GCC unroll 8
    for (int i = 0; i < height; ++i)
      sums[i][0] = sums[i][1] = hn::Set(i32, word_at(segment + i * query_bytes_));
    if constexpr (!is_first) {  // long queries come from the second-level cache
      for (int i = 0; i < height; ++i) __builtin_prefetch(segment + (height + i) * query_bytes_);
    }
    const std::int32_t* end = rows + words * tile_rows;
    do {
#pragma GCC unroll 2
      for (int word = 0; word < 2; ++word, rows += tile_rows) {
        segment += 4;
        const Words left = hn::Load(i32, rows);
        const Words right = hn::Load(i32, rows + float_lanes);
#pragma GCC unroll 8
        for (int i = 0; i < height; ++i) {
          add_products(left, right, hn::Set(i32, word_at(segment + i * query_bytes_)), sums[i]);
        }
      }
    } while (rows != end);
#pragma GCC unroll 8
    for (int i = 0; i < height; ++i) {
      for (int vector = 0; vector < tile_vectors; ++vector, out += float_lanes) {
        const Words total = total_of(sums[i][vector]);
        hn::Store(is_first ? total : hn::Add(total, hn::Load(i32, out)), i32, out);
      }
    }
  }

  std::int64_t length_;
  std::int64_t words_;  ///< even, like those of every segment
  std::int64_t segments_;
  std::int64_t segment_words_;
  std::size_t query_bytes_;
};
