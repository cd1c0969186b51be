#include "datasets/generate.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>
#include <span>

#include "engine/thread_pool.hpp"
#include "kernels/portable.hpp"

namespace nearcode::datasets {
namespace {

constexpr std::int64_t centre_count = 1000;
constexpr std::int64_t rows_a_stream = 256;

/// Fixes the distributions themselves, whatever the seed of a draw.
constexpr std::uint64_t model_seed = 0x6e656172636f6465;

class Random {
 public:
  Random(std::uint64_t seed, std::int64_t stream) : engine_(seed * 0x9e3779b97f4a7c15U + stream) {}

  float normal() { return normal_(engine_); }
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(engine_() % limit); }
  void shuffle(std::span<int> values) { std::shuffle(values.begin(), values.end(), engine_); }

 private:
  std::mt19937_64 engine_;
  std::normal_distribution<float> normal_;
};

/// Calls `fill(random, row)` for each row. Each run of rows has a stream of its own.
template <class Fill>
std::vector<float> draw(std::int64_t rows, std::int64_t dimension, std::uint64_t seed, Fill fill) {
  std::vector<float> values(rows * dimension);
  engine::ThreadPool threads(engine::available_cores());
  threads.for_each(divide_up(rows, rows_a_stream), [&](std::int64_t stream, int) {
    Random random(seed, stream);
    for (std::int64_t row = stream * rows_a_stream; row < std::min(rows, (stream + 1) * rows_a_stream);
         ++row) {
      fill(random, std::span(values).subspan(row * dimension, dimension));
    }
  });
  return values;
}

/// Standard normal noise around one of `centres`.
void scatter(Random& random, const std::vector<float>& centres, std::span<float> row) {
  const float* centre = centres.data() + random.below(centre_count) * std::ssize(row);
  for (float& value : row) value = *centre++ + random.normal();
}

float length_of(std::span<const float> row) {
  return std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0F));
}

/// Spreads every coordinate over all of them in O(d log d): each round turns random pairs by 45 degrees.
class Rotation {
 public:
  Rotation(std::int64_t dimension, Random& random) {
    std::vector<int> order(dimension);
    std::iota(order.begin(), order.end(), 0);
    for (auto rounds = std::bit_width(order.size()) + 2; rounds > 0; --rounds) {
      random.shuffle(order);
      pairs_.insert(pairs_.end(), order.begin(), order.end() - dimension % 2);
    }
  }

  void apply(std::span<float> row) const {
    constexpr float sine = std::numbers::sqrt2_v<float> / 2;
    for (std::size_t i = 0; i < pairs_.size(); i += 2) {
      const float first = row[pairs_[i]];
      const float second = row[pairs_[i + 1]];
      row[pairs_[i]] = (first + second) * sine;
      row[pairs_[i + 1]] = (second - first) * sine;
    }
  }

 private:
  std::vector<int> pairs_;
};

}  // namespace

std::vector<float> gauss(std::int64_t rows, std::int64_t dimension, std::uint64_t seed) {
  return draw(rows, dimension, seed, [](Random& random, std::span<float> row) {
    for (float& value : row) value = random.normal();
  });
}

std::vector<float> embed(std::int64_t rows, std::int64_t dimension, std::uint64_t seed) {
  const std::vector<float> centres = gauss(centre_count, dimension, model_seed);
  Random model(model_seed, -1);
  const Rotation rotation(dimension, model);
  std::vector<float> spectrum(dimension);
  for (std::int64_t i = 0; i < dimension; ++i) spectrum[i] = 1 / std::sqrt(static_cast<float>(i + 1));
  const float offset_scale = length_of(spectrum) / std::sqrt(static_cast<float>(dimension)) / 2;
  std::vector<float> offset(dimension);
  for (float& value : offset) value = model.normal() * offset_scale;

  return draw(rows, dimension, seed, [&](Random& random, std::span<float> row) {
    scatter(random, centres, row);
    for (std::int64_t i = 0; i < dimension; ++i) row[i] *= spectrum[i];
    rotation.apply(row);
    for (std::int64_t i = 0; i < dimension; ++i) row[i] += offset[i];
    const float length = length_of(row);
    for (float& value : row) value /= length;
  });
}

std::vector<float> sift_like(std::int64_t rows, std::int64_t dimension, std::uint64_t seed) {
  const std::vector<float> centres = gauss(centre_count, dimension, model_seed);
  return draw(rows, dimension, seed, [&](Random& random, std::span<float> row) {
    scatter(random, centres, row);
    for (float& value : row) value *= value;  // a histogram: many bins near zero, a few large
    const float scale = 512 / length_of(row);
    for (float& value : row) value = std::min(std::round(value * scale), 255.0F);
  });
}

}  // namespace nearcode::datasets
