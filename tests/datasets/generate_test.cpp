#include "datasets/generate.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace nearcode::tests {
namespace {

double sum_of_squares(const float* values, std::int64_t count) {
  return std::inner_product(values, values + count, values, 0.0);
}

TEST(Generate, SeedAloneDecidesTheRows) {
  for (const auto generate : {datasets::gauss, datasets::embed, datasets::sift_like}) {
    const std::vector<float> values = generate(600, 7, 1);
    ASSERT_EQ(values.size(), 4200U);
    EXPECT_NE(values, generate(600, 7, 2));
    EXPECT_EQ(std::vector(values.begin(), values.begin() + 2100), generate(300, 7, 1));
  }
}

TEST(Generate, GaussIsStandard) {
  const std::vector<float> values = datasets::gauss(1000, 100, 1);
  EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0) / 1e5, 0, 0.02);
  EXPECT_NEAR(sum_of_squares(values.data(), std::ssize(values)) / 1e5, 1, 0.02);
}

TEST(Generate, EmbedHasUnitRows) {
  for (const std::int64_t dimension : {1, 3, 100}) {
    const std::vector<float> values = datasets::embed(50, dimension, 1);
    for (int row = 0; row < 50; ++row)
      EXPECT_NEAR(sum_of_squares(&values[row * dimension], dimension), 1, 1e-5);
  }
}

TEST(Generate, SiftLikeFitsInBytes) {
  const std::vector<float> values = datasets::sift_like(100, 128, 1);
  EXPECT_TRUE(std::ranges::all_of(
      values, [](float value) { return value >= 0 && value <= 255 && value == std::round(value); }));
  EXPECT_NEAR(std::sqrt(sum_of_squares(values.data(), std::ssize(values)) / 100), 512, 10);
}

}  // namespace
}  // namespace nearcode::tests
