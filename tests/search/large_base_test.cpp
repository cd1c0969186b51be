// Bases that are larger than the GPU's memory budget.
#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <thread>

#include "engine/copy.hpp"
#include "tests/support/gpu.hpp"
#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

/// A context whose budget is one of `parts` of the base. It checks that it was kept to.
struct Limited {
  Limited(const Vectors& base, int parts)
      : budget(engine::dense_bytes(base) / parts),
        context({.device = Device::cuda(), .memory_budget = budget}) {}
  Limited(const Limited&) = delete;
  Limited& operator=(const Limited&) = delete;
  ~Limited() {
    EXPECT_LE(context.peak_memory(Device::cuda()), budget);
    EXPECT_GT(context.peak_memory(Device::cuda()), 0);
  }

  std::size_t budget;
  Context context;
};

bool took(const Answer& answer, Precision precision) {
  return std::ranges::count(answer.report.passes, precision, &PassReport::precision) > 0;
}

class LargeBase : public RouteTest {
 public:
  // Half of it holds the int8 copy and a quarter does not; a sixteenth leaves a few queries to a slice.
  static const Table& rows() { return normal(200'003, 128, 1); }
  static const Table& queries() { return normal(12, 128, 2); }

  /// A smaller base, of which a quarter holds no copy.
  static Vectors some_rows() { return rows().view().slice(0, 40'001); }

  static IndexOptions borrowing(bool borrow, Metric metric = Metric::sqeuclidean) {
    IndexOptions chosen = options(metric);
    chosen.borrow = borrow;
    return chosen;
  }
};

TEST_P(LargeBase, AnyShareOfItGivesTheSameBits) {
  for (const Metric metric : metrics()) {
    const Answer& expected = oracle(rows(), queries(), 2000, metric);
    for (const int parts : {2, 4, 16}) {
      SCOPED_TRACE(fmt::format("{}, a budget of 1/{}", to_string(metric), parts));
      const Limited limited(rows(), parts);
      const Index index(limited.context, rows(), options(metric));
      EXPECT_EQ(index.device(), device());
      for (const std::int64_t k : {1, 10, 2000}) {
        const Answer found = search(limited.context, index, queries(), k);
        ASSERT_TRUE(same(found, expected.first(queries().rows(), k)));
        if (k <= 10) {
          EXPECT_TRUE(first_pass_sufficed(found));
        }
      }
    }
  }
}

TEST_P(LargeBase, ManyQueriesGoThroughInSlices) {
  const Table& many = normal(4100, 128, 3);  // enough for a running best at k = 1
  const Answer expected = find(some_rows(), many, 10);
  ASSERT_TRUE(same(expected.first(12, 10), oracle(some_rows(), many.view().slice(0, 12), 10)));
  const Limited limited(some_rows(), 4);
  const Index index(limited.context, some_rows(), options());
  for (const std::int64_t k : {1, 10}) {
    const Answer found = search(limited.context, index, many, k);
    EXPECT_TRUE(same(found, expected.first(many.rows(), k)));
    EXPECT_TRUE(first_pass_sufficed(found));
  }
}

TEST_P(LargeBase, BorrowedOrCopiedFromHostOrGpuMemory) {
  const DeviceMemory memory(some_rows().data, engine::dense_bytes(some_rows()));
  const Vectors on_gpu(memory.data(), ElementType::float32, some_rows().rows, 128, Device::cuda());
  const auto with_stride = [](Vectors vectors, std::int64_t stride) {
    vectors.rows /= stride;
    vectors.row_stride *= stride;
    return vectors;
  };
  for (const std::int64_t stride : {1, 2}) {
    const Answer& expected = oracle(with_stride(some_rows(), stride), queries(), 10, Metric::cosine);
    for (const Vectors& base : {with_stride(some_rows(), stride), with_stride(on_gpu, stride)}) {
      for (const bool borrow : {false, true}) {
        const Limited limited(some_rows(), 5);
        const Index index(limited.context, base, borrowing(borrow, Metric::cosine));
        ASSERT_TRUE(same(search(limited.context, index, queries(), 10), expected))
            << fmt::format("rows on {}, stride {}, borrow {}", to_string(base.device), stride, borrow);
      }
    }
  }
}

TEST_P(LargeBase, IndexesShareBorrowedReadOnlyRows) {
  const std::size_t bytes = engine::dense_bytes(some_rows());
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(pages, MAP_FAILED);
  const std::shared_ptr<void> mapping(pages, [&](void* start) { munmap(start, bytes); });
  std::memcpy(pages, some_rows().data, bytes);
  ASSERT_EQ(mprotect(pages, bytes, PROT_READ), 0);
  const Vectors all(pages, ElementType::float32, some_rows().rows, 128);
  const Vectors base = all.slice(0, 30'000);
  const Vectors across_its_end = all.slice(29'990, 20);

  const Limited limited(all, 4);
  auto first = std::make_unique<Index>(limited.context, base, borrowing(true));
  const Index second(limited.context, base, borrowing(true));
  const Answer& expected = oracle(base, across_its_end, 10);
  EXPECT_TRUE(same(search(limited.context, *first, across_its_end, 10), expected));
  first.reset();
  EXPECT_TRUE(same(search(limited.context, second, across_its_end, 10), expected));
}

TEST_P(LargeBase, AnIndexKeepsItsOwnCopyOfTheRows) {
  std::vector<float> values(some_rows().rows * 128);
  std::memcpy(values.data(), some_rows().data, engine::dense_bytes(some_rows()));
  const Limited limited(some_rows(), 4);
  const Index index(limited.context, view_of(values, 128), options());
  std::ranges::fill(values, NAN);
  EXPECT_TRUE(same(search(limited.context, index, queries(), 10), oracle(some_rows(), queries(), 10)));
  EXPECT_TRUE(throws<InvalidInput>([&] { Index(limited.context, view_of(values, 128), borrowing(true)); },
                                   {"row 0 of the base"}));
}

TEST_P(LargeBase, HardInputsReachTheDirectAndExhaustivePasses) {
  // Two tight clusters far apart defeat the codes, and the copies of row 0 defeat the differences too.
  static const Table points(90'001, 48, [&noise = rows()](auto row, auto column) {
    const auto source = row % 3 == 0 ? 0 : row;
    return 1e5 * noise.at(row % 3, 64 + column) + noise.at(source, column);
  });
  const Vectors asked = points.view().slice(0, 9);
  for (const Metric metric : metrics()) {
    const Limited limited(points, 4);
    const Index index(limited.context, points, options(metric));
    const Answer& expected = oracle(points, asked, 100, metric);
    for (const std::int64_t k : {1, 100}) {
      const Answer found = search(limited.context, index, asked, k);
      ASSERT_TRUE(same(found, expected.first(asked.rows, k))) << to_string(metric);
      EXPECT_TRUE(took(found, Precision::float64)) << describe(found.report);
      EXPECT_EQ(took(found, Precision::float32), screens() && metric != Metric::inner_product)
          << describe(found.report);
    }
  }
}

TEST_P(LargeBase, NarrowRowsAreSortedInHostMemory) {
  // The sort takes 24 bytes a row, and a row has 16.
  const Table& narrow = normal(600'001, 16, 4, ElementType::uint8);
  const Table& asked = normal(12, 16, 5, ElementType::uint8);
  const Limited limited(narrow, 2);
  const Index index(limited.context, narrow, options());
  EXPECT_TRUE(same(search(limited.context, index, asked, 10), oracle(narrow, asked, 10)));
}

TEST_P(LargeBase, ThreadsSearchItAtOnce) {
  const Limited limited(some_rows(), 4);
  const Index index(limited.context, some_rows(), options());
  const Answer& expected = oracle(some_rows(), queries(), 10);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&, &asked = queries()] {
      const Stream stream;
      for (int round = 0; round < 5; ++round) {
        ASSERT_TRUE(same(search(limited.context.with_stream(stream.get()), index, asked, 10), expected));
      }
    });
  }
}

TEST_P(LargeBase, ABudgetTooSmallToStreamSaysHowMuchIsNeeded) {
  const Context tiny({.device = device(), .memory_budget = 500'000});
  EXPECT_TRUE(throws<OutOfMemory>([&] { Index(tiny, some_rows(), options()); },
                                  {"budget of 500000 bytes", "the index needs"}));
  if (GetParam().route != Route::automatic) return;
  EXPECT_EQ(Index(Context({.memory_budget = 500'000}), some_rows()).device(), Device::cpu());
}

NEARCODE_ON_ROUTES(Gpu, LargeBase, gpu_routes());

}  // namespace
}  // namespace nearcode::tests
