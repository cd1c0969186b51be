// The tiles and the keys of rows in lists, kept as they are or as codes. Part of lists.cpp, once for each
// target.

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

// ---- Codes ----

/// Each copy takes `bytes`, so it may run on into columns that a later one sets.
template <int bytes, class Value, class Read>
HWY_INLINE void copy_runs(const CodeTable<Value>& table, const Read& read, Value* HWY_RESTRICT out) {
  const Value* values = table.values;
  const std::size_t width = table.width;
#pragma GCC unroll 4
  for (const Run& run : table.runs) {
    const Value* from = values + read(run.index) * width;
    if constexpr (bytes <= 32) {
      std::memcpy(out + run.first, from + run.first, bytes);
    } else {
      for (std::int64_t i = run.first; i < (&run + 1)->first; i += bytes / sizeof(Value))
        std::memcpy(out + i, from + i, bytes);
    }
  }
}

/// Writes `length` values, and may overrun them.
template <class Value>
HWY_NOINLINE void decode(const CodeTable<Value>& table, const std::uint8_t* code, std::int64_t length,
                         Value* HWY_RESTRICT out) {
  const auto read_bits = [&](int index) HWY_ATTR -> std::size_t { return table.layout.read(code, 1, index); };
  const auto read_byte = [&](int index) HWY_ATTR -> std::size_t { return code[index]; };
  if (table.stages > 1) {
    const hn::ScalableTag<Value> tag;
    for (int stage = 0; stage < table.stages; ++stage) {
      const std::size_t word = table.layout.bits == 8 ? read_byte(stage) : read_bits(stage);
      const Value* from = table.values + ((stage << table.layout.bits) + word) * table.width;
      for (std::int64_t i = 0; i < length; i += hn::Lanes(tag)) {
        const auto values = hn::LoadU(tag, from + i);
        hn::StoreU(stage == 0 ? values : hn::Add(hn::LoadU(tag, out + i), values), tag, out + i);
      }
    }
    return;
  }
  std::fill_n(out + length - partial_sums, partial_sums, 0);
  const std::size_t longest = table.longest_run * sizeof(Value);
  if (table.layout.bits != 8) return copy_runs<overrun_bytes>(table, read_bits, out);
  if (longest <= 4) return copy_runs<4>(table, read_byte, out);
  if (longest <= 8) return copy_runs<8>(table, read_byte, out);
  if (longest <= 16) return copy_runs<16>(table, read_byte, out);
  if (longest <= 32) return copy_runs<32>(table, read_byte, out);
  copy_runs<overrun_bytes>(table, read_byte, out);
}

HWY_INLINE const std::uint8_t* code_at(const CodedTiles& coded, std::int64_t position) {
  return coded.codes + position * coded.exact.layout.bytes();
}

/// The loss is measured on the bytes that `expand_codes` will make, so it covers all that befell them.
CodeTerms measure_code(const Space& space, const CodedTiles& coded, Place place, const float* anchor,
                       double* values, float* scratch) {
  const Products products(coded.dimension);
  const std::int64_t length = widened_length(coded.dimension);
  const float* centroid = coded.centroids + std::int64_t{place.list} * coded.exact.width;
  decode(coded.exact, code_at(coded, place.position), length, scratch);
  for (std::int64_t i = 0; i < length; ++i) values[i] = centroid[i] + scratch[i];
  const Products::Placed placed = products.place(space, values, 0, anchor);
  auto* bytes = reinterpret_cast<std::int8_t*>(scratch);
  decode(coded.coarse, code_at(coded, place.position), length, bytes);
  for (std::int64_t i = 0; i < length; ++i) values[i] -= double{coded.scale} * bytes[i];
  const double lost = std::sqrt(ordered_squares(values, length));
  std::copy_n(bytes, length, values);
  const auto upper_half = [](float value) { return (std::bit_cast<std::uint32_t>(value) + 0xffffU) >> 16U; };
  if (!is_screened(placed.squares) || !products.can_sum(space, values))
    return {placed.bias, upper_half(unbounded)};
  return {placed.bias, upper_half(at_least(std::sqrt(placed.squares))) << 16U | upper_half(at_least(lost))};
}

/// From rows of `words` words of codes, to the words of a tile.
HWY_INLINE void transpose_words(const std::byte* rows, std::int64_t words, std::uint32_t* HWY_RESTRICT out) {
  constexpr std::uint32_t offsets = 0x80808080U;
  std::int64_t word = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<std::uint32_t> four;
  for (; word + 4 <= words; word += 4) {
    for (int row = 0; row < tile_rows; row += 4) {
      const auto load = [&](int i) HWY_ATTR {
        const auto* bytes = reinterpret_cast<const std::uint8_t*>(rows) + 4 * ((row + i) * words + word);
        return hn::Xor(hn::BitCast(four, hn::LoadU(hn::Full128<std::uint8_t>(), bytes)),
                       hn::Set(four, offsets));
      };
      const auto store = [&](int i, auto first_rows, auto last_rows) HWY_ATTR {
        hn::Store(hn::ConcatLowerLower(four, last_rows, first_rows), four,
                  out + (word + i) * tile_rows + row);
        hn::Store(hn::ConcatUpperUpper(four, last_rows, first_rows), four,
                  out + (word + i + 1) * tile_rows + row);
      };
      const std::array in = {load(0), load(1), load(2), load(3)};
      store(0, hn::InterleaveLower(four, in[0], in[1]), hn::InterleaveLower(four, in[2], in[3]));
      store(2, hn::InterleaveUpper(four, in[0], in[1]), hn::InterleaveUpper(four, in[2], in[3]));
    }
  }
#endif
  for (; word < words; ++word) {
    for (int row = 0; row < tile_rows; ++row) {
      std::memcpy(out + word * tile_rows + row, rows + 4 * (row * words + word), 4);
      out[word * tile_rows + row] ^= offsets;
    }
  }
}

void expand_codes(const CodedTiles& coded, std::int64_t first_tile, int count, std::byte* tiles,
                  std::byte* scratch) {
  const std::size_t tile_bytes = Products(coded.dimension).tile_bytes();
  const std::int64_t length = widened_length(coded.dimension);
  for (std::int64_t first = first_tile * tile_rows; count > 0;
       --count, first += tile_rows, tiles += tile_bytes) {
    for (int row = 0; row < tile_rows; ++row) {
      decode(coded.coarse, code_at(coded, std::min(first + row, coded.rows - 1)), length,
             reinterpret_cast<std::int8_t*>(scratch) + row * length);
    }
    auto& terms = *reinterpret_cast<TileTerms*>(tiles);
    CodeTerms given[tile_rows];
    std::copy_n(coded.terms + first, tile_rows, given);
    std::fill_n(terms.scale, tile_rows, coded.scale);
    for (int row = 0; row < tile_rows; ++row) {
      terms.bias[row] = given[row].bias;
      terms.length[row] = std::bit_cast<float>(given[row].length_and_lost & 0xffff0000U);
      terms.lost[row] = std::bit_cast<float>(given[row].length_and_lost << 16U);
    }
    transpose_words(scratch, length / 4, reinterpret_cast<std::uint32_t*>(tiles + sizeof(TileTerms)));
  }
}

// ---- Keys ----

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
  const std::size_t element = size_of(rows.type);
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

void code_keys(Metric metric, const double* query, const CodedTiles& coded, std::span<const Place> places,
               float* scratch, double* keys) {
  const std::int64_t count = std::ssize(places);
  const std::int64_t length = widened_length(coded.dimension);
  for (const Place& place : places) fetch(code_at(coded, place.position), coded.exact.layout.bytes());
  // Rows are decoded well before they are read, since a load waits for the narrow stores under it.
  for (std::int64_t block = 0; block < count; block += 2 * rows_together) {
    const std::int64_t end = std::min(count, block + 2 * rows_together);
    for (std::int64_t i = block; i < end; ++i)
      decode(coded.exact, code_at(coded, places[i].position), length, scratch + (i - block) * length);
    for (std::int64_t first = block; first < end; first += rows_together) {
      const float* decoded[rows_together];
      const float* centroids[rows_together];
      for (int row = 0; row < rows_together; ++row) {
        const std::int64_t i = std::min(first + row, end - 1);
        decoded[row] = scratch + (i - block) * length;
        centroids[row] = coded.centroids + std::int64_t{places[i].list} * coded.exact.width;
      }
      const auto load = [&](int row, std::int64_t i) HWY_ATTR {
        return hn::Add(hn::LoadU(few_f32, centroids[row] + i), hn::LoadU(few_f32, decoded[row] + i));
      };
      double sums[rows_together];
      sum_floats(metric, query, length, load, sums);
      for (std::int64_t i = first; i < std::min(end, first + rows_together); ++i)
        keys[i] = key_of(metric, sums[i - first], 0, 0);
    }
  }
}
