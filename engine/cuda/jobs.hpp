// The GPU's side of the work that is written once for any site. The headers named below describe it.
#pragma once

#include "engine/site.hpp"
#include "kernels/codecs/jobs.hpp"
#include "kernels/kmeans/tasks.hpp"
#include "kernels/segments.hpp"
#include "kernels/selection.hpp"

namespace nearcode::engine::cuda {

// engine/codec_jobs.hpp and engine/kmeans_tasks.hpp
void run_codec_job(const Site& site, const kernels::codecs::Job& job);
void run_kmeans_task(const Site& site, const kernels::kmeans::Task& task);

// engine/segments.hpp
void mark_ids(const Site& site, const kernels::Marking& marking, int* passing);
void copy_rows(const Site& site, const kernels::RowCopy& copy);
void merge_lists(const Site& site, const kernels::Merge& merge);
void exclude_own_ids(const Site& site, const kernels::Exclusion& exclusion);

// engine/row_lists.hpp
std::int32_t list_passing(const Site& site, kernels::RowList rows, const std::uint32_t* mask,
                          std::int32_t* to);
void mark_rows(const Site& site, kernels::RowList rows, std::uint32_t* mask, std::int64_t words);
void gather_rows(const Site& site, const Vectors& from, kernels::RowList rows, void* to);
void rename_rows(const Site& site, kernels::RowList rows, std::int64_t* ids, std::int64_t count);

}  // namespace nearcode::engine::cuda
