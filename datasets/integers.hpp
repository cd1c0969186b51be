#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "nearcode/error.hpp"

namespace nearcode::datasets {

/// A list of ids or labels, with all 64 bits of each: a .npy array of integers, or text with one on each
/// line.
NEARCODE_API std::vector<std::int64_t> read_integers(const std::filesystem::path& path);

}  // namespace nearcode::datasets
