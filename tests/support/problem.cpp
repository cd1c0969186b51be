#include "tests/support/problem.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace nearcode::tests {
namespace {

/// From 1 to `most`, with as many in each octave.
std::int64_t any_size(Random& random, double most) {
  return std::llround(std::pow(most, static_cast<double>(random.below(10'001)) / 10'000));
}

SearchShape random_shape(Random& random, double milliseconds) {
  // Unless these are drawn first, the limit leaves mostly trivial shapes, and k beyond the rows.
  const double least = random.one_in(5) ? 0 : milliseconds / 4;
  const bool wants_most_rows = random.one_in(8);
  const std::int64_t least_k = random.pick({1, 1, 2, 2, 2, 10, 10, milliseconds < 10 ? 10 : 100});
  for (;;) {
    const auto size = [&](const auto& edges, double most) -> std::int64_t {
      return random.one_in(2) ? random.pick(edges) : any_size(random, most);
    };
    SearchShape shape{size(row_counts, 1e6), size(dimensions, random.one_in(10) ? max_dimension : 300),
                      size(query_counts, 1e5), 1};
    if (least_k > 1) shape.k = random.one_in(8) ? shape.rows + 3 : std::max(least_k, size(ks, 5000));
    const std::int64_t nanoseconds = shape.rows * shape.queries * (shape.dimension + 40) / 3 +
                                     40 * (shape.rows + shape.queries) * shape.dimension +
                                     200 * shape.queries * shape.k;
    const double taken = static_cast<double>(nanoseconds) / 1e6;
    if (taken >= least && taken <= milliseconds && (wants_most_rows || 64 * shape.k <= shape.rows))
      return shape;
  }
}

Recipe random_recipe(Random& random, Metric metric) {
  Recipe recipe{.type = random.one_in(3) ? ElementType::float32 : random.pick(all_types),
                .offset = random.pick({0.0, 0.0, 0.0, 2.0, -300.0, 1e6}),
                .outlier = random.pick({1.0, 1.0, 1.0, 1e3, 1e12, 1e-12}),
                .clusters = random.pick({0, 0, 0, 2, 30}),
                .separation = random.pick({1.0, 30.0, 1e3, 1e6}),
                .drift = random.pick({0.0, 0.0, 0.0, 10.0}),
                .distinct = random.pick<std::int64_t>({0, 0, 0, 0, 1, 20, max_rows}),
                .uneven = random.one_in(6),
                .zeros = random.one_in(4),
                .whole = random.one_in(5)};
  if (metric == Metric::hamming) recipe.type = ElementType::uint8;
  if (size_of(recipe.type) == 1 || recipe.type == ElementType::float16) {
    recipe.scale = size_of(recipe.type) == 1 ? random.pick({1.0, 30.0}) : random.pick({1e-6, 1.0, 5e3});
    recipe.offset = std::clamp(recipe.offset, 0.0, 2.0);
    recipe.separation = std::min(recipe.separation, recipe.scale > 1 ? 1.0 : 30.0);
  } else if (recipe.type == ElementType::float64 && random.one_in(2)) {
    recipe.scale = random.pick({1e-300, 1e-160, 1e-145, 1e-120, 1e-60});
  } else {
    recipe.scale = random.pick({1e-40, 1e-30, 1e-20, 1e-12, 1.0, 1.0, 1.0, 20.0, 1e12, 1e19, 1e30});
  }
  return recipe;
}

Table draw(Random& random, const Recipe& recipe, std::int64_t rows, std::int64_t dimension) {
  Table table(
      rows, dimension, [](auto, auto) { return 0; }, recipe.type);
  const Table& centres = normal(1, 1021, 0, ElementType::float64);
  for (std::int64_t row = 0; row < rows; ++row) {
    if (recipe.zeros && random.one_in(10)) continue;
    if (recipe.distinct > 0 && row > 0 && random.one_in(2)) {
      const std::int64_t original = random.below(std::min(row, recipe.distinct));
      for (std::int64_t column = 0; column < dimension; ++column)
        table.set(row, column, table.at(original, column));
      continue;
    }
    const double scale = recipe.scale * (random.one_in(50) ? recipe.outlier : 1);
    const double offset = recipe.offset + recipe.drift * static_cast<double>(row) / static_cast<double>(rows);
    const std::int64_t cluster = recipe.clusters > 0 ? random.below(recipe.clusters) : 0;
    for (std::int64_t column = 0; column < dimension; ++column) {
      double value = offset + random.normal();
      if (cluster > 0)
        value += recipe.separation * centres.at(0, cluster * (column + 31) % centres.dimension());
      value *= recipe.uneven ? std::ldexp(scale, -static_cast<int>(column * 5 % 16)) : scale;
      if (recipe.whole && recipe.scale >= 1) value = std::rint(value);
      table.set(row, column, std::clamp<double>(value, -FLT_MAX, FLT_MAX));
    }
  }
  return table;
}

std::string in_words(const Recipe& recipe) {
  return fmt::format(
      "{}, scale {}, offset {}, outliers x {}, {} clusters {} apart, drift {}, copies of {}{}{}{}",
      to_string(recipe.type), recipe.scale, recipe.offset, recipe.outlier, recipe.clusters, recipe.separation,
      recipe.drift, recipe.distinct, recipe.uneven ? ", uneven" : "", recipe.zeros ? ", zeros" : "",
      recipe.whole ? ", whole" : "");
}

}  // namespace

Problem::Problem(Random& random, double milliseconds)
    : shape(random_shape(random, milliseconds)),
      metric(random.one_in(6) ? random.pick({Metric::manhattan, Metric::hamming}) : random.pick(all_metrics)),
      for_rows(random_recipe(random, metric)),
      for_queries(random.one_in(3) ? random_recipe(random, metric) : for_rows),
      rows(draw(random, for_rows, shape.rows, shape.dimension)),
      queries(draw(random, for_queries, shape.queries, shape.dimension)) {
  for (std::int64_t query = 1; query < shape.queries; query += 5) {
    const std::int64_t row = random.below(shape.rows);
    for (std::int64_t i = 0; i < shape.dimension; ++i) queries.set(query, i, rows.at(row, i));
  }
}

std::string Problem::describe() const {
  return fmt::format("{} rows, {} dimensions, {} queries, k = {}, {}\n  rows: {}\n  queries: {}", shape.rows,
                     shape.dimension, shape.queries, shape.k, to_string(metric), in_words(for_rows),
                     in_words(for_queries));
}

}  // namespace nearcode::tests
