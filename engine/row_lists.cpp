#include "engine/row_lists.hpp"

#include <algorithm>
#include <cstring>

#include "engine/copy.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/cuda/jobs.hpp"

namespace nearcode::engine {

using kernels::mask_word_rows;
using kernels::RowList;

std::int32_t list_passing(const Site& site, RowList rows, const std::uint32_t* mask, std::int32_t* to) {
  if (site.device().is_cuda()) return cuda::list_passing(site, rows, mask, to);
  std::int32_t count = 0;
  for (std::int32_t column = 0; column < rows.count; ++column) {
    if (rows.rows == nullptr && mask[column / mask_word_rows] == 0) {
      column |= mask_word_rows - 1;
    } else if (kernels::passes(mask, rows[column])) {
      to[count++] = rows[column];
    }
  }
  return count;
}

void mark_rows(const Site& site, RowList rows, std::uint32_t* mask, std::int64_t words) {
  if (site.device().is_cuda()) return cuda::mark_rows(site, rows, mask, words);
  std::fill_n(mask, words, 0);
  for (std::int32_t column = 0; column < rows.count; ++column)
    mask[rows[column] / mask_word_rows] |= 1U << rows[column] % mask_word_rows;
}

Vectors gather_rows(const Site& site, const Vectors& from, RowList rows, void* to) {
  const Vectors gathered(to, from.type, rows.count, from.dimension, site.device());
  if (rows.count == 0) return gathered;
  if (site.device().is_cuda()) {
    cuda::gather_rows(site, from, rows, to);
    return gathered;
  }
  const std::size_t bytes = row_bytes(from);
  cpu::Workers(site.threads())
      .split(rows.count, 20.0 * static_cast<double>(bytes + 128), [&](cpu::Range part, int /*worker*/) {
        for (std::int64_t column = part.first; column < part.end; ++column)
          std::memcpy(static_cast<std::byte*>(to) + column * bytes, from.slice(rows[column], 1).data, bytes);
      });
  return gathered;
}

void rename_rows(const Site& site, RowList rows, std::int64_t* ids, std::int64_t count) {
  if (site.device().is_cuda()) return cuda::rename_rows(site, rows, ids, count);
  std::transform(ids, ids + count, ids, [&](std::int64_t id) { return id < 0 ? id : rows[id]; });
}

}  // namespace nearcode::engine
