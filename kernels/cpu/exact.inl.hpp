// Widening, and the float64 sums of kernels/distance.hpp. Part of kernels.cpp, once for each target.

using DoubleTag = hn::CappedTag<double, partial_sums>;
using Doubles = hn::Vec<DoubleTag>;
constexpr DoubleTag f64;
constexpr int double_lanes = hn::MaxLanes(f64);

// As many lanes of narrower types.
constexpr hn::Rebind<float, DoubleTag> few_f32;
constexpr hn::Rebind<std::int32_t, DoubleTag> few_i32;

template <class Tag>
HWY_INLINE auto sum_of(Tag tag, hn::Vec<Tag> vector) {
  return hn::GetLane(hn::SumOfLanes(tag, vector));
}

template <class Tag>
HWY_INLINE auto max_of(Tag tag, hn::Vec<Tag> vector) {
  return hn::GetLane(hn::MaxOfLanes(tag, vector));
}

/// With one rounding on every target, which Highway's MulAdd does not promise.
HWY_INLINE Doubles fused(Doubles left, Doubles right, Doubles sum) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(left, right, sum);
#else
  double lanes[3][double_lanes];
  hn::StoreU(left, f64, lanes[0]);
  hn::StoreU(right, f64, lanes[1]);
  hn::StoreU(sum, f64, lanes[2]);
  for (int i = 0; i < double_lanes; ++i) lanes[2][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return hn::LoadU(f64, lanes[2]);
#endif
}

/// The compiler vectorises this for the target. Returns whether every value is acceptable.
template <class T>
HWY_INLINE bool widen_values(const T* HWY_RESTRICT from, std::int64_t stride, std::int64_t count,
                             double* HWY_RESTRICT to) {
  int refused = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto value = widen(from[i * stride]);
    refused |= is_acceptable(value) ? 0 : -1;
    to[i] = value;
  }
  return refused == 0;
}

bool widen_vector(const Vectors& vectors, std::int64_t row, double* values) {
  const std::int64_t count = vectors.dimension;
  std::fill_n(values + widened_length(count) - partial_sums, partial_sums, 0.0);
  return with_elements(vectors.data, vectors.type, [&](const auto* data) HWY_ATTR {
    data += row * vectors.row_stride;
    return vectors.column_stride == 1 ? widen_values(data, 1, count, values)
                                      : widen_values(data, vectors.column_stride, count, values);
  });
}

/// Adds the upper half of the lanes to the lower until one is left.
template <class Tag>
HWY_INLINE double fold_lanes(Tag /*tag*/, hn::Vec<Tag> sums) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(Tag()) > 1) {
    const hn::Half<Tag> half;
    return fold_lanes(half, hn::Add(hn::LowerHalf(half, sums), hn::UpperHalf(half, sums)));
  }
#endif
  return hn::GetLane(sums);
}

// The four sums of kernels/distance.hpp, a vector at a time.

HWY_INLINE Doubles added(AddSquaredDifference /*add*/, Doubles sum, Doubles left, Doubles right) {
  const Doubles difference = hn::Sub(left, right);
  return fused(difference, difference, sum);
}

HWY_INLINE Doubles added(AddProduct /*add*/, Doubles sum, Doubles left, Doubles right) {
  return fused(left, right, sum);
}

HWY_INLINE Doubles added(AddAbsoluteDifference /*add*/, Doubles sum, Doubles left, Doubles right) {
  return hn::Add(sum, hn::Abs(hn::Sub(left, right)));
}

/// Beside 2^52 a whole number lies in the low bits, where it can be read or written.
HWY_INLINE Doubles added(AddDifferingBits /*add*/, Doubles sum, Doubles left, Doubles right) {
  const Doubles shifter = hn::Set(f64, 0x1p52);
  const Doubles bits = hn::Xor(hn::Add(left, shifter), hn::Add(right, shifter));
  const auto count = hn::PopulationCount(hn::BitCast(hn::RebindToUnsigned<DoubleTag>(), bits));
  return hn::Add(sum, hn::Sub(hn::Or(hn::BitCast(f64, count), shifter), shifter));
}

/// Several rows at once hide the latency of each one's chain of sums.
template <class Add, int count, class Load>
HWY_INLINE void sum_loaded(const double* query, const Load& load, std::int64_t length, double* out) {
  constexpr int parts = partial_sums / double_lanes;
  Doubles sums[count][parts];
  for (auto& row : sums) {
    for (Doubles& part : row) part = hn::Zero(f64);
  }
  for (std::int64_t first = 0; first < length; first += partial_sums) {
    for (int part = 0; part < parts; ++part) {
      const std::int64_t i = first + part * double_lanes;
      const Doubles left = hn::LoadU(f64, query + i);
      for (int row = 0; row < count; ++row) {
        sums[row][part] = added(Add(), sums[row][part], left, load(row, i));
      }
    }
  }
  for (int row = 0; row < count; ++row) {
    for (int half = parts / 2; half > 0; half /= 2) {
      for (int part = 0; part < half; ++part)
        sums[row][part] = hn::Add(sums[row][part], sums[row][part + half]);
    }
    out[row] = fold_lanes(f64, sums[row][0]);
  }
}

template <class Add, int count>
HWY_INLINE void sum_rows(const double* query, const double* rows, std::int64_t length, double* out) {
  const auto load = [&](int row, std::int64_t i) HWY_ATTR { return hn::LoadU(f64, rows + row * length + i); };
  sum_loaded<Add, count>(query, load, length, out);
}

template <class Add>
HWY_INLINE void sum_all_rows(const double* query, const double* rows, std::int64_t count, std::int64_t length,
                             double* out) {
  constexpr int together = std::min(double_lanes, 4);
  std::int64_t row = 0;
  for (; row + together <= count; row += together) {
    sum_rows<Add, together>(query, rows + row * length, length, out + row);
  }
  for (; row < count; ++row) sum_rows<Add, 1>(query, rows + row * length, length, out + row);
}

double ordered_product(const double* left, const double* right, std::int64_t length) {
  double sum = 0;
  sum_rows<AddProduct, 1>(left, right, length, &sum);
  return sum;
}

double ordered_squares(const double* values, std::int64_t length) {
  return ordered_product(values, values, length);
}

double exact_keys(Metric metric, Widened query, Widened rows, std::int64_t count, std::int64_t length,
                  double* keys) {
  with_sum_of(metric, [&](auto add) HWY_ATTR {
    sum_all_rows<decltype(add)>(query.values, rows.values, count, length, keys);
  });
  const bool is_cosine = metric == Metric::cosine;
  if (is_cosine || metric == Metric::inner_product) {
    for (std::int64_t row = 0; row < count; ++row) {
      keys[row] =
          key_of(metric, keys[row], is_cosine ? *query.squares : 0, is_cosine ? rows.squares[row] : 0);
    }
  }
  Doubles least = hn::Set(f64, HUGE_VAL);
  std::int64_t row = 0;
  for (; row + double_lanes <= count; row += double_lanes) least = hn::Min(least, hn::LoadU(f64, keys + row));
  for (; row < count; ++row) least = hn::Min(least, hn::Set(f64, keys[row]));
  return hn::GetLane(hn::MinOfLanes(f64, least));
}
