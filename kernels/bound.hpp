// The screen's score and the proven bound on its error, for every back end. docs/method.md derives it.
//
// With x and y a query and a row (normalised under cosine) and m the centre,
//
//     c = (y - m) / unit         the row,   stored as scale * codes
//     r = (x - pull * m) / step  the query, stored as codes
//     key = offset - span * score,   score = r.c + weight * bias
//
// `offset`, `span` and `weight` belong to the query and `bias` to the row; a larger score is nearer. The
// *exact score* of a row is its float64 key put through that formula. The bound covers the whole gap between
// it and the screen's estimate, the key's own rounding included. A threshold may come from anywhere if
// `is_proven` checks it, which takes upper ends alone. The fused kernel for k = 1 has no such check, so the
// lower ends must hold too.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/distance.hpp"

namespace nearcode::kernels {

/// The coordinates that an index's screens work in. Any values give right answers; good ones give quick ones.
struct Frame {
  Metric metric = Metric::sqeuclidean;
  int dimension = 0;
  double unit = 1;           ///< a power of two near a typical row's distance from the centre
  double centre_length = 0;  ///< |m|, which is 0 or at least 2^-400
  bool bytes = false;        ///< the rows look like bytes about the centre, so int8 can hold them exactly
};

/// Scores are clamped to this, and a bound of `unbounded` puts an upper end above it.
inline constexpr double largest_score = 0x1p95;
inline constexpr float unbounded = 0x1p100F;

/// A row with |c| beyond this would overflow float32 in the epilogue. It is stored as zeros and never
/// dropped.
inline constexpr double longest_screened_row = 0x1p30;

/// Covers the float32 roundings of one score, at most sixteen of 2^-24 each, in preparation and the epilogue.
inline constexpr float float32_rounding = 0x1p-20F;

/// Covers the relative error of a float64 sum over the dimensions, in any order, and a few more operations.
NEARCODE_SHARED double float64_rounding(int dimension) { return (dimension + 16) * 0x1p-52; }

/// The error of summing the products of codes, relative to the product of the two lengths. Integer sums are
/// exact. A tensor core aligns a block of at least four products and the running sum to the largest, keeps
/// 24 bits or more of each and truncates the total: under six units of 2^-23 for four products.
NEARCODE_SHARED float accumulation_error(Precision precision, int dimension) {
  return precision == Precision::int8 ? 0 : static_cast<float>(dimension + 16) * 0x1.8p-23F;
}

/// At least `value`, which is not negative, and clear of float32's underflow.
NEARCODE_SHARED float at_least(double value) {
  return static_cast<float>(std::fmin(value * (1 + 0x1p-20) + 0x1p-60, double{unbounded}));
}

// ---- Placing a vector in the frame ----

/// A vector v is centred as `gain * v - pull * m`, in float64.
struct Placement {
  double gain = 1;
  double pull = 1;

  NEARCODE_SHARED double operator()(double value, double centre) const {
    return std::fma(gain, value, -(pull * centre));
  }
};

/// `squares` is the vector's ordered sum of squares; it is needed under cosine alone.
NEARCODE_SHARED Placement place_row(Metric metric, double squares) {
  if (metric != Metric::cosine) return {};
  return {squares < least_squares_for_cosine ? 0 : 1 / std::sqrt(squares), 1};
}

/// Products do not change with the query's length, so there a query gives up just its part along the centre.
/// `along_centre` is v.m. The Euclidean metrics need neither argument.
NEARCODE_SHARED Placement place_query(const Frame& frame, double squares, double along_centre) {
  Placement placement = place_row(frame.metric, squares);
  if (is_euclidean(frame.metric) || frame.centre_length == 0) return placement;
  const double pull = placement.gain * along_centre / (frame.centre_length * frame.centre_length);
  const bool keeps_bytes_whole = frame.bytes && pull > 1.0 / 16 && pull < 2;
  placement.pull = keeps_bytes_whole ? 1 : pull;
  return placement;
}

// ---- Choosing scales ----

NEARCODE_SHARED double power_of_two_above(double value) {
  constexpr std::uint64_t fraction = (std::uint64_t{1} << 52U) - 1;
  return std::bit_cast<double>((std::bit_cast<std::uint64_t>(value) + fraction) & ~fraction);
}

/// The value of one code when the largest magnitude is `peak` and codes lie in [-range, range). A power of
/// two keeps whole numbers whole, and costs float16 nothing.
NEARCODE_SHARED double code_size(const Frame& frame, Precision precision, double peak, int range = 128) {
  return frame.bytes || precision == Precision::float16 ? power_of_two_above(peak / range)
                                                        : peak / (range - 1);
}

/// `peak` is the largest |c| of any element of the rows that share the scale.
NEARCODE_SHARED float row_scale(const Frame& frame, Precision precision, double peak, int range = 128) {
  return static_cast<float>(std::fmax(code_size(frame, precision, peak, range), 0x1p-40));
}

/// What the row's bias is multiplied by, before the division by `step`.
NEARCODE_SHARED double bias_reach(const Frame& frame, Placement placement) {
  return is_euclidean(frame.metric) ? frame.unit : placement.pull * frame.centre_length;
}

/// `peak` is the largest magnitude of the centred query. The floor keeps |weight| within 2^24.
NEARCODE_SHARED double query_step(const Frame& frame, Precision precision, Placement placement, double peak,
                                  int range = 128) {
  const double floor = std::fmax(std::fabs(bias_reach(frame, placement)) * 0x1p-24, 0x1p-500);
  return std::fmax(code_size(frame, precision, peak, range), floor);
}

// ---- The terms of the bound ----

/// What the bound needs of one row, or of a tile of rows that share a scale.
struct RowTerms {
  float length;  ///< at least |c|
  float lost;    ///< at least |c - scale * codes|
  float bias_low;
  float bias_high;
};

/// `squares` is |c|^2 and `along_centre` is c.m.
NEARCODE_SHARED float row_bias(const Frame& frame, double squares, double along_centre) {
  if (is_euclidean(frame.metric)) return static_cast<float>(-squares / 2);
  return frame.centre_length == 0 ? 0 : static_cast<float>(along_centre / frame.centre_length);
}

NEARCODE_SHARED bool is_screened(double squares) {
  return squares <= longest_screened_row * longest_screened_row;
}

/// The length of what rounding to codes lost, from a float32 sum of its squares taken in any order.
NEARCODE_SHARED double lost_length(float lost_squares, int dimension) {
  return std::sqrt(lost_squares * (1 + (dimension + 16) * 0x1p-23) + 0x1p-100);
}

/// `lost_squares` is the sum of (float(c / scale) - code)^2.
NEARCODE_SHARED RowTerms row_terms(const Frame& frame, double squares, double along_centre, float scale,
                                   float lost_squares) {
  if (!is_screened(squares)) return {0, unbounded, 0, 0};
  const float bias = row_bias(frame, squares, along_centre);
  return {at_least(std::sqrt(squares)), at_least(scale * lost_length(lost_squares, frame.dimension)), bias,
          bias};
}

/// What the screen needs of one query.
struct QueryTerms {
  float weight;
  float per_length;
  float per_lost;
  float fixed;
};

/// How one query's keys and scores correspond.
struct ScoreScale {
  double offset;
  double span;
};

/// What preparing a query measures, in float64 but for the last.
struct QueryMeasures {
  double squares;          ///< of the vector as given; not needed by the Euclidean metrics
  double along_centre;     ///< v.m; likewise
  double centred_squares;  ///< of the centred vector, before the division by `step`
  float lost_squares;      ///< the sum of (float(r) - code)^2
};

NEARCODE_SHARED ScoreScale score_scale(const Frame& frame, Placement placement, double step,
                                       const QueryMeasures& query) {
  if (is_euclidean(frame.metric)) return {query.centred_squares, 2 * frame.unit * step};
  return {(frame.metric == Metric::cosine ? 1 : 0) - placement.gain * query.along_centre, frame.unit * step};
}

NEARCODE_SHARED QueryTerms query_terms(const Frame& frame, Precision precision, Placement placement,
                                       double step, const QueryMeasures& query) {
  // Squares of the smallest float64 values underflow; this is more than a length can lose that way.
  constexpr double underflow = 0x1p-525;
  const double per_step = 1 / step;
  const double lost = lost_length(query.lost_squares, frame.dimension);
  // At least 1, which covers subnormal codes in the accumulation and keeps `unbounded` so.
  const double kept = std::fmax((std::sqrt(query.centred_squares) + underflow) * per_step + lost, 1.0);
  const double rounding = float32_rounding + accumulation_error(precision, frame.dimension);
  const double reference = 4 * float64_rounding(frame.dimension);

  // The float64 errors of the key, the offset and the centring: a fixed part, and one that grows with |c|.
  double key_error = reference * query.centred_squares;
  double key_error_per_length = 0;
  if (!is_euclidean(frame.metric)) {
    const double reach = placement.gain * std::sqrt(query.squares) + underflow +
                         std::fabs(placement.pull) * frame.centre_length;
    const double cosine_error = 2 * (1 + frame.centre_length) * (1 + frame.centre_length);
    key_error = reference * (frame.metric == Metric::cosine ? cosine_error : reach * frame.centre_length);
    key_error_per_length = reference * reach * per_step;
  }
  const double span = score_scale(frame, placement, step, query).span;
  return {.weight = static_cast<float>(bias_reach(frame, placement) * per_step),
          .per_length = at_least(lost + rounding * kept + key_error_per_length),
          .per_lost = at_least(kept * (1 + rounding)),
          .fixed = at_least((key_error + 0x1p-1000) / span + 0x1p-50)};
}

/// Strictly more than |exact score - (scale * sum of code products + weight * bias)|, evaluated in float32.
NEARCODE_SHARED float score_error(const QueryTerms& query, const RowTerms& rows) {
  const float bias = std::fmax(std::fabs(rows.bias_low), std::fabs(rows.bias_high));
  return query.per_length * rows.length + query.per_lost * rows.lost +
         std::fabs(query.weight) * (float32_rounding * bias) + query.fixed;
}

// ---- Between keys and scores ----

/// At most the exact score of a row with this key; minus infinity for an infinite key.
NEARCODE_SHARED float score_floor(const ScoreScale& scale, double key) {
  const double score = std::fmin((scale.offset - key) / scale.span, largest_score);
  return static_cast<float>(score - std::fabs(score) * 0x1p-22 - 0x1p-140);
}

/// The certificate. The screen dropped only rows whose upper end was at most `threshold`, so their exact
/// scores are below it; they lose to the k-th neighbour if its exact score is not.
NEARCODE_SHARED bool is_proven(const ScoreScale& scale, double kth_key, float threshold) {
  return score_floor(scale, kth_key) >= threshold;
}

/// A row that the screen could not drop. `position` names it in the screen's copy.
struct alignas(8) Candidate {
  float upper;
  std::int32_t position;
};

}  // namespace nearcode::kernels
