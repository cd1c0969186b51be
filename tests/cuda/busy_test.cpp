// Kernels that start before the last has ended must wait for what they read. Only a busy GPU shows if they do
// not.
#include <future>

#include "tests/support/gpu.hpp"
#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

using BusyGpu = RouteTest;

TEST_P(BusyGpu, SortsRangesOnManyStreams) {
  const Table& rows = normal(5000, 4, 1);
  const Index index(context(), rows, options());
  std::vector<std::future<int>> threads;
  for (int number = 0; number < 12; ++number) {
    const Table& queries = normal(2 + 3 * number, 4, number);
    threads.push_back(std::async(std::launch::async, [&, &expected = oracle(rows, queries, rows.rows())] {
      const Stream stream;
      int wrong = 0;
      for (int round = 0; round < 300; ++round) {
        if (index.range_search(context().with_stream(stream.get()), queries, 1e9).ids != expected.ids)
          ++wrong;
      }
      return wrong;
    }));
  }
  for (std::future<int>& wrong : threads) EXPECT_EQ(wrong.get(), 0);
}

NEARCODE_ON_ROUTES(Gpu, BusyGpu, std::vector{Forcing{Device::cuda()}});

}  // namespace
}  // namespace nearcode::tests
