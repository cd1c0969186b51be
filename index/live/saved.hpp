#pragma once

#include <filesystem>

#include "nearcode/index.hpp"

namespace nearcode::live {

/// What a saved index's properties say.
struct SavedIndex {
  std::int64_t rows = 0;
  std::int64_t dimension = 0;
  ElementType type = ElementType::float32;
  Metric metric = Metric::sqeuclidean;
  std::int64_t highest_id = -1;
  bool has_labels = false;

  // Of an approximate index.
  std::int64_t lists = 0;
  std::optional<CodecSpec> codec = {};
  bool keeps_rows = true;
  Tuning tuning = {};
  std::int64_t measured_rows = 0;
  std::uint64_t seed = 0;

  [[nodiscard]] bool is_approximate() const { return lists > 0 || codec; }
};

/// Checks the whole file, and builds nothing.
NEARCODE_API SavedIndex describe_saved(const Context& context, const std::filesystem::path& path);

}  // namespace nearcode::live
