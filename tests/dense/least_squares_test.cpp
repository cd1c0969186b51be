// Each model is made from its answer, so no other solver is needed. tests/python compares with NumPy.
#include <cmath>

#include "tests/support/places.hpp"

namespace nearcode::tests {
namespace {

constexpr auto float64 = ElementType::float64;

struct Solved {
  std::vector<double> coefficients;
  std::vector<std::int64_t> ranks;
  std::int64_t deficient = 0;
};

Table product(const Table& left, const Table& right) {
  const auto entry = [&](std::int64_t row, std::int64_t column) {
    double sum = 0;
    for (std::int64_t i = 0; i < left.dimension(); ++i) sum += left.at(row, i) * right.at(i, column);
    return sum;
  };
  return {left.rows(), right.dimension(), entry, float64};
}

Table transpose(const Table& table) {
  return {table.dimension(), table.rows(),
          [&](std::int64_t row, std::int64_t column) { return table.at(column, row); }, float64};
}

testing::AssertionResult is_close(const double* found, const Table& right, double tolerance,
                                  double gain = 1) {
  double error = 0;
  double length = 0;
  for (std::int64_t i = 0; i < right.rows() * right.dimension(); ++i) {
    const double value = right.at(i / right.dimension(), i % right.dimension());
    error = std::hypot(error, found[i] / gain - value);
    length = std::hypot(length, value);
  }
  if (error <= tolerance * length) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the error is " << error << " in a length of " << length;
}

/// A model of a given rank. The answer is a mix of x's rows, and so the shortest. Samples come in equal pairs
/// whose residuals are opposite, which leaves it the best.
struct Model {
  Model(std::int64_t pairs, std::int64_t features, std::int64_t targets, std::int64_t rank,
        std::uint64_t seed)
      : half(rank == std::min(pairs, features)
                 ? whole_numbers(pairs, features, seed)
                 : product(whole_numbers(pairs, rank, seed), whole_numbers(rank, features, seed + 1))),
        answer(product(transpose(half), whole_numbers(pairs, targets, seed + 2))),
        x(
            2 * pairs, features,
            [&](std::int64_t row, std::int64_t column) { return half.at(row / 2, column); }, float64),
        y(product(x, answer)) {
    for (std::int64_t row = 0; row < y.rows(); ++row)
      y.set(row, 0, y.at(row, 0) + (row % 2 == 0 ? 1000 : -1000));
  }

  static Table whole_numbers(std::int64_t rows, std::int64_t columns, std::uint64_t seed) {
    Random random(seed);
    return {rows, columns, [&](std::int64_t, std::int64_t) { return std::floor(10 * random.normal()) + 0.5; },
            float64};
  }

  Table half;
  Table answer;
  Table x;
  Table y;
};

class LeastSquares : public PlaceTest {
 protected:
  static Solved solve(const Table& of_x, const VectorSets& x, const Table& of_y, const VectorSets& y,
                      const Context& within = context(), const LeastSquaresOptions& options = {}) {
    Solved solved{std::vector(x.count * x.first.dimension * y.first.dimension, std::nan("")),
                  std::vector<std::int64_t>(x.count, -7)};
    const Copy coefficients(solved.coefficients.data(), solved.coefficients.size() * sizeof(double));
    const Copy ranks(solved.ranks.data(), solved.ranks.size() * sizeof(std::int64_t));
    const Fits fits{static_cast<double*>(coefficients.data()), static_cast<std::int64_t*>(ranks.data()),
                    GetParam().memory};
    solved.deficient = least_squares(within, Copy(of_x).view(x), Copy(of_y).view(y), fits, options);
    coefficients.copy_to(solved.coefficients.data());
    ranks.copy_to(solved.ranks.data());
    return solved;
  }

  static Solved solve(const Table& x, const Table& y, std::int64_t models = 1,
                      const LeastSquaresOptions& options = {}) {
    return solve(x, in_sets(x, models), y, in_sets(y, models), context(), options);
  }
};

TEST_P(LeastSquares, FindsTheShortestBestFitForAnyShapeAndRank) {
  Random random(1);
  for (int round = 0; round < 80; ++round) {
    const std::int64_t pairs = round == 0 ? 220 : random.pick({1, 2, 5, 16, 33, 300});
    const std::int64_t features = round == 0 ? 180 : random.pick({1, 2, 3, 8, 31, 32, 33, 70});
    const std::int64_t most = std::min(pairs, features);
    const std::int64_t rank = random.one_in(2) ? most : 1 + random.below(most);
    const Model model(pairs, features, random.pick({1, 1, 2, 40}), rank, 3 * std::int64_t{round});
    const Solved solved = solve(model.x, model.y);
    ASSERT_EQ(solved.ranks[0], rank) << "round " << round;
    ASSERT_EQ(solved.deficient, rank < features ? 1 : 0);
    ASSERT_TRUE(is_close(solved.coefficients.data(), model.answer, 1e-11)) << "round " << round;
  }
}

TEST_P(LeastSquares, ADeficientModelSpoilsNoOtherUnderAnyBudget) {
  constexpr std::int64_t count = 300;
  std::vector<Model> models;
  models.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) models.emplace_back(20, 4, 1, i % 7 == 3 ? 2 : 4, 3 * i);
  const Table x(count * 40, 4, [&](std::int64_t row, std::int64_t column) {
    return models[row / 40].x.at(row % 40, column);
  });
  const Table y(
      count * 40, 1, [&](std::int64_t row, std::int64_t) { return models[row / 40].y.at(row % 40, 0); },
      float64);
  const Solved solved = solve(x, y, count);
  EXPECT_EQ(solved.deficient, 43);
  for (std::int64_t i = 0; i < count; ++i) {
    EXPECT_EQ(solved.ranks[i], i % 7 == 3 ? 2 : 4);
    EXPECT_TRUE(is_close(&solved.coefficients[4 * i], models[i].answer, 1e-12)) << i;
  }
  const Context small = with_budget(30'000);
  const Solved in_batches = solve(x, in_sets(x, count), y, in_sets(y, count), small);
  EXPECT_EQ(in_batches.coefficients, solved.coefficients);
  EXPECT_EQ(in_batches.ranks, solved.ranks);
  EXPECT_LE(small.peak_memory(GetParam().device), 30'000);
  EXPECT_TRUE(throws<OutOfMemory>(
      [&] { solve(x, in_sets(x, count), y, in_sets(y, count), with_budget(100)); }, {"least_squares needs"}));
}

TEST_P(LeastSquares, IsStableWhereTheNormalEquationsAreNot) {
  // Läuchli's matrix, whose X'X rounds to a singular one.
  constexpr double small = 1e-9;
  const Table x = table_of({{1, 1, 1}, {small, 0, 0}, {0, small, 0}, {0, 0, small}}, float64);
  const Table answer = table_of({{1}, {2}, {3}});
  const Solved solved = solve(x, product(x, answer));
  EXPECT_EQ(solved.ranks[0], 3);
  EXPECT_TRUE(is_close(solved.coefficients.data(), answer, 1e-6));
  const Solved cut = solve(x, product(x, answer), 1, {.cutoff = 1e-6});
  EXPECT_EQ(cut.ranks[0], 1);
  EXPECT_TRUE(is_close(cut.coefficients.data(), table_of({{2}, {2}, {2}}), 1e-12));
}

TEST_P(LeastSquares, DoesNotDependOnScale) {
  for (const std::int64_t rank : {3, 5}) {
    const Model model(10, 5, 2, rank, 2);
    for (const auto& [of_x, of_y] :
         {std::pair(100, 0), std::pair(-600, 0), std::pair(-1000, -1010), std::pair(-200, -950)}) {
      const auto scaled = [](const Table& table, int exponent) {
        return Table(
            table.rows(), table.dimension(),
            [&](std::int64_t row, std::int64_t column) {
              return std::ldexp(table.at(row, column), exponent);
            },
            float64);
      };
      const Solved solved = solve(scaled(model.x, of_x), scaled(model.y, of_y));
      EXPECT_EQ(solved.ranks[0], rank);
      EXPECT_TRUE(is_close(solved.coefficients.data(), model.answer, 1e-12, std::ldexp(1.0, of_y - of_x)));
    }
  }
}

TEST_P(LeastSquares, GivesZerosWithoutInformation) {
  for (const std::int64_t samples : {0, 2, 9}) {
    const Solved solved = solve(filled(2 * samples, 3, 0), filled(2 * samples, 1, 5), 2);
    EXPECT_EQ(solved.coefficients, std::vector(6, 0.0));
    EXPECT_EQ(solved.ranks, (std::vector<std::int64_t>{0, 0}));
  }
}

TEST_P(LeastSquares, ReadsAnyTypeAndStrides) {
  const Table& y = normal(20, 1, 3);
  for (const ElementType type : all_types) {
    const Table& storage = normal(2 * 20, 2 * 4 + 3, 4, type);
    for (const Layout& layout : strided_layouts(storage)) {
      const Table plain(
          20, 4, [&](std::int64_t row, std::int64_t column) { return value_at(layout.view, row, column); },
          float64);
      EXPECT_EQ(solve(storage, layout.view, y, y.view()).coefficients, solve(plain, y).coefficients)
          << layout.name;
    }
  }
}

TEST_P(LeastSquares, RefusesBadInputByName) {
  const Table& x = normal(50, 3, 5);
  const Table& y = normal(50, 1, 6, float64);
  Table bad_x = x;
  bad_x.set(37, 2, NAN);
  EXPECT_TRUE(throws<InvalidInput>([&] { solve(bad_x, y, 5); }, {"row 7 of x in model 3"}));
  Table bad_y = y;
  bad_y.set(49, 0, 1e39);
  EXPECT_TRUE(throws<InvalidInput>([&] { solve(x, bad_y, 25); }, {"row 1 of y in model 24"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { solve(x, in_sets(x, 5), y, in_sets(y, 2)); },
                                   {"5 models of 10 samples", "2 of 25"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { solve(x, y, 1, {.cutoff = -1}); }, {"the cutoff is -1"}));
  Vectors huge = x.view();
  huge.rows = huge.dimension = max_model_rank + 1;
  EXPECT_TRUE(throws<InvalidInput>([&] { least_squares(context(), huge, huge, {}); }, {"at most 2048"}));
  EXPECT_THROW(solve(x, x.view(), y, y.view(), context().with_cancellation([] { return true; })), Cancelled);
}

NEARCODE_IN_EVERY_PLACE(LeastSquares);

}  // namespace
}  // namespace nearcode::tests
