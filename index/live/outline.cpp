#include "index/live/outline.hpp"

#include <algorithm>
#include <cfloat>

#include "engine/dense/sets.hpp"
#include "engine/frame.hpp"
#include "engine/site.hpp"
#include "kernels/distance.hpp"

namespace nearcode::live {
namespace {

/// Fewer rows than this fit in a query's list of candidates, however badly they are screened.
constexpr std::int64_t least_rows = 512;
constexpr std::int64_t sampled_rows = 15;

/// A screen's error grows with the square of this, and by here the first pass settles few queries.
constexpr double most_radii_apart = 6;

}  // namespace

Outline::Outline(const Context& context, const Vectors& rows, Metric metric) {
  if (rows.rows < least_rows) return;
  Vectors sample = rows.slice(0, sampled_rows);
  sample.row_stride *= rows.rows / sampled_rows;
  std::vector<double> memory(sample.rows * sample.dimension);  // room for any type
  sample = engine::Site(context, Device::cpu()).bring(sample, memory.data());
  if (engine::find_bad_row(context, sample, FLT_MAX)) return;
  engine::CentredFrame frame = engine::choose_frame(sample, metric, false);
  centre_ = std::move(frame.centre);
  radius_ = frame.frame.unit;
}

bool Outline::is_like(const Outline& other) const {
  if (is_blank() || other.is_blank()) return true;
  const double squares = kernels::ordered_sum(kernels::AddSquaredDifference(), centre_.data(),
                                              other.centre_.data(), std::ssize(centre_));
  return std::sqrt(squares) <= most_radii_apart * std::min(radius_, other.radius_);
}

}  // namespace nearcode::live
