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

/// Leaves the lesser value of each column in `low`. It has no branches, and is vectorised.
void exchange(std::span<double> low, std::span<double> high) {
  for (std::size_t i = 0; i < low.size(); ++i) {
    const double left = low[i];
    const double right = high[i];
    low[i] = std::min(left, right);
    high[i] = std::max(left, right);
  }
}

/// Sorts all the columns at once, by Batcher's merge exchange.
std::vector<double> column_medians(std::vector<std::vector<double>> rows) {
  const std::size_t count = rows.size();
  for (std::size_t run = 1; run < count; run *= 2) {
    for (std::size_t gap = run; gap > 0; gap /= 2) {
      for (std::size_t low = 0; low + gap < count; ++low) {
        const bool in_one_merge = (low ^ (low + gap)) < 2 * run;
        if (in_one_merge && (low & gap) == (gap == run ? 0 : gap)) exchange(rows[low], rows[low + gap]);
      }
    }
  }
  return rows[count / 2];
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
  for (std::size_t row = 0; whole && row < rows.size(); ++row) {
    const auto [least, most] = std::ranges::minmax(rows[row]);
    lowest = std::min(lowest, least);
    highest = std::max(highest, most);
    whole = highest - lowest <= 255 &&
            std::ranges::all_of(rows[row], [](double value) { return value == static_cast<int>(value); });
  }
  centre = column_medians(rows);
  // Unless the rows are finer, the centre is exact in float32, where some kernels subtract it.
  if (sample.type != ElementType::float64) {
    for (double& value : centre) value = static_cast<float>(value);
  }

  // Whole numbers about a whole centre stay whole. Where the medians could push a byte out of int8's range,
  // the middle of that range takes their place.
  frame.bytes = whole && (lowest >= 0 || (lowest >= -128 && highest <= 127));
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
