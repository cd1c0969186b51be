// What the writers of results share.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "nearcode/views.hpp"

namespace nearcode::datasets {

/// Refuses results of another shape than a writer was made for.
void require_shape(const Results& results, std::int64_t k, ElementType distance_type);

/// The ids as int32, or a refusal in the name of `path`.
std::vector<std::int32_t> narrow_ids(const std::filesystem::path& path, std::int64_t first_query,
                                     const Results& results);

}  // namespace nearcode::datasets
