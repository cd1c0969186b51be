#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>

namespace nearcode::tests {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  double normal() { return normal_(engine_); }
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(engine_() % limit); }
  bool one_in(std::int64_t chances) { return below(chances) == 0; }

  template <class Choices>
  auto pick(const Choices& choices) {
    return std::data(choices)[below(std::ssize(choices))];
  }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick<std::initializer_list<T>>(choices);
  }

 private:
  std::mt19937_64 engine_;
  std::normal_distribution<double> normal_;
};

}  // namespace nearcode::tests
