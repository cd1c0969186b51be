// The codecs' matrix product for rows with many zeros, such as images. Part of codecs.cpp, once for each
// target.
//
// A *strip* of the right matrix stays in the first cache, and one row at a time adds up the strip's rows for
// its other values. Each multiply-add then needs a load of its own, so dense rows are quicker in tiles.

constexpr int strip_vectors = 8;
constexpr std::int64_t strip_columns = strip_vectors * float_lanes;
constexpr std::int64_t strip_depth = float_lanes == 16 ? 64 : 96;
constexpr std::int64_t line_floats = 16;

using Strip = float[strip_depth][strip_columns];

/// A guess from a few rows, on which only the speed depends.
bool is_sparse(const MatrixView<const float>& left) {
  constexpr std::int64_t step = 32;
  std::int64_t zeros = 0;
  for (std::int64_t row = 0; row < left.rows; row += step)
    zeros += std::count(&left(row, 0), &left(row, 0) + left.columns, 0.0F);
  return 5 * zeros >= 2 * divide_up(left.rows, step) * left.columns;
}

/// For each byte, the places of its set bits: a byte each, from the lowest.
constexpr auto places_of_bits = [] {
  std::array<std::uint64_t, 256> places = {};
  for (unsigned bits = 1; bits < places.size(); ++bits)
    places[bits] = places[bits & (bits - 1)] << 8 | std::countr_zero(bits);
  return places;
}();

/// The places of a row's terms in a strip, in rising order. They include those of NaN.
class Terms {
 public:
  HWY_INLINE void find(const float* values, std::int64_t depth) {
    constexpr hn::CappedTag<float, 8> few;
    constexpr int lanes = hn::MaxLanes(few);
    int count = 0;
    int i = 0;
    for (; i + lanes <= depth; i += lanes) {
      std::uint8_t bits[8];
      hn::StoreMaskBits(few, hn::Not(hn::Eq(hn::LoadU(few, values + i), hn::Zero(few))), bits);
      const std::uint64_t found = places_of_bits[bits[0]] + i * 0x0101010101010101ULL;
      std::memcpy(places_ + count, &found, sizeof(found));
      count += std::popcount(bits[0]);
    }
    for (; i < depth; ++i) places_[count++] = i;
    count_ = count;
  }

  [[nodiscard]] std::span<const std::uint8_t> places() const { return {places_, places_ + count_}; }

 private:
  int count_;
  std::uint8_t places_[strip_depth + 8];
};

/// Meanwhile it fetches `next`, the source of the next strip, which no hardware foresees.
HWY_NOINLINE void multiply_strip(const MatrixView<const float> left, const Terms* terms, const Strip& strip,
                                 const MatrixView<float> out, bool is_continued,
                                 const MatrixView<const float> next) {
  for (std::int64_t row = 0; row < left.rows; ++row) {
    const float* values = &left(row, 0);
    float* results = &out(row, 0);
    for (std::int64_t i = 0; i < strip_columns; i += line_floats) {
      if (row < next.rows) __builtin_prefetch(&next(row, 0) + i, 0, 2);
      if (row + 2 < left.rows) __builtin_prefetch(results + 2 * out.row_stride + i);
    }
    Floats sums[strip_vectors];
    for (int part = 0; part < strip_vectors; ++part)
      sums[part] = is_continued ? hn::LoadU(f32, results + part * float_lanes) : hn::Zero(f32);
    for (const std::uint8_t place : terms[row].places()) {
      const Floats value = hn::Set(f32, values[place]);
      for (int part = 0; part < strip_vectors; ++part)
        sums[part] = fused(value, hn::Load(f32, strip[place] + part * float_lanes), sums[part]);
    }
    for (int part = 0; part < strip_vectors; ++part)
      hn::StoreU(sums[part], f32, results + part * float_lanes);
  }
}

/// The columns of the first `strips`, of a job that is one block.
void multiply_sparse(const Multiply& job, std::int64_t strips) {
  alignas(64) Strip strip;
  Terms terms[2 * block_rows];
  const auto source = [&](std::int64_t number) {
    const std::int64_t i = number / strips * strip_depth;
    return i < job.right.rows
               ? part_of(job.right, i, number % strips * strip_columns, strip_depth, strip_columns)
               : MatrixView<const float>{};
  };
  for (std::int64_t i = 0, number = 0; i < job.right.rows; i += strip_depth) {
    const auto left = part_of(job.left, 0, i, job.left.rows, strip_depth);
    for (std::int64_t row = 0; row < left.rows; ++row) terms[row].find(&left(row, 0), left.columns);
    for (std::int64_t column = 0; column < strips * strip_columns; column += strip_columns, ++number) {
      const MatrixView<const float> right = source(number);
      for (std::int64_t row = 0; row < right.rows; ++row) {
        for (std::int64_t j = 0; j < strip_columns; j += float_lanes)
          hn::Store(hn::LoadU(f32, &right(row, 0) + j), f32, strip[row] + j);
      }
      multiply_strip(left, terms, strip, part_of(job.out, 0, column, left.rows, strip_columns), i > 0,
                     source(number + 1));
    }
  }
}
