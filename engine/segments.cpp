#include "engine/segments.hpp"

#include <array>
#include <atomic>
#include <span>

#include "engine/cuda/jobs.hpp"

namespace nearcode::engine {

void mark_ids(const Site& site, const kernels::Marking& marking, int* passing) {
  if (site.device().is_cuda()) return cuda::mark_ids(site, marking, passing);
  constexpr int step = 8192;
  site.threads().for_each_run(marking.count, step, [&](std::int64_t first, std::int64_t end) {
    std::array<std::int32_t, step> rows;
    marking.of_rows.find(marking.ids + first, static_cast<int>(end - first), rows.data());
    int changed = 0;
    for (const std::int32_t row : std::span(rows).first(end - first)) {
      if (!kernels::is_live(marking.live, row)) continue;
      const std::atomic_ref word(marking.bits[row / kernels::mask_word_rows]);
      const std::uint32_t bit = kernels::bit_of(row);
      changed += static_cast<int>(((marking.sets ? ~word.fetch_or(bit) : word.fetch_and(~bit)) & bit) != 0);
    }
    std::atomic_ref(*passing).fetch_add(marking.sets ? changed : -changed);
  });
}

void copy_rows(const Site& site, const kernels::RowCopy& copy) {
  if (site.device().is_cuda()) return cuda::copy_rows(site, copy);
  const std::int64_t step = divide_up<std::int64_t>(1 << 16, copy.sources[0].dimension);
  site.threads().for_each_run(copy.count, step, [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t row = first; row < end; ++row) copy.copy(row, 0, 1);
  });
}

void merge_lists(const Site& site, const kernels::Merge& merge) {
  if (site.device().is_cuda()) return cuda::merge_lists(site, merge);
  const std::int64_t step = divide_up<std::int64_t>(4096, merge.columns);
  site.threads().for_each_run(merge.results.queries, step, [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t query = first; query < end; ++query) {
      for (std::int64_t column = 0; column < merge.columns; ++column) merge.place(query, column);
    }
  });
}

void exclude_own_ids(const Site& site, const kernels::Exclusion& exclusion) {
  if (site.device().is_cuda()) return cuda::exclude_own_ids(site, exclusion);
  const std::int64_t step = divide_up<std::int64_t>(1 << 16, exclusion.to.k);
  site.threads().for_each_run(exclusion.to.queries, step, [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t query = first; query < end; ++query) exclusion.copy(query, 0, 1);
  });
}

}  // namespace nearcode::engine
