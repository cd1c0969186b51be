// Sums of products of bytes, four to a 32-bit lane. Part of kernels.cpp, once for each target.
//
// Highway 1.0.3 has no such operation. In each lane, a row holds four unsigned bytes and the query four
// signed ones. Where `has_narrow_sums`, the first two products and the last two go to separate 16-bit sums.
// A pair of products must then fit int16, but the sums wrap, so only their final values must.

using WordTag = hn::RebindToSigned<FloatTag>;
using Words = hn::Vec<WordTag>;
constexpr WordTag i32;

constexpr bool has_narrow_sums = HWY_TARGET == HWY_AVX2;

/// For a tile's two vectors of rows.
HWY_INLINE void add_products(Words left, Words right, Words query, Words (&sums)[tile_vectors]) {
#if HWY_TARGET == HWY_AVX3_DL || HWY_TARGET == HWY_AVX2
  auto left_sums = sums[0].raw;  // GCC keeps an array in memory if assembly writes to it
  auto right_sums = sums[1].raw;
#if HWY_TARGET == HWY_AVX3_DL
  // With the flags of Highway 1.0.3 the intrinsic is not available on 512 bits.
  asm("vpdpbusd %2, %1, %0" : "+v"(left_sums) : "v"(left.raw), "v"(query.raw));
  asm("vpdpbusd %2, %1, %0" : "+v"(right_sums) : "v"(right.raw), "v"(query.raw));
#else
  // From intrinsics GCC makes a schedule that is an eighth slower.
  auto codes = query.raw;
  __m256i products;
  asm("vpmaddubsw %2, %4, %3\n\tvpmaddubsw %2, %5, %2\n\tvpaddw %3, %0, %0\n\tvpaddw %2, %1, %1"
      : "+&x"(left_sums), "+&x"(right_sums), "+&x"(codes), "=&x"(products)
      : "x"(left.raw), "x"(right.raw));
#endif
  sums[0] = Words{left_sums};
  sums[1] = Words{right_sums};
#elif HWY_TARGET != HWY_SCALAR && (HWY_MAJOR > 1 || HWY_MINOR > 0 || HWY_PATCH >= 7)
  const hn::Repartition<std::uint8_t, WordTag> u8;
  const auto codes = hn::BitCast(hn::Repartition<std::int8_t, WordTag>(), query);
  sums[0] = hn::SumOfMulQuadAccumulate(i32, hn::BitCast(u8, left), codes, sums[0]);
  sums[1] = hn::SumOfMulQuadAccumulate(i32, hn::BitCast(u8, right), codes, sums[1]);
#else
  const Words byte = hn::Set(i32, 255);
  for (int shift = 0; shift < 32; shift += 8) {
    const Words code = hn::ShiftRight<24>(hn::ShiftLeftSame(query, 24 - shift));
    sums[0] = hn::Add(sums[0], hn::Mul(hn::And(hn::ShiftRightSame(left, shift), byte), code));
    sums[1] = hn::Add(sums[1], hn::Mul(hn::And(hn::ShiftRightSame(right, shift), byte), code));
  }
#endif
}

/// The lane whose sums start from these values.
constexpr std::int32_t starting_sums(std::int32_t of_first_pair, std::int32_t of_second_pair) {
  if (!has_narrow_sums) return of_first_pair + of_second_pair;
  return static_cast<std::int32_t>(static_cast<std::uint16_t>(of_first_pair) |
                                   static_cast<std::uint32_t>(of_second_pair) << 16U);
}

HWY_INLINE Words total_of(Words sums) {
#if HWY_TARGET == HWY_AVX2
  return Words{_mm256_madd_epi16(sums.raw, _mm256_set1_epi16(1))};
#else
  return sums;
#endif
}
