// The tiles and the keys of rows in lists. Part of lists.cpp, once for each target.

float place_anchor(const Space& space, double* values, float* anchor) {
  const std::int64_t length = widened_length(space.frame.dimension);
  const double squares =
      Products(space.frame.dimension).place(space, values, ordered_squares(values, length)).squares;
  for (std::int64_t i = 0; i < length; ++i)
    anchor[i] = is_screened(squares) ? static_cast<float>(values[i]) : 0;
  return is_screened(squares) ? at_least(std::sqrt(squares)) : 0;
}

void pack_listed_row(const Space& space, double* values, double squares, std::byte* tile, int place,
                     const float* anchor) {
  Products(space.frame.dimension).pack_row(space, values, squares, tile, place, anchor);
}

double least_scale(const Space& space, double* values) {
  return Products(space.frame.dimension).place(space, values, 0).peak / 127;
}

constexpr int rows_together = 4;

/// The ordered sums of a query with `rows_together` rows whose float32 values come from `load(row, i)`.
template <class Load>
HWY_INLINE void sum_floats(Metric metric, const double* query, std::int64_t length, const Load& load,
                           double* out) {
  const auto widened = [&](int row, std::int64_t i) HWY_ATTR { return hn::PromoteTo(f64, load(row, i)); };
  if (is_euclidean(metric))
    return sum_loaded<AddSquaredDifference, rows_together>(query, widened, length, out);
  sum_loaded<AddProduct, rows_together>(query, widened, length, out);
}

HWY_INLINE void fetch(const void* data, std::size_t bytes) {
  const auto* first = static_cast<const char*>(data);
  bytes = std::min<std::size_t>(bytes, 1024);
  for (std::size_t offset = 0; offset < bytes; offset += cache_line) __builtin_prefetch(first + offset);
  __builtin_prefetch(first + bytes - 1);
}

void row_keys(Metric metric, Widened query, const Vectors& rows, const double* squares,
              std::span<const std::int32_t> numbers, double* scratch, double* keys) {
  const std::int64_t count = std::ssize(numbers);
  const std::int64_t length = widened_length(rows.dimension);
  const auto element = static_cast<std::int64_t>(size_of(rows.type));  // signed, as a stride is
  const auto row_at = [&](std::int64_t i) {
    return static_cast<const std::byte*>(rows.data) +
           numbers[std::min(i, count - 1)] * rows.row_stride * element;
  };
  const bool is_cosine = metric == Metric::cosine;
  for (std::int64_t first = 0, fetched = 0; first < count; first += rows_together) {
    for (; fetched < std::min(count, first + 3 * rows_together); ++fetched)
      fetch(row_at(fetched), rows.dimension * element);
    const std::int64_t taken = std::min<std::int64_t>(rows_together, count - first);
    double own_squares[rows_together] = {};
    for (int i = 0; is_cosine && i < taken; ++i) own_squares[i] = squares[numbers[first + i]];
    if (rows.type != ElementType::float32 || length != rows.dimension) {
      for (int i = 0; i < taken; ++i) widen_vector(rows, numbers[first + i], scratch + i * length);
      exact_keys(metric, query, {scratch, own_squares}, taken, length, keys + first);
      continue;
    }
    const float* values[rows_together];
    for (int i = 0; i < rows_together; ++i) values[i] = reinterpret_cast<const float*>(row_at(first + i));
    double sums[rows_together];
    sum_floats(
        metric, query.values, length,
        [&](int row, std::int64_t i) HWY_ATTR { return hn::LoadU(few_f32, values[row] + i); }, sums);
    for (int i = 0; i < taken; ++i)
      keys[first + i] = key_of(metric, sums[i], is_cosine ? *query.squares : 0, own_squares[i]);
  }
}
