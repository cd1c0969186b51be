// Compiles the kernels once for each instruction set, and picks one at run time.
#include "kernels/cpu/kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <mutex>
#include <type_traits>

#include "kernels/cpu/targets.hpp"
#include "kernels/difference_bound.hpp"
#include "kernels/selection.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nearcode::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Each builds on those before it.
// clang-format off
#include "kernels/cpu/exact.inl.hpp"
#include "kernels/cpu/scan.inl.hpp"
#include "kernels/cpu/byte_dot.inl.hpp"
#include "kernels/cpu/products.inl.hpp"
#include "kernels/cpu/differences.inl.hpp"
// clang-format on

const Kernels* target_kernels() {
  static constexpr TiledScreen<Products> products;
  static constexpr TiledScreen<Differences<Metric::sqeuclidean>> differences;
  static constexpr TiledScreen<Differences<Metric::manhattan>> absolute_differences;
  static constexpr TiledScreen<Differences<Metric::hamming>> differing_bits;
  static const Kernels kernels{
      hwy::TargetName(HWY_TARGET), tile_rows,      panel_queries, products,        differences,
      absolute_differences,        differing_bits, widen_vector,  ordered_squares, exact_keys};
  return &kernels;
}

}  // namespace
}  // namespace nearcode::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearcode::kernels::cpu {

HWY_EXPORT(target_kernels);

const Kernels& best_kernels() { return *HWY_DYNAMIC_DISPATCH(target_kernels)(); }

}  // namespace nearcode::kernels::cpu
#endif
