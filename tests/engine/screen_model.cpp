#include "tests/engine/screen_model.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kernels/difference_bound.hpp"
#include "tests/support/table.hpp"

namespace nearcode::tests {
namespace {

double product(const Vector& left, const Vector& right) {
  return kernels::ordered_sum(kernels::AddProduct{}, left.data(), right.data(), std::ssize(left));
}

Vector centred(const Vector& vector, kernels::Placement placement, const Vector& centre, double unit) {
  Vector result(vector.size());
  for (std::size_t i = 0; i < vector.size(); ++i) result[i] = placement(vector[i], centre[i]) / unit;
  return result;
}

double peak(const Vector& vector) {
  return std::fabs(std::ranges::max(vector, {}, [](double value) { return std::fabs(value); }));
}

struct Codes {
  Codes(const Vector& vector, double size, Precision precision) {
    for (const double value : vector) {
      const auto scaled = static_cast<float>(value / size);
      values.push_back(
          round_to(precision == Precision::int8 ? ElementType::int8 : ElementType::float16, scaled));
      const float lost = scaled - static_cast<float>(values.back());
      lost_squares += lost * lost;
    }
  }

  Vector values;
  float lost_squares = 0;
};

/// Drops what lies below the 24 bits that `largest` has.
double truncate(double value, double largest) {
  if (largest == 0) return 0;
  const double last_place = std::ldexp(1.0, std::ilogb(largest) - 23);
  return std::trunc(value / last_place) * last_place;
}

float truncated_sum_of_products(const Vector& left, const Vector& right) {
  double sum = 0;
  for (std::size_t first = 0; first < left.size(); first += 4) {
    Vector block = {sum};
    for (std::size_t i = first; i < std::min(first + 4, left.size()); ++i)
      block.push_back(left[i] * right[i]);
    const double largest = peak(block);
    sum = 0;
    for (const double term : block) sum += truncate(term, largest);
    sum = truncate(sum, sum);
  }
  return static_cast<float>(sum);
}

double key(Metric metric, const Vector& query, const Vector& row) {
  const double sum =
      kernels::is_euclidean(metric)
          ? kernels::ordered_sum(kernels::AddSquaredDifference{}, query.data(), row.data(), std::ssize(row))
          : product(query, row);
  return kernels::key_of(metric, sum, product(query, query), product(row, row));
}

Screened beside_the_truth(float estimate, float upper, kernels::ScoreScale scale, double key) {
  return {key, (static_cast<long double>(scale.offset) - key) / scale.span, estimate, upper, scale};
}

Screened screen_differences(Metric metric, const Vector& query, const Vector& row) {
  const double query_gain = kernels::place_row(metric, product(query, query)).gain;
  const double row_gain = kernels::place_row(metric, product(row, row)).gain;
  float sum = 0;
  for (std::size_t i = 0; i < row.size(); ++i) {
    const float difference =
        static_cast<float>(query_gain * query[i]) - static_cast<float>(row_gain * row[i]);
    sum += difference * difference;
  }
  const auto type_of = [](const Vector& vector) {
    const auto is_float = [](double value) { return value == static_cast<float>(value); };
    return std::ranges::all_of(vector, is_float) ? ElementType::float32 : ElementType::float64;
  };
  const kernels::DifferenceTerms terms = kernels::difference_terms(
      metric, static_cast<int>(row.size()),
      kernels::differences_are_rounded(metric, type_of(row), type_of(query)), product(query, query));
  const float value = -std::min(sum, FLT_MAX);
  return beside_the_truth(value, value * terms.shrink + terms.slack, kernels::difference_scale(metric),
                          key(metric, query, row));
}

}  // namespace

Screened screen(const engine::CentredFrame& centred_frame, Precision precision, const Vector& query,
                const Vector& row) {
  const auto& [frame, centre] = centred_frame;
  if (precision == Precision::float32) return screen_differences(frame.metric, query, row);

  Vector placed_row = centred(row, kernels::place_row(frame.metric, product(row, row)), centre, frame.unit);
  const double row_squares = product(placed_row, placed_row);
  if (!kernels::is_screened(row_squares)) std::ranges::fill(placed_row, 0);
  const float scale = kernels::row_scale(frame, precision, peak(placed_row));
  const Codes row_codes(placed_row, scale, precision);
  const kernels::RowTerms row_terms =
      kernels::row_terms(frame, row_squares, product(placed_row, centre), scale, row_codes.lost_squares);

  const kernels::Placement placement =
      kernels::place_query(frame, product(query, query), product(query, centre));
  const Vector placed_query = centred(query, placement, centre, 1);
  const double step = kernels::query_step(frame, precision, placement, peak(placed_query));
  const Codes query_codes(placed_query, step, precision);
  const kernels::QueryMeasures measures{product(query, query), product(query, centre),
                                        product(placed_query, placed_query), query_codes.lost_squares};
  const kernels::QueryTerms query_terms = kernels::query_terms(frame, precision, placement, step, measures);

  const float sum = precision == Precision::int8
                        ? static_cast<float>(product(query_codes.values, row_codes.values))
                        : truncated_sum_of_products(query_codes.values, row_codes.values);
  const float estimate = scale * sum + query_terms.weight * row_terms.bias_high;
  return beside_the_truth(estimate, estimate + kernels::score_error(query_terms, row_terms),
                          kernels::score_scale(frame, placement, step, measures),
                          key(frame.metric, query, row));
}

}  // namespace nearcode::tests
