#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "nearcode/error.hpp"

namespace nearcode::datasets {

/// A list of ids or labels, with all 64 bits of each: a .npy array of integers, or text with one on each
/// line.
NEARCODE_API std::vector<std::int64_t> read_integers(const std::filesystem::path& path);

/// A list of texts: every line as it stands, empty ones included.
NEARCODE_API std::vector<std::string> read_lines(const std::filesystem::path& path);

}  // namespace nearcode::datasets
