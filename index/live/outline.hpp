// Where a set of rows lies, from a small sample. One frame serves two sets badly if they are far apart for
// their size, so such sets are kept in segments of their own.
#pragma once

#include <vector>

#include "nearcode/context.hpp"
#include "nearcode/views.hpp"

namespace nearcode::live {

class Outline {
 public:
  /// It is like every other.
  Outline() = default;

  /// `rows` may be in any memory, and may hold values that are not acceptable.
  Outline(const Context& context, const Vectors& rows, Metric metric);

  [[nodiscard]] bool is_like(const Outline& other) const;

  /// Of rows too few to have one. It is like every other.
  [[nodiscard]] bool is_blank() const { return centre_.empty(); }

 private:
  std::vector<double> centre_;
  double radius_ = 0;
};

}  // namespace nearcode::live
