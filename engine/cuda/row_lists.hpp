// engine/row_lists.hpp on a GPU.
#pragma once

#include "engine/site.hpp"
#include "kernels/selection.hpp"

namespace nearcode::engine::cuda {

std::int32_t list_passing(const Site& site, kernels::RowList rows, const std::uint32_t* mask,
                          std::int32_t* to);
void mark_rows(const Site& site, kernels::RowList rows, std::uint32_t* mask, std::int64_t words);
void gather_rows(const Site& site, const Vectors& from, kernels::RowList rows, void* to);
void rename_rows(const Site& site, kernels::RowList rows, std::int64_t* ids, std::int64_t count);

}  // namespace nearcode::engine::cuda
