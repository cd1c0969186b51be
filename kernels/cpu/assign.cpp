// Each SIMD lane belongs to one row, and the codewords' values are broadcast. A *run* of codewords is scored
// into the cache, and then looked through for those near its best.
#include "kernels/cpu/assign.hpp"

#include <algorithm>

#include "kernels/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/assign.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nearcode::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> f32;
constexpr hn::ScalableTag<std::int32_t> i32;
using Floats = hn::Vec<decltype(f32)>;
using Integers = hn::Vec<decltype(i32)>;

constexpr int lanes = hn::MaxLanes(f32);
constexpr int parts = 2;
constexpr int tile_rows = parts * lanes;
constexpr int group = ScreenedCodebook::group;
constexpr int run_codes = 128;

/// A tally adds this and its place for each codeword near the best of a run.
constexpr std::int32_t one_more = 1 << 16;

/// Centres and transposes the rows from `first` into `tile`, repeating the last if they run out.
template <class T>
HWY_INLINE void load_tile(const T* values, const Vectors& rows, std::int64_t first, const float* centre,
                          float* HWY_RESTRICT tile) {
  for (int place = 0; place < tile_rows; ++place) {
    const T* row = values + std::min(first + place, rows.rows - 1) * rows.row_stride;
    // Where heads are runs of the same rows, the next ones follow. No hardware foresees that for so many
    // rows.
    __builtin_prefetch(reinterpret_cast<const std::byte*>(row + rows.dimension) + 64, 0, 2);
    for (std::int64_t i = 0; i < rows.dimension; ++i)
      tile[i * tile_rows + place] = static_cast<float>(widen(row[i * rows.column_stride]) - centre[i]);
  }
}

/// Writes the values of `groups` groups as [codeword][row], and raises `best` to their largest.
HWY_INLINE void score_run(const float* tile, std::int64_t dimension, const float* codewords,
                          std::int64_t groups, float* HWY_RESTRICT scores, Floats (&best)[parts]) {
  for (; groups > 0; --groups, scores += group * tile_rows) {
    Floats sums[group][parts];
#pragma GCC unroll 4
    for (int i = 0; i < group; ++i) sums[i][0] = sums[i][1] = hn::Set(f32, codewords[i]);
    codewords += group;
#pragma GCC unroll 2
    for (const float* column = tile; column != tile + dimension * tile_rows; column += tile_rows) {
      const Floats left = hn::LoadU(f32, column);
      const Floats right = hn::LoadU(f32, column + lanes);
#pragma GCC unroll 4
      for (int i = 0; i < group; ++i) {
        const Floats value = hn::Set(f32, codewords[i]);
        sums[i][0] = hn::MulAdd(left, value, sums[i][0]);
        sums[i][1] = hn::MulAdd(right, value, sums[i][1]);
      }
      codewords += group;
    }
#pragma GCC unroll 2
    for (int part = 0; part < parts; ++part) {
#pragma GCC unroll 4
      for (int i = 0; i < group; ++i) hn::Store(sums[i][part], f32, scores + i * tile_rows + part * lanes);
      best[part] = hn::Max(
          best[part], hn::Max(hn::Max(sums[0][part], sums[1][part]), hn::Max(sums[2][part], sums[3][part])));
    }
  }
}

/// The state of one vector of rows.
class Race {
 public:
  void start(const ScreenedCodebook& codebook, const float* columns) {
    Floats sum = hn::Zero(f32);
    for (std::size_t i = 0; i < codebook.centre.size(); ++i) {
      const Floats column = hn::LoadU(f32, columns + i * tile_rows);
      sum = hn::MulAdd(column, column, sum);
    }
    HWY_ALIGN float squares[lanes];
    HWY_ALIGN float scales[lanes];
    HWY_ALIGN float shifts[lanes];
    hn::Store(sum, f32, squares);
    const AssignBound bound = codebook.bound;
    const float reach = codebook.reach;
    for (int lane = 0; lane < lanes; ++lane) {
      const AssignEnds ends = bound.ends(AssignBound::length(squares[lane]), reach);
      scales[lane] = ends.lower_scale;
      shifts[lane] = ends.cut(0);
    }
    scale_ = hn::Load(f32, scales);
    shift_ = hn::Load(f32, shifts);
    best_ = second_ = hn::Set(f32, -HUGE_VALF);
    tally_ = first_ = hn::Zero(i32);
  }

  HWY_INLINE void add_run(const float* scores, std::int64_t count, std::int64_t first, Floats best) {
    const auto leads = hn::RebindMask(i32, hn::Gt(best, best_));
    second_ = hn::Max(second_, hn::Min(best_, best));
    best_ = hn::Max(best_, best);
    if (hn::AllFalse(i32, leads)) return;
    const Floats cut = hn::MulAdd(best, scale_, shift_);
    Integers tally = hn::Zero(i32);
    Integers mark = hn::Set(i32, one_more);
#pragma GCC unroll 4
    for (std::int64_t place = 0; place < count; ++place, mark = hn::Add(mark, hn::Set(i32, 1))) {
      const auto is_near = hn::Gt(hn::Load(f32, scores + place * tile_rows), cut);
      tally = hn::Add(tally, hn::IfThenElseZero(hn::RebindMask(i32, is_near), mark));
    }
    tally_ = hn::IfThenElse(leads, tally, tally_);
    first_ = hn::IfThenElse(leads, hn::Set(i32, static_cast<std::int32_t>(first)), first_);
  }

  /// A row that cannot be screened has a cut of NaN, and so nothing in its tally.
  HWY_INLINE void finish(std::int32_t* codes) const {
    const auto is_alone = hn::Eq(hn::ShiftRight<16>(tally_), hn::Set(i32, 1));
    const auto is_clear = hn::RebindMask(i32, hn::Le(second_, hn::MulAdd(best_, scale_, shift_)));
    const Integers code = hn::Add(first_, hn::Sub(tally_, hn::Set(i32, one_more)));
    hn::StoreU(hn::IfThenElse(hn::And(is_alone, is_clear), code, hn::Set(i32, in_doubt)), i32, codes);
  }

 private:
  Floats scale_;
  Floats shift_;
  Floats best_;
  Floats second_;  ///< the best of the other runs
  Integers tally_;
  Integers first_;  ///< of the best run
};

void screen_rows(const ScreenedCodebook& codebook, const Vectors& rows, std::int32_t* codes) {
  std::vector<float> tile(rows.dimension * tile_rows);
  HWY_ALIGN float scores[run_codes * tile_rows];
  for (std::int64_t first = 0; first < rows.rows; first += tile_rows) {
    with_elements(rows.data, rows.type, [&](const auto* values) HWY_ATTR {
      load_tile(values, rows, first, codebook.centre.data(), tile.data());
    });
    Race races[parts];
    for (int part = 0; part < parts; ++part) races[part].start(codebook, tile.data() + part * lanes);
    for (std::int64_t code = 0; code < codebook.groups * group; code += run_codes) {
      const std::int64_t groups = std::min<std::int64_t>(run_codes / group, codebook.groups - code / group);
      Floats best[parts] = {hn::Set(f32, -HUGE_VALF), hn::Set(f32, -HUGE_VALF)};
      score_run(tile.data(), rows.dimension, codebook.values.data() + code * (rows.dimension + 1), groups,
                scores, best);
      for (int part = 0; part < parts; ++part)
        races[part].add_run(scores + part * lanes, groups * group, code, best[part]);
    }
    std::int32_t found[tile_rows];
    for (int part = 0; part < parts; ++part) races[part].finish(found + part * lanes);
    std::copy_n(found, std::min<std::int64_t>(tile_rows, rows.rows - first), codes + first);
  }
}

}  // namespace
}  // namespace nearcode::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearcode::kernels::cpu {

HWY_EXPORT(screen_rows);

ScreenedCodebook::ScreenedCodebook(const Vectors& codebook, Metric metric)
    : bound(metric, codebook.dimension, false),
      groups(divide_up<std::int64_t>(codebook.rows, group)),
      centre(codebook.dimension),
      values(groups * group * (codebook.dimension + 1)) {
  const std::int64_t dimension = codebook.dimension;
  for (std::int64_t i = 0; i < dimension; ++i) centre[i] = assign_centre(metric, codebook, i);
  for (std::int64_t code = 0; code < groups * group; ++code) {
    float* bias = values.data() + code / group * group * (dimension + 1) + code % group;
    *bias = -HUGE_VALF;
    if (code >= codebook.rows) continue;
    float squares = 0;
    with_elements(codebook.slice(code, 1).data, codebook.type, [&](const auto* given) {
      for (std::int64_t i = 0; i < dimension; ++i) {
        const auto value = static_cast<float>(widen(given[i * codebook.column_stride]) - centre[i]);
        bias[(i + 1) * group] = value;
        squares += value * value;
      }
    });
    *bias = bound.bias(squares);
    reach = std::max(reach, bound.reach(squares));
    if (metric != Metric::cosine) continue;
    const float gain = 1 / std::sqrt(squares);
    for (std::int64_t i = 0; i < dimension; ++i) bias[(i + 1) * group] *= gain;
  }
}

void screen_nearest(const ScreenedCodebook& codebook, const Vectors& rows, std::int32_t* codes) {
  HWY_DYNAMIC_DISPATCH(screen_rows)(codebook, rows, codes);
}

}  // namespace nearcode::kernels::cpu
#endif
