// Runs the arithmetic of kernels/segments.hpp on a site. All arrays are in memory that it can read, and on a
// GPU none is empty.
#pragma once

#include "engine/site.hpp"
#include "kernels/segments.hpp"

namespace nearcode::engine {

/// Adds the bits that it sets to `passing`, or subtracts those that it clears.
void mark_ids(const Site& site, const kernels::Marking& marking, int* passing);
void copy_rows(const Site& site, const kernels::RowCopy& copy);
void merge_lists(const Site& site, const kernels::Merge& merge);
void exclude_own_ids(const Site& site, const kernels::Exclusion& exclusion);

}  // namespace nearcode::engine
