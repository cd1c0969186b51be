#include "datasets/benchmark_file.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "datasets/file.hpp"
#include "datasets/hdf5.hpp"
#include "datasets/text/labels.hpp"

namespace nearcode::datasets {
namespace {

namespace fs = std::filesystem;

bool is_hdf5(const fs::path& path) {
  const std::optional<Format> format = format_of(locate(path).file);
  return format && format->family == Family::hdf5;
}

/// It is safe to print.
std::optional<std::string> attribute_of(const fs::path& path, const std::string& name) {
  const auto value = is_hdf5(path) ? hdf5::File(locate(path).file).attribute(name) : std::nullopt;
  return value ? std::optional(text::escape_controls(*value)) : std::nullopt;
}

}  // namespace

BenchmarkParts parts_of(const std::vector<fs::path>& files) {
  if (files.size() == 3) return {with_dataset(files[0], "train"), with_dataset(files[1], "test"), files[2]};
  if (files.size() == 1 && is_hdf5(files[0]) && locate(files[0]).dataset.empty()) {
    return parts_of({files[0], files[0], files[0]});
  }
  throw InvalidInput("expected one whole HDF5 file, or three files: the base, the queries and the truth");
}

fs::path with_dataset(const fs::path& path, const std::string& dataset) {
  const Location location = locate(path);
  return is_hdf5(path) && location.dataset.empty() ? fs::path(location.file.native() + ':' + dataset) : path;
}

std::optional<fs::path> beside_neighbors(const fs::path& path, const std::string& name) {
  const Location location = locate(with_dataset(path, "neighbors"));
  fs::path dataset = fs::path(location.dataset).relative_path();
  if (dataset.filename() != "neighbors") return {};
  dataset.replace_filename(name);
  if (std::ranges::count(hdf5::File(location.file).names(), dataset.native()) == 0) return {};
  return with_dataset(location.file, dataset);
}

std::optional<StatedMetric> stated_metric(const fs::path& path) {
  const std::optional<std::string> name = attribute_of(path, "distance");
  if (!name) return {};
  if (name == "angular" || name == "normalized") return StatedMetric{Metric::cosine};
  if (name == "ip") return StatedMetric{Metric::inner_product};
  if (name == "hamming") return StatedMetric{.metric = Metric::sqeuclidean, .is_hamming = true};
  try {
    return StatedMetric{parse_metric(*name)};
  } catch (const InvalidInput&) {
    refuse(
        locate(path).file,
        fmt::format(
            "its distance is '{}'; expected euclidean, angular, cosine, normalized, ip, manhattan or hamming",
            *name));
  }
}

RunNotes notes_of(const fs::path& path) {
  RunNotes notes{.tool = attribute_of(path, "algo"), .seconds = {}};
  if (const std::optional<fs::path> times = beside_neighbors(path, "times")) {
    const Location location = locate(*times);
    const hdf5::Dataset dataset = hdf5::File(location.file).dataset(location.dataset);
    if (dataset.rows() > max_rows / std::max<std::uint64_t>(dataset.columns(), 1))
      refuse(dataset.name(), fmt::format("it holds more than {} values", max_rows));
    notes.seconds.resize(dataset.rows() * dataset.columns());
    dataset.read(0, dataset.rows(), scalar_of(ElementType::float64), notes.seconds.data());
  }
  return notes;
}

}  // namespace nearcode::datasets
