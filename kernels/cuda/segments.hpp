// The kernels of kernels/segments.hpp, as the host calls them. Each only queues its work.
#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/segments.hpp"

namespace nearcode::kernels::cuda {

/// Adds the bits that it sets to `passing`, or subtracts those that it clears.
void mark_ids(Queue queue, const Marking& marking, int* passing);
void copy_rows(Queue queue, const RowCopy& copy);
void merge_lists(Queue queue, const Merge& merge);
void exclude_own_ids(Queue queue, const Exclusion& exclusion);

}  // namespace nearcode::kernels::cuda
