#pragma once

#include <filesystem>

#include "nearcode/context.hpp"

namespace nearcode::live {

/// What a saved index's properties say.
struct SavedIndex {
  std::int64_t rows = 0;
  std::int64_t dimension = 0;
  ElementType type = ElementType::float32;
  Metric metric = Metric::sqeuclidean;
  std::int64_t highest_id = -1;
  bool has_labels = false;
};

/// Checks the whole file, and builds nothing.
NEARCODE_API SavedIndex describe_saved(const Context& context, const std::filesystem::path& path);

}  // namespace nearcode::live
