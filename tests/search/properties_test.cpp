// Seeded properties: whatever the shape and the values, the answer is the oracle's.
#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>

#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

// On both sides of the edges of tiles, and of the sizes at which the planner changes its mind.
constexpr std::array row_counts = {1,   2,   31,  33,  63,   64,   65,   127,  128,    129,
                                   255, 256, 257, 513, 1025, 4095, 4097, 9001, 16'385, 32'769};
constexpr std::array query_counts = {1,  2,   7,   8,   9,   16,  17,  31,  33,  63,  64,
                                     65, 127, 128, 129, 191, 193, 255, 256, 257, 513, 1031};
constexpr std::array dimensions = {1,   2,   7,   8,   9,   15,  16,  17,  31,  32,  33,  63,  64,   65,
                                   127, 128, 129, 255, 256, 257, 511, 512, 513, 767, 768, 769, 1300, 2100};
constexpr std::array ks = {1, 2, 31, 32, 33, 127, 128, 129, 255, 257, 1023, 1024, 1025};

/// How one side's values are drawn.
struct Recipe {
  ElementType type = ElementType::float32;
  double scale = 1;
  double offset = 0;   ///< in units of `scale`
  double outlier = 1;  ///< multiplies one row in 50
  bool duplicates = false;
  bool zeros = false;
  bool whole = false;
};

Recipe random_recipe(Random& random) {
  Recipe recipe{.type = random.one_in(3) ? ElementType::float32 : random.pick(all_types),
                .offset = random.pick({0.0, 0.0, 2.0, -300.0, 1e6}),
                .outlier = random.pick({1.0, 1.0, 1.0, 1e3, 1e12, 1e-12}),
                .duplicates = random.one_in(3),
                .zeros = random.one_in(4),
                .whole = random.one_in(5)};
  if (size_of(recipe.type) == 1 || recipe.type == ElementType::float16) {
    recipe.scale = size_of(recipe.type) == 1 ? random.pick({1.0, 30.0}) : random.pick({1e-6, 1.0, 5e3});
    recipe.offset = std::clamp(recipe.offset, 0.0, 2.0);
  } else if (recipe.type == ElementType::float64 && random.one_in(2)) {
    recipe.scale = random.pick({1e-300, 1e-160, 1e-145, 1e-120, 1e-60});
  } else {
    recipe.scale = random.pick({1e-40, 1e-30, 1e-12, 1.0, 1.0, 20.0, 1e12, 1e30});
  }
  return recipe;
}

Table draw(Random& random, const Recipe& recipe, std::int64_t rows, std::int64_t dimension) {
  Table table(
      rows, dimension, [](auto, auto) { return 0; }, recipe.type);
  for (std::int64_t row = 0; row < rows; ++row) {
    if (recipe.zeros && random.one_in(10)) continue;
    const std::int64_t original = recipe.duplicates && row > 0 && random.one_in(2) ? random.below(row) : row;
    const double scale = recipe.scale * (random.one_in(50) ? recipe.outlier : 1);
    for (std::int64_t column = 0; column < dimension; ++column) {
      double value = original == row ? scale * (recipe.offset + random.normal()) : table.at(original, column);
      if (recipe.whole && recipe.scale >= 1) value = std::rint(value);
      table.set(row, column, std::clamp<double>(value, -FLT_MAX, FLT_MAX));
    }
  }
  return table;
}

std::string describe(const Recipe& recipe) {
  return fmt::format("scale {}, offset {}, outliers x {}{}{}{}", recipe.scale, recipe.offset, recipe.outlier,
                     recipe.duplicates ? ", duplicates" : "", recipe.zeros ? ", zeros" : "",
                     recipe.whole ? ", whole" : "");
}

/// A shape of which every stage, the oracle included, takes milliseconds.
SearchShape random_shape(Random& random) {
  for (;;) {
    SearchShape shape{random.pick(row_counts), random.pick(dimensions), random.pick(query_counts), 1};
    if (!random.one_in(3)) shape.k = random.one_in(8) ? shape.rows + 3 : random.pick(ks);
    const bool is_quick = shape.rows * shape.queries * (shape.dimension + 64) <= 30'000'000 &&
                          (shape.rows + shape.queries) * shape.dimension <= 400'000 &&
                          shape.queries * shape.k <= 40'000;
    // Without the second condition most shapes would have fewer rows than k.
    if (is_quick && (4 * shape.k <= shape.rows || random.one_in(6))) return shape;
  }
}

struct Problem {
  /// Every fifth query is one of the rows.
  explicit Problem(int seed) : random(seed) {
    for (std::int64_t query = 1; query < shape.queries; query += 5) {
      const std::int64_t row = random.below(shape.rows);
      for (std::int64_t i = 0; i < shape.dimension; ++i) queries.set(query, i, rows.at(row, i));
    }
  }

  Random random;
  SearchShape shape = random_shape(random);
  Metric metric = random.pick(all_metrics);
  Recipe for_rows = random_recipe(random);
  Recipe for_queries = random.one_in(3) ? random_recipe(random) : for_rows;
  Table rows = draw(random, for_rows, shape.rows, shape.dimension);
  Table queries = draw(random, for_queries, shape.queries, shape.dimension);
};

class Properties : public RouteTest {
 public:
  /// Plain values at k = 1 and above, under each metric in turn, so that a failure is due to the shape.
  void check_shape(std::int64_t rows, std::int64_t dimension, std::int64_t queries, std::int64_t k) {
    const Metric metric = all_metrics.at(++shapes_ % all_metrics.size());
    const Table& row_table = normal(rows, dimension, 1);
    const Table& query_table = normal(queries, dimension, 2);
    ASSERT_TRUE(is_exact(row_table, query_table, 1, metric));
    ASSERT_TRUE(is_exact(row_table, query_table, k, metric));
  }

  static void check_seeds(int first, int count) {
    static std::map<int, Problem> known;  // drawn once for all routes
    int failures = 0;
    for (int seed = first; seed < first + count && failures < 3; ++seed) {
      const Problem& problem = known.try_emplace(seed, seed).first->second;
      const testing::AssertionResult result =
          is_exact(problem.rows, problem.queries, problem.shape.k, problem.metric);
      EXPECT_TRUE(result) << "seed " << seed << "; rows: " << describe(problem.for_rows)
                          << "; queries: " << describe(problem.for_queries);
      failures += result ? 0 : 1;
    }
  }

 private:
  std::size_t shapes_ = 0;
};

TEST_P(Properties, AnyRowCount) {
  for (const int rows : row_counts) ASSERT_NO_FATAL_FAILURE(check_shape(rows, 20, 19, 5));
}

TEST_P(Properties, AnyQueryCount) {
  for (const int queries : query_counts) ASSERT_NO_FATAL_FAILURE(check_shape(1100, 40, queries, 5));
}

TEST_P(Properties, AnyDimension) {
  for (const int dimension : dimensions) {
    ASSERT_NO_FATAL_FAILURE(check_shape(420, dimension, 3, 2));
    ASSERT_NO_FATAL_FAILURE(check_shape(420, dimension, 131, 2));
  }
}

TEST_P(Properties, AnyK) {
  const Table& rows = normal(70'000, 12, 1);
  const Table& queries = normal(5, 12, 2);
  const Answer& expected = oracle(rows, queries, 20'000);
  const Index index(context(), rows, options());
  for (const int k : ks) ASSERT_TRUE(same(search(context(), index, queries, k), expected.first(5, k)));
  for (const int k : {2048, 4097, 20'000}) {
    ASSERT_TRUE(same(search(context(), index, queries, k), expected.first(5, k)));
  }
}

TEST_P(Properties, AnyShapeAndValues) { check_seeds(0, 60); }

TEST_P(Properties, LargeRunOfShapesAndValues) { check_seeds(60, 240); }

NEARCODE_ON_EVERY_ROUTE(Properties);

}  // namespace
}  // namespace nearcode::tests
