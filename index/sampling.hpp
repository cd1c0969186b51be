#pragma once

#include <cstdint>
#include <random>
#include <vector>

namespace nearcode {

/// One row from each of `count` equal stretches of `size` rows, which is a fair sample of sorted rows too.
template <class Row>
std::vector<Row> draw_rows(std::int64_t size, std::int64_t count, std::uint64_t seed) {
  const auto start = [&](std::int64_t stretch) {
    return stretch * (size / count) + stretch * (size % count) / count;
  };
  std::mt19937_64 random(seed);
  std::vector<Row> rows(count);
  for (std::int64_t i = 0; i < count; ++i)
    rows[i] = static_cast<Row>(start(i) + random() % (start(i + 1) - start(i)));
  return rows;
}

}  // namespace nearcode
