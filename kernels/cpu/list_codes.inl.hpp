// The tiles and the keys of rows that are kept as codes. Part of lists.cpp, once for each target.

HWY_INLINE const std::uint8_t* code_at(const CodedTiles& coded, std::int64_t position) {
  return coded.codes + std::min(position, coded.rows - 1) * coded.exact.layout.bytes();
}

// ---- Decoding rows ----

/// Some codes, and where their values go.
template <class Value>
struct Decoding {
  std::span<const std::uint8_t* const> codes;
  std::int64_t dimension;
  Value* out;  ///< widened vectors, `decoded_pitch` apart
};

/// Each copy takes `bytes`, so it may run on into columns that a later one sets.
template <int bytes, class Value, class Reader>
HWY_INLINE void copy_runs(const CodeTable<Value>& table, const Decoding<Value> rows,
                          const Reader& reader_of) {
  const std::size_t width = table.width;
  const std::size_t pitch = decoded_pitch(rows.dimension);
  for (const Run& run : table.runs) {
    const auto read = reader_of(run.index);
    const std::int64_t end = bytes < overrun_bytes ? run.first + 1 : (&run + 1)->first;
    for (std::int64_t column = run.first; column < end; column += bytes / sizeof(Value)) {
      const Value* from = table.values + column;
      Value* to = rows.out + column;
#pragma GCC unroll 4
      for (const std::uint8_t* code : rows.codes) {
        std::memcpy(to, from + read(code) * width, bytes);
        to += pitch;
      }
    }
  }
}

template <class Value, class Reader>
HWY_INLINE void copy_any_runs(const CodeTable<Value>& table, const Decoding<Value>& rows,
                              const Reader& reader_of) {
  const std::size_t longest = table.longest_run * sizeof(Value);
  if (longest <= 8) return copy_runs<8>(table, rows, reader_of);
  if (longest <= 16) return copy_runs<16>(table, rows, reader_of);
  copy_runs<overrun_bytes>(table, rows, reader_of);
}

template <class Value>
HWY_INLINE void add_stages(const CodeTable<Value>& table, const std::uint8_t* code, std::int64_t length,
                           Value* out) {
  const hn::ScalableTag<Value> tag;
  for (int stage = 0; stage < table.stages; ++stage) {
    const std::size_t word = table.layout.bits == 8 ? code[stage] : table.layout.read(code, 1, stage);
    const Value* from = table.values + ((stage << table.layout.bits) + word) * table.width;
    for (std::int64_t i = 0; i < length; i += hn::Lanes(tag)) {
      const auto values = hn::LoadU(tag, from + i);
      hn::StoreU(stage == 0 ? values : hn::Add(hn::LoadU(tag, out + i), values), tag, out + i);
    }
  }
}

/// The compiler vectorises this for the target.
template <class Level, class Value>
HWY_INLINE void follow_lines(const Level* HWY_RESTRICT lowest, const Level* HWY_RESTRICT steps,
                             const std::uint8_t* HWY_RESTRICT code, std::int64_t dimension,
                             Value* HWY_RESTRICT out) {
  for (std::int64_t i = 0; i < dimension; ++i) {
    if constexpr (std::is_same_v<Value, float>) {
      out[i] = std::fma(static_cast<float>(code[i]), steps[i], lowest[i]);
    } else {
      out[i] = static_cast<Value>(static_cast<Level>(code[i] * steps[i] + lowest[i]) >> 8);
    }
  }
}

template <class Value>
HWY_NOINLINE void decode(const CodeTable<Value>& table, const Decoding<Value>& rows) {
  const std::int64_t length = widened_length(rows.dimension);
  Value* out = rows.out;
  for (const std::uint8_t* code : rows.codes) {
    std::fill_n(out + length - partial_sums, partial_sums, 0);
    if (table.stages > 1) add_stages(table, code, length, out);
    if (table.lines != nullptr)
      follow_lines(table.lines, table.lines + table.width, code, rows.dimension, out);
    out += decoded_pitch(rows.dimension);
  }
  if (table.stages > 1 || table.lines != nullptr) return;
  if (table.layout.bits == 8) {
    return copy_any_runs(table, rows, [](int index) {
      return [index](const std::uint8_t* code) -> std::size_t { return code[index]; };
    });
  }
  copy_runs<overrun_bytes>(table, rows, [&](int index) {
    return [layout = table.layout, index](const std::uint8_t* code) -> std::size_t {
      return layout.read(code, 1, index);
    };
  });
}

/// The loss is measured on the bytes that a tile will hold, so it covers all that befell them.
CodeTerms measure_code(const Space& space, const CodedTiles& coded, Place place, const float* anchor,
                       double* values, float* scratch) {
  const Products products(coded.dimension);
  const std::int64_t length = widened_length(coded.dimension);
  const float* centroid = coded.centroids + std::int64_t{place.list} * coded.exact.width;
  const std::array code = {code_at(coded, place.position)};
  decode<float>(coded.exact, {code, coded.dimension, scratch});
  for (std::int64_t i = 0; i < length; ++i) values[i] = centroid[i] + scratch[i];
  const Products::Placed placed = products.place(space, values, 0, anchor);
  auto* bytes = reinterpret_cast<std::int8_t*>(scratch);
  decode<std::int8_t>(coded.coarse, {code, coded.dimension, bytes});
  for (std::int64_t i = 0; i < length; ++i) values[i] -= double{coded.scale} * bytes[i];
  const double lost = std::sqrt(ordered_squares(values, length));
  std::copy_n(bytes, length, values);
  const auto upper_half = [](float value) { return (std::bit_cast<std::int32_t>(value) + 0xffff) >> 16; };
  if (!is_screened(placed.squares) || !products.can_sum(space, values))
    return {placed.bias, upper_half(unbounded)};
  return {placed.bias, upper_half(at_least(std::sqrt(placed.squares))) << 16 | upper_half(at_least(lost))};
}

void code_keys(Metric metric, const double* query, const CodedTiles& coded, std::span<const Place> places,
               float* scratch, double* keys) {
  for (const Place& place : places) fetch(code_at(coded, place.position), coded.exact.layout.bytes());
  while (!places.empty()) {
    const std::size_t count = std::min<std::size_t>(places.size(), decoded_together);
    const std::uint8_t* codes[decoded_together];
    for (std::size_t i = 0; i < count; ++i) codes[i] = code_at(coded, places[i].position);
    decode<float>(coded.exact, {{codes, count}, coded.dimension, scratch});
    for (std::size_t first = 0; first < count; first += rows_together) {
      const float* decoded[rows_together];
      const float* centroids[rows_together];
      for (int row = 0; row < rows_together; ++row) {
        const std::size_t i = std::min(first + row, count - 1);
        decoded[row] = scratch + i * decoded_pitch(coded.dimension);
        centroids[row] = coded.centroids + std::int64_t{places[i].list} * coded.exact.width;
      }
      const auto load = [&](int row, std::int64_t i) HWY_ATTR {
        return hn::Add(hn::LoadU(few_f32, centroids[row] + i), hn::LoadU(few_f32, decoded[row] + i));
      };
      double sums[rows_together];
      sum_floats(metric, query, widened_length(coded.dimension), load, sums);
      for (std::size_t i = first; i < std::min(count, first + rows_together); ++i)
        *keys++ = key_of(metric, sums[i - first], 0, 0);
    }
    places = places.subspan(count);
  }
}

// ---- Making tiles ----

/// From rows of `words` words of codes, to the words of a tile.
HWY_INLINE void transpose_words(const std::byte* rows, std::int64_t pitch, std::int64_t words,
                                std::uint32_t* HWY_RESTRICT out) {
  constexpr std::uint32_t offsets = 0x80808080U;
  std::int64_t word = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<std::uint32_t> four;
  for (; word + 4 <= words; word += 4) {
    for (int row = 0; row < tile_rows; row += 4) {
      const auto load = [&](int i) HWY_ATTR {
        const auto* bytes = reinterpret_cast<const std::uint8_t*>(rows) + (row + i) * pitch + 4 * word;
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
      std::memcpy(out + word * tile_rows + row, rows + row * pitch + 4 * word, 4);
      out[word * tile_rows + row] ^= offsets;
    }
  }
}

// Each of the three ways writes the words of `count` tiles, whose first row is at position `first`. `out` is
// where the first tile has them.

HWY_NOINLINE void expand_rows(const CodedTiles& coded, std::int64_t first, int count, std::byte* out,
                              std::size_t tile_bytes, std::byte* scratch) {
  for (; count > 0; --count, first += tile_rows, out += tile_bytes) {
    const std::uint8_t* codes[tile_rows];
    for (int row = 0; row < tile_rows; ++row) codes[row] = code_at(coded, first + row);
    decode<std::int8_t>(coded.coarse, {codes, coded.dimension, reinterpret_cast<std::int8_t*>(scratch)});
    transpose_words(scratch, decoded_pitch(coded.dimension), widened_length(coded.dimension) / 4,
                    reinterpret_cast<std::uint32_t*>(out));
  }
}

/// The tiles are whole. One word's table at a time is in the first-level cache.
HWY_NOINLINE void expand_words(const CodedTiles& coded, std::int64_t first, int count, std::byte* out,
                               std::size_t tile_bytes) {
  const std::size_t bytes = coded.coarse.layout.bytes();
  for (const ByteWord& word : coded.words) {
    const std::uint8_t* code = code_at(coded, first) + word.index;
    for (int tile = 0; tile < count; ++tile) {
      auto* to = reinterpret_cast<std::uint32_t*>(out + tile * tile_bytes);
#pragma GCC unroll 32
      for (int row = 0; row < tile_rows; ++row, code += bytes) {
        std::uint32_t value = word.words[*code];
        asm("" : "+r"(value), "+r"(code));  // or GCC builds vectors lane by lane
        to[row] = value;
      }
    }
    out += tile_rows * sizeof(std::uint32_t);
  }
}

#if HWY_TARGET != HWY_SCALAR
/// 16 bytes from `offset` of every fourth code, one in each block of a vector.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const std::uint8_t* const* codes, int offset) {
  if constexpr (hn::MaxLanes(Tag()) == 16) {
    return hn::LoadU(tag, *codes + offset);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, codes + hn::MaxLanes(Tag()) / 8, offset),
                       load_blocks(half, codes, offset));
  }
}

/// Two tiles, by byte shuffles. Each index of all their rows is first put in a vector, in the order that
/// interleaving four columns turns into that of the rows.
HWY_INLINE void expand_pair(const CodedTiles& coded, std::int64_t first, std::uint8_t* left,
                            std::uint8_t* right, std::uint8_t* indices) {
  const hn::ScalableTag<std::uint8_t> u8;
  const hn::ScalableTag<std::uint16_t> u16;
  constexpr int lanes = 2 * tile_rows;
  const std::uint8_t* codes[lanes];
  for (int row = 0; row < lanes; ++row) codes[row] = code_at(coded, first + row);
  const int bytes = coded.coarse.layout.bytes();
  for (int done = 0; done < bytes; done += 16) {
    const int offset = std::min(done, bytes - 16);
    std::array<hn::Vec<decltype(u8)>, 16> in;
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) in[i] = load_blocks(u8, codes + i / 4 * float_lanes + i % 4, offset);
#pragma GCC unroll 4
    for (int round = 0; round < 4; ++round) {  // four perfect shuffles transpose each block
      const auto before = in;
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) {
        in[2 * i] = hn::InterleaveLower(u8, before[i], before[i + 8]);
        in[2 * i + 1] = hn::InterleaveUpper(u8, before[i], before[i + 8]);
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) {
      hn::Store(hn::And(in[i], hn::Set(u8, 15)), u8, indices + 2 * (offset + i) * lanes);
      hn::Store(hn::ShiftRight<4>(in[i]), u8, indices + (2 * (offset + i) + 1) * lanes);
    }
  }
  const NibbleColumn* end = coded.columns.data() + coded.columns.size();
  for (const NibbleColumn* column = coded.columns.data(); column != end;
       column += 4, left += 2 * lanes, right += 2 * lanes) {
    const auto look_up = [&](int i) HWY_ATTR {
      return hn::TableLookupBytes(hn::LoadDup128(u8, column[i].bytes.data()),
                                  hn::Load(u8, indices + column[i].index * lanes));
    };
    const auto store = [&](auto first_pairs, auto second_pairs, std::uint8_t* to) HWY_ATTR {
      const auto low = hn::BitCast(u16, first_pairs);
      const auto high = hn::BitCast(u16, second_pairs);
      hn::Store(hn::BitCast(u8, hn::InterleaveLower(u16, low, high)), u8, to);
      hn::Store(hn::BitCast(u8, hn::InterleaveUpper(u16, low, high)), u8, to + lanes);
    };
    const std::array values = {look_up(0), look_up(1), look_up(2), look_up(3)};
    store(hn::InterleaveLower(u8, values[0], values[1]), hn::InterleaveLower(u8, values[2], values[3]), left);
    store(hn::InterleaveUpper(u8, values[0], values[1]), hn::InterleaveUpper(u8, values[2], values[3]),
          right);
  }
}

HWY_NOINLINE void expand_nibbles(const CodedTiles& coded, std::int64_t first, int count, std::byte* out,
                                 std::size_t tile_bytes, std::byte* scratch) {
  auto* words = reinterpret_cast<std::uint8_t*>(out);
  for (; count > 0; count -= 2, first += 2 * tile_rows, words += 2 * tile_bytes)
    expand_pair(coded, first, words, words + tile_bytes, reinterpret_cast<std::uint8_t*>(scratch));
}
#else
constexpr auto expand_nibbles = expand_rows;
#endif

void expand_codes(const CodedTiles& coded, std::int64_t first_tile, int count, std::byte* tiles,
                  std::byte* scratch) {
  const std::size_t tile_bytes = Products(coded.dimension).tile_bytes();
  const std::int64_t first = first_tile * tile_rows;
  fetch(coded.biases + first, count * tile_rows * sizeof(float));
  fetch(coded.lengths_and_losses + first, count * tile_rows * sizeof(float));
  std::byte* words = tiles + sizeof(TileTerms);
  if (!coded.columns.empty()) {
    expand_nibbles(coded, first, count, words, tile_bytes, scratch);
  } else if (!coded.words.empty() && first + count * tile_rows <= coded.rows) {
    expand_words(coded, first, count, words, tile_bytes);
  } else {
    expand_rows(coded, first, count, words, tile_bytes, scratch);
  }
  for (int row = 0; row < count * tile_rows; row += float_lanes) {
    auto& terms = *reinterpret_cast<TileTerms*>(tiles + row / tile_rows * tile_bytes);
    const int lane = row % tile_rows;
    const Words halves = hn::LoadU(i32, coded.lengths_and_losses + first + row);
    hn::Store(hn::Set(f32, coded.scale), f32, terms.scale + lane);
    hn::Store(hn::LoadU(f32, coded.biases + first + row), f32, terms.bias + lane);
    hn::Store(hn::BitCast(f32, hn::And(halves, hn::Set(i32, -0x10000))), f32, terms.length + lane);
    hn::Store(hn::BitCast(f32, hn::ShiftLeft<16>(halves)), f32, terms.lost + lane);
  }
}
