// Lists of rows, and what is made from them, on either kind of site. Every pointer is to the site's memory.
#pragma once

#include "engine/site.hpp"
#include "kernels/selection.hpp"

namespace nearcode::engine {

/// Writes those of `rows` that pass `mask` to `to`, in order, and returns how many they are. It waits.
std::int32_t list_passing(const Site& site, kernels::RowList rows, const std::uint32_t* mask,
                          std::int32_t* to);

/// Writes the mask that `rows` alone pass.
void mark_rows(const Site& site, kernels::RowList rows, std::uint32_t* mask, std::int64_t words);

/// Copies the listed ones of `from`, whose column stride is 1, to dense rows, and returns the view of those.
Vectors gather_rows(const Site& site, const Vectors& from, kernels::RowList rows, void* to);

/// Replaces each id, unless it is padding, by that column of `rows`.
void rename_rows(const Site& site, kernels::RowList rows, std::int64_t* ids, std::int64_t count);

}  // namespace nearcode::engine
