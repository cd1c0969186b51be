// Chooses the coordinates of an index's screens from a sample of its rows.
#pragma once

#include <vector>

#include "kernels/bound.hpp"
#include "nearcode/views.hpp"

namespace nearcode::engine {

struct CentredFrame {
  kernels::Frame frame;
  std::vector<double> centre;
};

/// A view of a few evenly spaced rows.
Vectors frame_sample(const Vectors& rows);

/// `sample` is in host memory and its values are acceptable. Medians keep outliers from moving the frame.
/// With `keep_bytes_whole`, rows that look like bytes get a centre about which int8 holds them exactly.
CentredFrame choose_frame(const Vectors& sample, Metric metric, bool keep_bytes_whole = true);

}  // namespace nearcode::engine
