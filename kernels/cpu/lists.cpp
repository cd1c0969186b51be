// Compiles the kernels of lists once for each instruction set, and picks one at run time.
#include "kernels/cpu/lists.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <mutex>
#include <type_traits>

#include "kernels/cpu/targets.hpp"
#include "kernels/selection.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/lists.cpp"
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
#include "kernels/cpu/list_scan.inl.hpp"
#include "kernels/cpu/list_rows.inl.hpp"
#include "kernels/cpu/list_codes.inl.hpp"
// clang-format on

const ListKernels* target_list_kernels() {
  static constexpr ListKernels kernels{place_anchor, pack_listed_row, least_scale, measure_code, expand_codes,
                                       scan_list,    review,          row_keys,    code_keys};
  return &kernels;
}

}  // namespace
}  // namespace nearcode::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearcode::kernels::cpu {

HWY_EXPORT(target_list_kernels);

const ListKernels& best_list_kernels() { return *HWY_DYNAMIC_DISPATCH(target_list_kernels)(); }

}  // namespace nearcode::kernels::cpu
#endif
