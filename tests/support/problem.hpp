// Seeded random search problems, of awkward shapes and with values that are hard for a screen.
#pragma once

#include <array>
#include <string>

#include "nearcode/index.hpp"
#include "tests/support/random.hpp"
#include "tests/support/table.hpp"

namespace nearcode::tests {

// On both sides of the edges of tiles, and of the sizes at which the planner changes its mind.
inline constexpr std::array row_counts = {1,   2,   31,  33,  63,   64,   65,   127,  128,    129,
                                          255, 256, 257, 513, 1025, 4095, 4097, 9001, 16'385, 32'769};
inline constexpr std::array query_counts = {1,  2,   7,   8,   9,   16,  17,  31,  33,  63,  64,
                                            65, 127, 128, 129, 191, 193, 255, 256, 257, 513, 1031};
inline constexpr std::array dimensions = {1,   2,   7,   8,   9,   15,  16,   17,  31,  32,
                                          33,  63,  64,  65,  127, 128, 129,  255, 256, 257,
                                          511, 512, 513, 767, 768, 769, 1300, 2100};
inline constexpr std::array ks = {1, 2, 31, 32, 33, 127, 128, 129, 255, 257, 1023, 1024, 1025};

/// How one side's values are drawn. Lengths are in units of `scale`.
struct Recipe {
  ElementType type = ElementType::float32;
  double scale = 1;
  double offset = 0;
  double outlier = 1;         ///< multiplies one row in 50
  std::int64_t clusters = 0;  ///< around centres that both sides share
  double separation = 1;      ///< of those
  double drift = 0;           ///< from the first row to the last, so that the first are no fair sample
  std::int64_t distinct = 0;  ///< if positive, half the later rows are copies of the first so many
  bool uneven = false;        ///< columns differ in size by up to 2^15
  bool zeros = false;
  bool whole = false;  ///< whole numbers, which tie
};

struct Problem {
  /// It takes a core up to about `milliseconds` to draw the problem and give the oracle's answer. Every fifth
  /// query is one of the rows.
  Problem(Random& random, double milliseconds);

  [[nodiscard]] std::string describe() const;

  SearchShape shape;
  Metric metric;
  Recipe for_rows;
  Recipe for_queries;
  Table rows;
  Table queries;
};

}  // namespace nearcode::tests
