// Compiles the dense kernels once for each instruction set, and picks one at run time.
#include "kernels/cpu/dense.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <type_traits>

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/targets.hpp"
#include "nearcode/pairwise.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// After highway.h, which it builds on.
#include <hwy/contrib/dot/dot-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearcode::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
T dot_product(const T* left, const T* right, std::int64_t length) {
  if constexpr (HWY_TARGET == HWY_SCALAR) return std::transform_reduce(left, left + length, right, T{0});
  return hn::Dot::Compute<0>(hn::ScalableTag<T>(), left, right, length);
}

// clang-format off
#include "kernels/cpu/panels.inl.hpp"
#include "kernels/cpu/thin.inl.hpp"
#include "kernels/cpu/tiles.inl.hpp"
// clang-format on

/// A crew of one.
class Core {
 public:
  explicit Core(const Context& context) : context_(context) {}

  static constexpr int member() { return 0; }
  static constexpr int size() { return 1; }
  static void meet() {}
  static bool any(bool flag) { return flag; }
  static double dot(const double* left, const double* right, int length) {
    return dot_product(left, right, length);
  }

  static void add_multiple(double share, const double* HWY_RESTRICT from, double* HWY_RESTRICT to,
                           int length) {
    for (int i = 0; i < length; ++i)
      to[i] = HWY_NATIVE_FMA ? std::fma(share, from[i], to[i]) : share * from[i] + to[i];
  }

  void did(int operations) {
    constexpr std::int64_t between_polls = 10'000'000;
    operations_ += operations;
    if (operations_ < between_polls) return;
    operations_ = 0;
    context_.throw_if_cancelled();
  }

 private:
  const Context& context_;
  std::int64_t operations_ = 0;
};

/// Flattened, so that the shared code is compiled for this target.
HWY_FLATTEN void fit_models(const Context& context, const Models& models, std::int64_t first,
                            std::int64_t end, const FitLayout& layout, double* workspace) {
  Core core(context);
  for (std::int64_t model = first; model < end; ++model) Fit(core, layout, workspace).run(models, model);
}

const DenseKernels* target_dense_kernels() {
  static const DenseKernels kernels{compute_tile, fit_models};
  return &kernels;
}

}  // namespace
}  // namespace nearcode::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearcode::kernels::cpu {

HWY_EXPORT(target_dense_kernels);

const DenseKernels& best_dense_kernels() { return *HWY_DYNAMIC_DISPATCH(target_dense_kernels)(); }

}  // namespace nearcode::kernels::cpu
#endif
