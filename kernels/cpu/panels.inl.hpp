// Reading values into panels, and the sums of a panel of a's rows with a panel of b's. Part of dense.cpp,
// once for each target.
//
// A *word* is a float, a double or 32 packed bits. The sums of two panels fill the registers: `panel_rows`
// rows of two vectors.

constexpr int panel_rows = HWY_TARGET == HWY_AVX3_DL || HWY_TARGET == HWY_NEON ? 12 : 6;

template <class Word>
constexpr int word_lanes = hn::MaxLanes(hn::ScalableTag<Word>());

template <class Word>
constexpr int panel_columns = 2 * word_lanes<Word>;

template <class Word>
constexpr std::int64_t slab_pitch = TileScratch::pitch_bytes / sizeof(Word);

/// The compiler vectorises this for the target. Returns whether every value is acceptable.
template <class From, class To>
HWY_INLINE bool convert_values(const From* HWY_RESTRICT from, std::int64_t stride, std::int64_t count,
                               To* HWY_RESTRICT to) {
  std::conditional_t<sizeof(To) == sizeof(double), std::int64_t, std::int32_t> refused = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto value = static_cast<To>(widen(from[i * stride]));
    refused |= is_acceptable(value) ? 0 : -1;
    to[i] = value;
  }
  return refused == 0;
}

template <class To>
HWY_NOINLINE bool convert_rows(const Vectors& from, To* to, std::int64_t pitch) {
  return with_elements(from.data, from.type, [&](const auto* values) HWY_ATTR {
    constexpr std::int64_t rows_ahead = 8;
    bool is_sound = true;
    for (std::int64_t row = 0; row < from.rows; ++row, values += from.row_stride, to += pitch) {
      __builtin_prefetch(values + rows_ahead * from.row_stride);
      is_sound &= from.column_stride == 1 ? convert_values(values, 1, from.dimension, to)
                                          : convert_values(values, from.column_stride, from.dimension, to);
    }
    return is_sound;
  });
}

/// Works in squares of 128 bits a side, and so up to three words past both `rows` and `columns`.
template <class Word>
HWY_NOINLINE void transpose(const Word* from, std::int64_t from_pitch, std::int64_t rows,
                            std::int64_t columns, Word* to, std::int64_t to_pitch) {
  constexpr hn::CappedTag<Word, 16 / sizeof(Word)> tag;
  constexpr int side = hn::MaxLanes(tag);
  for (std::int64_t column = 0; column < columns; column += side) {
    for (std::int64_t row = 0; row < rows; row += side) {
      hn::Vec<decltype(tag)> square[side];
      for (int i = 0; i < side; ++i) square[i] = hn::LoadU(tag, from + (row + i) * from_pitch + column);
#if HWY_TARGET != HWY_SCALAR
      for (int round = 1; round < side; round *= 2) {
        hn::Vec<decltype(tag)> mixed[side];
        for (int i = 0; i < side / 2; ++i) {
          mixed[2 * i] = hn::InterleaveLower(tag, square[i], square[i + side / 2]);
          mixed[2 * i + 1] = hn::InterleaveUpper(tag, square[i], square[i + side / 2]);
        }
        for (int i = 0; i < side; ++i) square[i] = mixed[i];
      }
#endif
      for (int i = 0; i < side; ++i) hn::StoreU(square[i], tag, to + (column + i) * to_pitch + row);
    }
  }
}

/// Reads a slab of rows into words at `slab_pitch`, and returns whether every value is acceptable.
template <class Word>
bool read_slab(const Vectors& from, Word* to, Word* turned) {
  if constexpr (std::is_integral_v<Word>) {
    for (std::int64_t row = 0; row < from.rows; ++row, to += slab_pitch<Word>) {
      const auto* bytes = static_cast<const std::uint8_t*>(from.slice(row, 1).data);
      to[(from.dimension - 1) / sizeof(Word)] = 0;
      for (std::int64_t i = 0; i < from.dimension; ++i)
        reinterpret_cast<std::uint8_t*>(to)[i] = bytes[i * from.column_stride];
    }
    return true;
  } else {
    if (!is_transposed(from)) return convert_rows(from, to, slab_pitch<Word>);
    constexpr std::int64_t step = TileScratch::widest_panel;
    bool is_sound = true;
    for (std::int64_t first = 0; first < from.rows; first += step) {
      const Vectors part = from.slice(first, std::min(step, from.rows - first));
      is_sound &= convert_rows(transposed(part), turned, step);
      transpose(turned, step, part.dimension, part.rows, to + first * slab_pitch<Word>, slab_pitch<Word>);
    }
    return is_sound;
  }
}

template <Term term, class Vector>
HWY_INLINE Vector add_term(Vector sum, Vector left, Vector right) {
  if constexpr (term == Term::product) {
    return hn::MulAdd(left, right, sum);
  } else if constexpr (term == Term::squared_difference) {
    const Vector difference = hn::Sub(left, right);
    return hn::MulAdd(difference, difference, sum);
  } else if constexpr (term == Term::absolute_difference) {
    return hn::Add(sum, hn::Abs(hn::Sub(left, right)));
  } else {
    return hn::Add(sum, hn::PopulationCount(hn::Xor(left, right)));
  }
}

/// Writes, or adds to, `panel_rows` by `panel_columns` sums.
template <Term term, class Word>
HWY_NOINLINE void sum_panels(const Word* rows, const Word* panel, std::int64_t depth, Word* out,
                             std::int64_t pitch, bool adds) {
  constexpr hn::ScalableTag<Word> tag;
  constexpr int lanes = word_lanes<Word>;
  hn::Vec<decltype(tag)> sums[panel_rows][2];
#pragma GCC unroll 12
  for (int row = 0; row < panel_rows; ++row) {
    sums[row][0] = sums[row][1] = hn::Zero(tag);
    __builtin_prefetch(out + row * pitch + 2 * lanes - 1);
    __builtin_prefetch(out + row * pitch);
  }
#pragma GCC unroll 4
  for (const Word* end = rows + depth; rows != end; ++rows, panel += 2 * lanes) {
    const auto low = hn::Load(tag, panel);
    const auto high = hn::Load(tag, panel + lanes);
#pragma GCC unroll 12
    for (int row = 0; row < panel_rows; ++row) {
      const auto value = hn::Set(tag, rows[row * slab_pitch<Word>]);
      sums[row][0] = add_term<term>(sums[row][0], value, low);
      sums[row][1] = add_term<term>(sums[row][1], value, high);
    }
  }
#pragma GCC unroll 12
  for (int row = 0; row < panel_rows; ++row, out += pitch) {
    hn::StoreU(adds ? hn::Add(sums[row][0], hn::LoadU(tag, out)) : sums[row][0], tag, out);
    hn::StoreU(adds ? hn::Add(sums[row][1], hn::LoadU(tag, out + lanes)) : sums[row][1], tag, out + lanes);
  }
}
