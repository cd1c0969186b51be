#include "engine/frame.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace nearcode::engine {
namespace {

double median(std::vector<double>& values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

double length(std::span<const double> vector) {
  return std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
}

/// The sample as the screen sees it: in float64, and normalised under cosine.
std::vector<std::vector<double>> placed_rows(const Vectors& sample, Metric metric) {
  std::vector<std::vector<double>> rows(sample.rows, std::vector<double>(sample.dimension));
  for (std::int64_t index = 0; index < sample.rows; ++index) {
    std::vector<double>& row = rows[index];
    kernels::with_elements(sample.slice(index, 1).data, sample.type, [&](const auto* values) {
      for (std::int64_t i = 0; i < sample.dimension; ++i)
        row[i] = kernels::widen(values[i * sample.column_stride]);
    });
    const double gain = kernels::place_row(metric, std::pow(length(row), 2)).gain;
    for (double& value : row) value *= gain;
  }
  return rows;
}

}  // namespace

Vectors frame_sample(const Vectors& rows) {
  // The medians are much of the time that a small index takes to build.
  const std::int64_t wanted =
      std::clamp<std::int64_t>(std::min(32'768 / rows.dimension, rows.rows / 256), 31, 127);
  Vectors sample = rows.slice(0, std::min(rows.rows, wanted));
  if (sample.rows > 0) sample.row_stride *= rows.rows / sample.rows;
  return sample;
}

CentredFrame choose_frame(const Vectors& sample, Metric metric, bool keep_bytes_whole) {
  CentredFrame chosen{.frame = {.metric = metric, .dimension = static_cast<int>(sample.dimension)},
                      .centre = std::vector<double>(sample.dimension)};
  if (sample.rows == 0) return chosen;
  auto& [frame, centre] = chosen;
  std::vector<std::vector<double>> rows = placed_rows(sample, metric);

  bool whole = keep_bytes_whole && metric != Metric::cosine;
  double lowest = 0;
  double highest = 0;
  std::vector<double> column(rows.size());
  for (std::size_t i = 0; i < centre.size(); ++i) {
    std::ranges::transform(rows, column.begin(), [&](const auto& row) { return row[i]; });
    for (const double value : column) {
      whole = whole && value == std::rint(value);
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    }
    // Unless the rows are finer, the centre is exact in float32, where some kernels subtract it.
    centre[i] = sample.type == ElementType::float64 ? median(column) : static_cast<float>(median(column));
  }

  // Whole numbers about a whole centre stay whole. Where the medians could push a byte out of int8's range,
  // the middle of that range takes their place.
  frame.bytes = whole && highest - lowest <= 255 && (lowest >= 0 || (lowest >= -128 && highest <= 127));
  if (frame.bytes && highest - lowest > 63) std::ranges::fill(centre, lowest >= 0 ? 128 : 0);
  if (length(centre) < 0x1p-400) std::ranges::fill(centre, 0);
  frame.centre_length = length(centre);

  std::vector<double> distances;
  for (std::vector<double>& row : rows) {
    std::ranges::transform(row, centre, row.begin(), std::minus());
    if (const double distance = length(row); distance > 0) distances.push_back(distance);
  }
  if (!distances.empty()) frame.unit = kernels::power_of_two_above(std::max(median(distances), 0x1p-400));
  return chosen;
}

}  // namespace nearcode::engine
