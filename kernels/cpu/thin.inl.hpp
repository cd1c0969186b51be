// The sums of one vector with many rows, which are not worth packing into panels. Part of dense.cpp, once for
// each target.

/// A tile is *thin* if a side has at most so many rows.
constexpr std::int64_t most_thin_rows = 4;

/// Sums along each row. `sums` has room for `count`, rounded up to 4.
template <Term term, class Word>
HWY_NOINLINE void sum_rows(const Word* vector, const Word* rows, std::int64_t pitch, std::int64_t count,
                           std::int64_t depth, Word* sums) {
  constexpr hn::ScalableTag<Word> tag;
  constexpr hn::CappedTag<Word, 1> one;
  constexpr int together = 4;
  const std::int64_t whole = depth - depth % word_lanes<Word>;
  for (std::int64_t first = 0; first < count; first += together) {
    const Word* row[together];
    hn::Vec<decltype(tag)> parts[together];
    for (int i = 0; i < together; ++i) {
      row[i] = rows + std::min(first + i, count - 1) * pitch;
      parts[i] = hn::Zero(tag);
    }
    for (std::int64_t j = 0; j < whole; j += word_lanes<Word>) {
      const auto values = hn::LoadU(tag, vector + j);
      for (int i = 0; i < together; ++i) {
        __builtin_prefetch(row[i] + 2 * together * pitch + j);
        parts[i] = add_term<term>(parts[i], values, hn::LoadU(tag, row[i] + j));
      }
    }
    for (int i = 0; i < together; ++i) {
      auto sum = hn::Set(one, hn::GetLane(hn::SumOfLanes(tag, parts[i])));
      for (std::int64_t j = whole; j < depth; ++j)
        sum = add_term<term>(sum, hn::Set(one, vector[j]), hn::Set(one, row[i][j]));
      sums[first + i] = hn::GetLane(sum);
    }
  }
}

/// Adds to the sums of `count` rows whose columns lie `pitch` apart. It works in whole vectors.
template <Term term, class Word>
HWY_NOINLINE void add_columns(const Word* vector, const Word* columns, std::int64_t pitch, std::int64_t count,
                              std::int64_t depth, Word* sums) {
  constexpr hn::ScalableTag<Word> tag;
  for (std::int64_t i = 0; i < count; i += word_lanes<Word>) {
    auto sum = hn::LoadU(tag, sums + i);
    for (std::int64_t j = 0; j < depth; ++j) {
      __builtin_prefetch(columns + (j + depth) * pitch + i);
      sum = add_term<term>(sum, hn::Set(tag, vector[j]), hn::LoadU(tag, columns + j * pitch + i));
    }
    hn::StoreU(sum, tag, sums + i);
  }
}
