// Finds the rows nearest to a few queries.
#include <cstdint>
#include <iostream>
#include <nearcode/nearcode.hpp>
#include <vector>

int main() try {
  const std::vector<float> rows = {0, 0, 3, 4, 6, 8, 1, 0};  // 4 rows of 2 dimensions
  const std::vector<float> queries = {3, 3, 6, 6};
  constexpr std::int64_t k = 3;

  const nearcode::Context context;
  const nearcode::Index index(context, nearcode::MatrixView<const float>{rows.data(), 4, 2},
                              {.metric = nearcode::Metric::euclidean});

  std::vector<float> distances(2 * k);
  std::vector<std::int64_t> ids(2 * k);
  index.search(context, nearcode::MatrixView<const float>{queries.data(), 2, 2},
               {distances.data(), ids.data(), 2, k});
  for (std::int64_t query = 0; query < 2; ++query) {
    std::cout << "query " << query << ": row " << ids[query * k] << " at " << distances[query * k] << '\n';
  }
} catch (const nearcode::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
