// The names that ann-benchmarks and VIBE use in their HDF5 files, of sets and of results.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "nearcode/types.hpp"

namespace nearcode::datasets {

struct BenchmarkParts {
  std::filesystem::path base;
  std::filesystem::path queries;
  std::filesystem::path truth;
};

/// `files` is one HDF5 file with all three, or a name for each.
NEARCODE_API BenchmarkParts parts_of(const std::vector<std::filesystem::path>& files);

/// `path`, with `dataset` added if it is an HDF5 file and names none.
std::filesystem::path with_dataset(const std::filesystem::path& path, const std::string& dataset);

/// The dataset `name` that goes with the `neighbors` at `path`, if they are in an HDF5 file that has it.
std::optional<std::filesystem::path> beside_neighbors(const std::filesystem::path& path,
                                                      const std::string& name);

struct StatedMetric {
  Metric metric;
  bool is_hamming = false;  ///< `metric` then applies to rows with a column for each bit
};

/// From the attribute `distance`, if `path` is an HDF5 file that has it. Refuses one that nearcode lacks.
NEARCODE_API std::optional<StatedMetric> stated_metric(const std::filesystem::path& path);

struct RunNotes {
  std::optional<std::string> tool;
  std::vector<double> seconds;  ///< for each query; of a batch, all are its mean
};

/// What a file of results says besides its neighbours. Only HDF5 says anything.
NEARCODE_API RunNotes notes_of(const std::filesystem::path& path);

}  // namespace nearcode::datasets
