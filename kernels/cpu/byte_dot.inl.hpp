// Sums of products of bytes, four to a 32-bit lane. Part of kernels.cpp, once for each target.
//
// Highway 1.0.3 has no such operation. In each lane, `rows` holds four unsigned bytes and `query` four
// signed ones. Where `has_narrow_sums`, the first two products and the last two go to separate 16-bit sums.
// A pair of products must then fit int16, but the sums wrap, so only their final values must.

using WordTag = hn::RebindToSigned<FloatTag>;
using Words = hn::Vec<WordTag>;
constexpr WordTag i32;

constexpr bool has_narrow_sums = HWY_TARGET == HWY_AVX2;

HWY_INLINE Words add_products(Words sums, Words rows, Words query) {
#if HWY_TARGET == HWY_AVX3_DL
  // With the flags of Highway 1.0.3 the intrinsic is not available on 512 bits.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(rows.raw), "v"(query.raw));
  return sums;
#elif HWY_TARGET == HWY_AVX2
  // A panel takes all sixteen registers, and GCC spills some unless each product is added at once.
  __m256i products;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
      : "+x"(sums.raw), "=&x"(products)
      : "x"(rows.raw), "x"(query.raw));
  return sums;
#elif HWY_TARGET != HWY_SCALAR && (HWY_MAJOR > 1 || HWY_MINOR > 0 || HWY_PATCH >= 7)
  return hn::SumOfMulQuadAccumulate(i32, hn::BitCast(hn::Repartition<std::uint8_t, WordTag>(), rows),
                                    hn::BitCast(hn::Repartition<std::int8_t, WordTag>(), query), sums);
#else
  for (int shift = 0; shift < 32; shift += 8) {
    const Words row_byte = hn::And(hn::ShiftRightSame(rows, shift), hn::Set(i32, 255));
    sums = hn::Add(sums, hn::Mul(row_byte, hn::ShiftRight<24>(hn::ShiftLeftSame(query, 24 - shift))));
  }
  return sums;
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
