// Compiles the codecs' jobs once for each instruction set, and picks one at run time.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>

#include "kernels/codecs/jobs.hpp"
#include "kernels/cpu/targets.hpp"
#include "nearcode/codec.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/codecs.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nearcode::kernels::codecs::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// clang-format off
#include "kernels/cpu/multiply.inl.hpp"
#include "kernels/cpu/sparse_multiply.inl.hpp"
#include "kernels/cpu/choices.inl.hpp"
// clang-format on

/// A copy of the step is one that no store can change, so its loops can be vectorised.
template <class Step>
HWY_NOINLINE HWY_FLATTEN void run_items(const Step& shared, std::int64_t first, std::int64_t end) {
  const Step step = shared;
  for (std::int64_t item = first; item < end; ++item) step(item, Lanes<1>{0});
}

void run_items(const Multiply& job, std::int64_t first, std::int64_t end) {
  const std::int64_t end_row = std::min(end * Multiply::item_rows, job.left.rows);
  Multiply block = job;
  for (std::int64_t row = first * Multiply::item_rows; row < end_row; row += block.left.rows) {
    // Each block copies the whole right matrix, which a few rows left over would not repay.
    const std::int64_t rows = end_row - row < 2 * block_rows ? end_row - row : block_rows;
    block.left = part_of(job.left, row, 0, rows, job.left.columns);
    block.out = part_of(job.out, row, 0, rows, job.out.columns);
    const std::int64_t strips = job.right.columns / strip_columns;
    const bool skips = job.may_skip_zeros && strips > 0 && is_sparse(block.left);
    if (skips) multiply_sparse(block, strips);
    multiply_dense(block, skips ? strips * strip_columns : 0);
  }
}

void run_items(const SumByIndex& job, std::int64_t first, std::int64_t end) {
  const std::int64_t dimension = job.rows.columns;
  for (std::int64_t item = first; item < end; ++item) {
    const auto book = static_cast<int>(item / job.parts());
    const std::int64_t column = item % job.parts() * SumByIndex::item_columns;
    const std::int64_t width = std::min(SumByIndex::item_columns, dimension - column);
    float* sums = job.sums + book * (job.codewords * dimension) + column;
    int* counts = job.counts + std::int64_t{book} * job.codewords;
    for (int index = 0; index < job.codewords; ++index) std::fill_n(sums + index * dimension, width, 0.0F);
    if (column == 0) std::fill_n(counts, job.codewords, 0);
    for (std::int64_t row = 0; row < job.rows.rows; ++row) {
      const std::int64_t index = index_at(job.indices, book, row);
      const float* values = &job.rows(row, column);
      float* HWY_RESTRICT sum = sums + index * dimension;
      for (std::int64_t i = 0; i < width; ++i) sum[i] += values[i];
      if (column == 0) ++counts[index];
    }
  }
}

void run_job(const Job& job, std::int64_t first, std::int64_t end) {
  std::visit([&](const auto& chosen) HWY_ATTR { run_items(chosen, first, end); }, job);
}

}  // namespace
}  // namespace nearcode::kernels::codecs::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearcode::kernels::codecs {

HWY_EXPORT(run_job);

void run_on_cpu(const Job& job, std::int64_t first, std::int64_t end) {
  HWY_DYNAMIC_DISPATCH(run_job)(job, first, end);
}

}  // namespace nearcode::kernels::codecs
#endif
