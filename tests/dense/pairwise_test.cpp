#include <bit>
#include <cmath>
#include <numeric>

#include "engine/dense/steps.hpp"
#include "tests/support/places.hpp"

namespace nearcode::tests {
namespace {

constexpr auto float32 = ElementType::float32;
constexpr auto float64 = ElementType::float64;
constexpr std::array real_metrics = {Metric::sqeuclidean, Metric::euclidean, Metric::cosine,
                                     Metric::inner_product, Metric::manhattan};

using Row = std::vector<long double>;

std::vector<Row> rows_of(const Vectors& vectors, Metric metric) {
  std::vector<Row> rows(vectors.rows, Row(vectors.dimension));
  for (std::int64_t number = 0; number < vectors.rows; ++number) {
    Row& row = rows[number];
    for (std::int64_t i = 0; i < vectors.dimension; ++i) row[i] = value_at(vectors, number, i);
    const long double length = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0L));
    if (metric != Metric::cosine) continue;
    for (long double& value : row) value /= length;
  }
  return rows;
}

struct Entry {
  long double value;
  long double scale;  ///< what the error is relative to
  long double slack = 0;
};

Entry plain_entry(Metric metric, const Row& left, const Row& right) {
  Entry entry{0, 0};
  for (std::size_t i = 0; i < left.size(); ++i) {
    const long double difference = left[i] - right[i];
    long double term = difference * difference;
    if (metric == Metric::inner_product) term = left[i] * right[i];
    if (metric == Metric::manhattan) term = std::fabs(difference);
    if (metric == Metric::hamming)
      term = std::popcount(static_cast<unsigned>(left[i]) ^ static_cast<unsigned>(right[i]));
    entry = {entry.value + term, entry.scale + std::fabs(term)};
  }
  if (metric == Metric::euclidean) return {std::sqrt(entry.value), std::sqrt(entry.value)};
  if (metric != Metric::cosine) return entry;
  if (std::isnan(entry.value)) return {1, 0};  // a zero vector
  // The unit vectors are rounded to float64.
  return {entry.value / 2, entry.value / 2, 0x1p-51L * std::sqrt(entry.value) + 1e-30L};
}

/// Within a tolerance well under the documented bound.
testing::AssertionResult is_right(const std::vector<double>& result, ElementType type, const VectorSets& a,
                                  const VectorSets& b, Metric metric) {
  const double unit = type == float32 ? 0x1p-24 : 0x1p-53;
  const double tolerance = metric == Metric::hamming ? 0 : (64 + 16 * std::sqrt(a.first.dimension)) * unit;
  const double* found = result.data();
  for (std::int64_t pair = 0; pair < std::max(a.count, b.count); ++pair) {
    const std::vector<Row> rights = rows_of(b[pair % b.count], metric);
    for (const Row& left : rows_of(a[pair % a.count], metric)) {
      for (const Row& right : rights) {
        const Entry entry = plain_entry(metric, left, right);
        const bool is_rounded = type == float32 && *found == static_cast<float>(entry.value);
        if (!is_rounded && !(std::fabs(*found - entry.value) <= tolerance * entry.scale + entry.slack)) {
          return testing::AssertionFailure()
                 << to_string(metric) << " in " << to_string(type) << ": entry " << found - result.data()
                 << " is " << *found << ", off by " << *found - entry.value << " from " << entry.value;
        }
        ++found;
      }
    }
  }
  return testing::AssertionSuccess();
}

class Pairwise : public PlaceTest {
 protected:
  /// The sides are in the place's memory.
  static std::vector<double> compute(const Context& context, const VectorSets& a, const VectorSets& b,
                                     Metric metric, ElementType type) {
    const auto in = [&](auto poison) {
      const std::int64_t pairs = std::max(a.count, b.count);
      std::vector values(pairs * a.first.rows * b.first.rows, poison);
      const Copy result(values.data(), values.size() * sizeof poison);
      pairwise(context, a, b,
               {static_cast<decltype(poison)*>(result.data()), pairs, a.first.rows, b.first.rows,
                GetParam().memory},
               metric);
      result.copy_to(values.data());
      return std::vector<double>(values.begin(), values.end());
    };
    return type == float64 ? in(std::nan("")) : in(std::nanf(""));
  }

  static std::vector<double> matrix(const Table& a, const Table& b, Metric metric,
                                    ElementType type = float32) {
    return compute(context(), Copy(a).view(a.view()), Copy(b).view(b.view()), metric, type);
  }

  /// `a` and `b` are views of the tables.
  static testing::AssertionResult works(const Table& of_a, const VectorSets& a, const Table& of_b,
                                        const VectorSets& b, Metric metric, ElementType type,
                                        const Context& within = context()) {
    return is_right(compute(within, Copy(of_a).view(a), Copy(of_b).view(b), metric, type), type, a, b,
                    metric);
  }

  static testing::AssertionResult works(const Table& a, const Table& b, Metric metric, ElementType type) {
    return works(a, a.view(), b, b.view(), metric, type);
  }
};

TEST_P(Pairwise, GivesEachMetricItsMeaning) {
  const Table a = table_of({{0, 0}, {3, 4}}, ElementType::uint8);
  const Table b = table_of({{3, 4}, {6, 8}, {0, 7}}, ElementType::uint8);
  using Values = std::vector<double>;
  EXPECT_EQ(matrix(a, b, Metric::sqeuclidean), (Values{25, 100, 49, 0, 25, 18}));
  EXPECT_EQ(matrix(a, b, Metric::euclidean, float64), (Values{5, 10, 7, 0, 5, std::sqrt(18)}));
  EXPECT_EQ(matrix(a, b, Metric::inner_product), (Values{0, 0, 0, 25, 50, 28}));
  EXPECT_EQ(matrix(a, b, Metric::manhattan), (Values{7, 14, 7, 0, 7, 6}));
  EXPECT_EQ(matrix(a, b, Metric::hamming), (Values{3, 3, 3, 0, 4, 4}));
  Values cosine = matrix(a, b, Metric::cosine);
  EXPECT_NEAR(cosine.back(), 0.2, 1e-6);
  cosine.pop_back();
  EXPECT_EQ(cosine, (Values{1, 1, 1, 0, 0}));
}

TEST_P(Pairwise, MatchesTheOracleForAnyShapeAndTypes) {
  Random random(1);
  for (int round = 0; round < 150; ++round) {
    const Metric metric = round % 6 == 0 ? Metric::hamming : random.pick(real_metrics);
    const auto type = [&] {
      return metric == Metric::hamming ? ElementType::uint8
             : random.one_in(2)        ? float32
                                       : random.pick(all_types);
    };
    const std::int64_t dimension = random.pick({1, 2, 3, 16, 17, 33, 128, 257, 515, 2100});
    const std::int64_t most = dimension > 200 ? 30 : 140;
    const std::int64_t pairs = random.pick({1, 1, 3});
    const std::int64_t of_a = random.one_in(3) ? 1 : pairs;
    const std::int64_t of_b = random.one_in(3) ? 1 : pairs;
    const ElementType a_type = type();
    const ElementType b_type = type();
    const Table& a = normal(of_a * (1 + random.below(most)), dimension, round, a_type);
    const Table& b = normal(of_b * (1 + random.below(most)), dimension, round + 1000, b_type);
    ASSERT_TRUE(works(a, in_sets(a, of_a), b, in_sets(b, of_b), metric, random.pick({float32, float64})))
        << "round " << round;
  }
}

TEST_P(Pairwise, TakesAFewVectorsAgainstMany) {
  Random random(12);
  for (int round = 0; round < 120; ++round) {
    const std::int64_t dimension = random.pick({17, 100, 515});
    const std::int64_t count = dimension == 17 ? random.pick({530, 4100}) : 37;
    const ElementType type = random.pick({float32, float32, float64, ElementType::float16});
    const bool is_transposed = random.one_in(2);
    const Table& many = is_transposed ? normal(dimension, count, 1, type) : normal(count, dimension, 1, type);
    const Vectors view = is_transposed ? transposed(many.view()) : many.view();
    const Table& few = normal(random.pick({1, 1, 2, 4}), dimension, 1, type);
    const Metric metric = random.pick(real_metrics);
    const ElementType result = random.pick({float32, float64});
    ASSERT_TRUE(random.one_in(2) ? works(few, few.view(), many, view, metric, result)
                                 : works(many, view, few, few.view(), metric, result))
        << "round " << round;
  }
}

TEST_P(Pairwise, ReadsAnyStrides) {
  for (const Metric metric : {Metric::inner_product, Metric::euclidean, Metric::manhattan, Metric::hamming}) {
    const Table& storage =
        normal(2 * 37, 2 * 21 + 3, 2, metric == Metric::hamming ? ElementType::uint8 : float32);
    for (const Layout& a : strided_layouts(storage)) {
      for (const Layout& b : strided_layouts(storage))
        EXPECT_TRUE(works(storage, a.view, storage, b.view, metric, float32)) << a.name << " by " << b.name;
    }
  }
}

TEST_P(Pairwise, ReadsStacksThatAreTransposedReversedOrHaveGaps) {
  const Table& storage = normal(4 * 30, 30, 3, float64);
  const VectorSets plain = in_sets(storage, 4);
  const std::vector<VectorSets> stacks = {plain,
                                          transposed(plain),
                                          {plain[3], 4, -plain.stride},
                                          {plain.first.slice(2, 19), 4, plain.stride},
                                          {plain[1], 4, 0}};
  for (const Metric metric : {Metric::inner_product, Metric::sqeuclidean, Metric::cosine}) {
    for (const VectorSets& a : stacks) {
      for (const VectorSets& b : stacks) EXPECT_TRUE(works(storage, a, storage, b, metric, float64));
    }
  }
}

TEST_P(Pairwise, KeepsItsRelativeAccuracyNearZero) {
  for (const ElementType type : {float32, float64}) {
    for (const std::int64_t dimension : {3, 40, 600}) {
      // Three clusters far from each other and from the origin, with spreads over many magnitudes.
      Random random(4);
      const Table& centres = normal(3, dimension, 5);
      const Table rows(
          45, dimension,
          [&](std::int64_t row, std::int64_t column) {
            return 1000 + 30 * centres.at(row % 3, column) +
                   std::ldexp(random.normal(), 4 - static_cast<int>(row) / (type == float32 ? 3 : 1));
          },
          type);
      for (const Metric metric :
           {Metric::sqeuclidean, Metric::euclidean, Metric::cosine, Metric::manhattan}) {
        for (const ElementType result_type : {float32, float64}) {
          const std::vector<double> result = matrix(rows, rows, metric, result_type);
          EXPECT_TRUE(is_right(result, result_type, rows.view(), rows.view(), metric)) << dimension;
          for (std::int64_t row = 0; row < rows.rows(); ++row) EXPECT_EQ(result[row * (rows.rows() + 1)], 0);
        }
      }
    }
  }
}

TEST_P(Pairwise, SurvivesSquaresBeyondTheRangeOfItsType) {
  for (const std::int64_t dimension : {2, 24}) {
    Random random(6);
    const Table rows(21, dimension, [&](std::int64_t row, std::int64_t) {
      return row == 20 ? 0 : random.normal() * std::pow(10.0, 15 * (row % 5) - 30);
    });
    for (const Metric metric : {Metric::sqeuclidean, Metric::euclidean, Metric::cosine}) {
      for (const ElementType type : {float32, float64}) EXPECT_TRUE(works(rows, rows, metric, type));
    }
  }
}

TEST_P(Pairwise, StaysWithinASmallBudget) {
  constexpr std::size_t budget = 800 << 10;
  const Table& a = normal(520, 20, 7, float64);
  const Table& b = normal(430, 20, 8);
  for (const Metric metric : real_metrics) {
    const Context small = with_budget(budget);
    EXPECT_TRUE(works(a, a.view(), b, b.view(), metric, metric == Metric::cosine ? float32 : float64, small));
    EXPECT_LE(small.peak_memory(GetParam().device), budget);
  }
  const Table& deep = normal(70'001, 5, 9);
  EXPECT_TRUE(works(deep, transposed(deep.view()), deep, transposed(deep.view()), Metric::inner_product,
                    float64, with_budget(budget)));
  const Table& many = normal(3000 * 7, 20, 10);
  EXPECT_TRUE(works(many, in_sets(many, 3000), many, in_sets(many, 3000), Metric::euclidean, float32,
                    with_budget(budget)));
  EXPECT_TRUE(throws<OutOfMemory>(
      [&] { works(a, a.view(), b, b.view(), Metric::euclidean, float32, with_budget(1000)); },
      {"pairwise needs"}));
}

/// Takes the distances between points of a line, where row i of set p of either side is at p * rows + i.
class LineSink final : public MatrixSink {
 public:
  explicit LineSink(std::int64_t rows) : rows_(rows) {}

  void write(std::int64_t pair, std::int64_t first_row, const Vectors& rows) override {
    EXPECT_EQ(pair * rows_ + first_row, received);
    const auto* values = static_cast<const float*>(rows.data);
    for (std::int64_t row = first_row; row < first_row + rows.rows; ++row) {
      for (std::int64_t column = 0; column < rows_; ++column)
        wrong += *values++ == static_cast<float>(std::abs(row - column)) ? 0 : 1;
    }
    received += rows.rows;
    ++calls;
  }

  std::int64_t received = 0;
  std::int64_t wrong = 0;
  int calls = 0;

 private:
  std::int64_t rows_;
};

TEST_P(Pairwise, StreamsWholeRowsInOrder) {
  for (const auto& [pairs, rows] : {std::pair(1, 4500), std::pair(40, 500)}) {
    const Table line(std::int64_t{pairs} * rows, 1, [](std::int64_t row, std::int64_t) { return row; });
    const Copy copy(line);
    LineSink sink(rows);
    pairwise(context(), copy.view(in_sets(line, pairs)), copy.view(in_sets(line, pairs)), sink,
             Metric::manhattan);
    EXPECT_EQ(sink.received, line.rows());
    EXPECT_EQ(sink.wrong, 0);
    EXPECT_GT(sink.calls, 2);

    Table bad = line;
    bad.set(line.rows() - 1, 0, NAN);
    LineSink stopped(rows);
    EXPECT_THROW(pairwise(context(), Copy(bad).view(in_sets(bad, pairs)), copy.view(in_sets(line, pairs)),
                          stopped, Metric::manhattan),
                 InvalidInput);
    EXPECT_GT(stopped.received, 0);
    EXPECT_EQ(stopped.wrong, 0);
  }
}

TEST_P(Pairwise, RefusesBadValuesByRow) {
  const Table zeros = filled(60, 20, 0);
  for (const Metric metric : real_metrics) {
    for (const double value : {std::nan(""), -HUGE_VAL}) {
      Table bad = normal(60, 20, 11);
      bad.set(47, 19, value);
      EXPECT_TRUE(throws<InvalidInput>([&] { matrix(bad, zeros, metric); }, {"row 47 of a holds NaN"}));
      EXPECT_TRUE(throws<InvalidInput>([&] { matrix(bad, filled(1, 20, 0), metric); }, {"row 47 of a"}));
      EXPECT_TRUE(throws<InvalidInput>(
          [&] { works(zeros, in_sets(zeros, 3), bad, in_sets(bad, 3), metric, float64); },
          {"row 7 of b[2]"}));
    }
  }
  Table beyond = normal(60, 20, 11, float64);
  beyond.set(47, 3, 1e100);
  EXPECT_TRUE(throws<InvalidInput>([&] { matrix(filled(1, 20, 0), beyond, Metric::manhattan, float64); },
                                   {"row 47 of b", "float32's range"}));
  const Table huge = table_of({{1, 2}, {1e100, 0}}, float64);
  EXPECT_TRUE(throws<InvalidInput>([&] { matrix(huge, huge, Metric::euclidean, float64); },
                                   {"row 1 of a", "float32's range"}));
  EXPECT_EQ(matrix(huge, huge, Metric::inner_product, float64),
            (std::vector<double>{5, 1e100, 1e100, 1e100 * 1e100}));
  const Table large = table_of({{1e30}});
  EXPECT_EQ(matrix(large, large, Metric::inner_product), std::vector{HUGE_VAL});
}

TEST_P(Pairwise, RefusesBadArguments) {
  const Table a = filled(6, 2, 1);
  std::vector<float> out(36);
  const auto refuses = [&](const VectorSets& left, const VectorSets& right, const Matrices& result,
                           std::string_view phrase, Metric metric = Metric::sqeuclidean) {
    EXPECT_TRUE(throws<InvalidInput>([&] { pairwise(context(), left, right, result, metric); }, {phrase}));
  };
  refuses(a.view(), filled(6, 3, 1).view(), {out.data(), 6, 6}, "a has dimension 2 but b has dimension 3");
  refuses(in_sets(a, 2), in_sets(a, 3), {out.data(), 2, 3, 2}, "a has 2 sets but b has 3");
  refuses(a.view(), a.view(), {out.data(), 6, 5}, "expected 1 of 6 x 6");
  refuses(a.view(), a.view(), {static_cast<float*>(nullptr), 6, 6}, "the pointer to the result");
  refuses(a.view(), a.view(), {out.data(), 6, 6}, "uint8", Metric::hamming);
  refuses(MatrixView<float>{&out[30], 6, 1}, filled(6, 1, 1).view(), {out.data(), 6, 6}, "overlaps");
  refuses(filled(1, max_dimension + 1, 0).view(), a.view(), {out.data(), 1, 6}, "expected 1 to 65536");
  EXPECT_TRUE(matrix(filled(0, 2, 0), a, Metric::euclidean).empty());
  EXPECT_TRUE(matrix(a, filled(0, 2, 0), Metric::inner_product).empty());
  EXPECT_THROW(
      pairwise(context().with_cancellation([] { return true; }), a.view(), a.view(), {out.data(), 6, 6}),
      Cancelled);
}

NEARCODE_IN_EVERY_PLACE(Pairwise);

TEST(PairwiseSteps, CutPairsFirstAndDepthOnlyOfProducts) {
  const auto step = [](const engine::Extents& whole, bool may_cut_depth, std::int64_t room) {
    const engine::Extents found =
        engine::plan_step(whole, may_cut_depth, [room](const engine::Extents& part) {
          return part.pairs * ((part.rows + part.columns) * part.depth + part.rows * part.columns) <= room;
        });
    return std::vector{found.pairs, found.rows, found.columns, found.depth};
  };
  using Values = std::vector<std::int64_t>;
  EXPECT_EQ(step({128, 500, 500, 500}, true, 8'000'000), (Values{10, 500, 500, 500}));
  EXPECT_EQ(step({1, 4000, 4000, 4000}, true, 16'000'000), (Values{1, 2048, 2048, 2048}));
  EXPECT_EQ(step({1, 4000, 4000, 4000}, false, 16'000'000), (Values{1, 1024, 2048, 4000}));
  EXPECT_EQ(step({5, 4000, 30, 4000}, false, 0), (Values{1, 64, 30, 4000}));
}

}  // namespace
}  // namespace nearcode::tests
