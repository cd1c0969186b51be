// A base of more than 2^32 values, in which any offset held in 32 bits would go wrong.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "datasets/oracle.hpp"
#include "engine/resources.hpp"
#include "tests/support/placement.hpp"
#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

// No power of two, so that an offset which wraps round does not land on the start of a row.
constexpr std::int64_t dimension = 200;
constexpr std::int64_t row_at_limit = (std::int64_t{1} << 32U) / dimension;
constexpr std::int64_t row_count = row_at_limit + row_at_limit / 8;
constexpr std::int64_t k = 20;

/// The rows that the queries are near: on either side of 2^31 and 2^32 values, and at the ends.
const Ids marked = {0, row_at_limit / 2, row_at_limit / 2 + 1, row_at_limit, row_at_limit + 1, row_count - 1};

/// The base is drawn and given to the oracle in parts, on all threads.
constexpr std::int64_t part_rows = 1 << 16;
constexpr std::int64_t parts = divide_up(row_count, part_rows);

/// The first part that lies wholly beyond 2^32 values.
constexpr std::int64_t first_far_part = row_at_limit / part_rows + 1;

class HugeBase : public RouteTest {
 protected:
  void SetUp() override {
    RouteTest::SetUp();
    if (IsSkipped()) return;
    for (const DeviceInfo& info : {machine().devices.at(0), machine().devices.at(1)}) {
      if (info.memory < std::size_t{60} << 30U) GTEST_SKIP() << "needs 60 GiB on " << to_string(info.device);
    }
    auto* values = host_.room<std::uint8_t>(row_count * dimension);
    base = {values, ElementType::uint8, row_count, dimension};
    queries = {query_values_.data(), ElementType::uint8, std::ssize(marked), dimension};
    threads().for_each(parts, [&](std::int64_t number, int /*worker*/) {
      std::mt19937_64 random(number);
      auto* words = reinterpret_cast<std::uint64_t*>(values + number * part_rows * dimension);
      std::generate_n(words, part(number).rows * dimension / 8, std::ref(random));
    });
    for (std::size_t i = 0; i < query_values_.size(); ++i)
      query_values_[i] = values[marked[i / dimension] * dimension + i % dimension] ^ (i % 8);
    nearest_in_parts_.resize(parts, Answer(queries.rows, k));
    threads().for_each(parts, [&](std::int64_t number, int /*worker*/) {
      datasets::oracle_search(part(number), queries, Metric::sqeuclidean,
                              nearest_in_parts_[number].results());
    });
  }

  static const Context& cpu() { return shared_context(Device::cpu()); }
  static engine::ThreadPool& threads() { return cpu().resources().threads; }

  [[nodiscard]] Vectors part(std::int64_t number) const {
    return base.slice(number * part_rows, std::min(part_rows, row_count - number * part_rows));
  }

  /// The oracle's answer among the parts from `first` to `end`.
  [[nodiscard]] Answer expected(std::int64_t first = 0, std::int64_t end = parts) const {
    Answer merged(queries.rows, k);
    for (std::int64_t query = 0; query < queries.rows; ++query) {
      std::vector<std::pair<double, std::int64_t>> all;
      for (std::int64_t number = first; number < end; ++number) {
        const Answer& nearest = nearest_in_parts_[number];
        for (std::int64_t i = query * k; i < (query + 1) * k; ++i)
          all.emplace_back(nearest.distances[i], number * part_rows + nearest.ids[i]);
      }
      std::ranges::sort(all);
      for (std::int64_t rank = 0; rank < k; ++rank)
        std::tie(merged.distances[query * k + rank], merged.ids[query * k + rank]) = all[rank];
    }
    return merged;
  }

  [[nodiscard]] Answer ask(const Index& index, const Filter& filter = {}, const Probing& probing = {}) const {
    Answer found(queries.rows, k);
    found.report = index.search(context(), queries, found.results(), filter, probing);
    return found;
  }

  void check_routes(const Vectors& on_gpu) const {
    for (const Forcing& forcing : gpu_routes()) {
      if (forcing.route == Route::wgmma && machine().devices.at(1).capability != 90) continue;
      const Index index(context(), on_gpu,
                        {.borrow = true, .route = forcing.route, .precision = forcing.precision});
      const Answer found = ask(index);
      EXPECT_TRUE(same(found, expected())) << forcing;
      EXPECT_EQ(found.report.passes.size(), 1) << forcing << "; " << describe(found.report);
      EXPECT_TRUE(same(search(context(), index, queries, 1), expected().first(queries.rows, 1))) << forcing;
    }
  }

  void check_filters_and_contents(Index index) const {
    const Answer right = expected();
    EXPECT_TRUE(same(ask(index), right));
    const RangeResults within =
        index.range_search(context(), queries.slice(queries.rows - 1, 1), right.distances.back());
    EXPECT_EQ(within.ids, Ids(right.ids.end() - k, right.ids.end()));
    for (const std::int64_t end : {first_far_part + 1, parts}) {
      Ids allowed(std::min(end * part_rows, row_count) - first_far_part * part_rows);
      std::iota(allowed.begin(), allowed.end(), first_far_part * part_rows);
      EXPECT_TRUE(same(ask(index, {.allow = allowed}), expected(first_far_part, end)));
      if (end < parts) continue;
      EXPECT_TRUE(same(ask(index, {.deny = allowed}), expected(0, first_far_part)));
      index.remove(context(), allowed);
      EXPECT_TRUE(same(ask(index), expected(0, first_far_part)));
      index.add(context(), base.slice(allowed[0], std::ssize(allowed)), {.ids = allowed});
      EXPECT_TRUE(same(ask(index), right));
    }
  }

  void check_get(const Index& index) const {
    std::vector<std::uint8_t> rows(marked.size() * dimension);
    index.get(context(), marked, rows.data(), ElementType::uint8);
    for (std::size_t i = 0; i < marked.size(); ++i)
      EXPECT_EQ(std::memcmp(&rows[i * dimension], base.slice(marked[i], 1).data, dimension), 0) << marked[i];
  }

  /// The last rows' labels and codes, against those that the CPU gives those rows alone.
  void check_training(const Vectors& on_gpu) const {
    constexpr std::int64_t clusters = 16;
    constexpr std::int64_t count = 1000;
    const Vectors last = base.slice(row_count - count, count);
    Placement gpu(context(), device());
    auto* centroids = gpu.room<float>(clusters * dimension);
    auto* labels = gpu.room<std::int64_t>(row_count);
    kmeans(context(), on_gpu, {centroids, clusters, labels, device()},
           {.method = KMeansMethod::lloyd, .iterations = 1});
    const std::vector<float> codebook = gpu.fetch(centroids, clusters * dimension);
    const Ids& nearest = oracle(view_of(codebook, dimension), last, 1).ids;
    EXPECT_EQ(gpu.fetch(labels + row_count - count, count), nearest);
    auto* assigned = gpu.room<std::int64_t>(row_count);
    assign(context(), Vectors(centroids, ElementType::float32, clusters, dimension, device()), on_gpu,
           {assigned, 1, row_count, device()});
    EXPECT_EQ(gpu.fetch(assigned + row_count - count, count), nearest);

    for (const char* name : {"sq8", "pq25x4"}) {
      const Codec codec = train_codec(cpu(), last, parse_codec(name));
      const std::int64_t bytes = codec.code_bytes();
      auto* codes = gpu.room<std::uint8_t>(row_count * bytes);
      codec.encode(context(), on_gpu, {codes, row_count, bytes, device()});
      std::vector<std::uint8_t> right(count * bytes);
      codec.encode(cpu(), last, {right.data(), count, bytes});
      EXPECT_TRUE(gpu.fetch(codes + (row_count - count) * bytes, count * bytes) == right) << name;
    }
  }

  Vectors base;
  Vectors queries;

 private:
  Placement host_{cpu(), Device::cpu()};
  std::vector<std::uint8_t> query_values_ = std::vector<std::uint8_t>(marked.size() * dimension);
  std::vector<Answer> nearest_in_parts_;
};

// One test, since drawing the base and asking the oracle take most of its time.
TEST_P(HugeBase, EveryCallReachesItsLastRows) {
  ASSERT_EQ(expected().first(queries.rows, 1).ids, marked);
  Placement gpu(context(), device());
  const Vectors on_gpu = gpu.copy(base);
  check_routes(on_gpu);
  check_training(on_gpu);
  {
    const Index index(context(), base);
    check_get(index);
    check_filters_and_contents(index.snapshot());
  }
  {
    const Index lists(context(), on_gpu, {.lists = 64});
    check_get(lists);
    EXPECT_TRUE(same(ask(lists, {}, {.probes = 64}), expected()));
  }
  const Context limited({.device = device(), .memory_budget = 1 << 30});
  EXPECT_TRUE(same(search(limited, Index(limited, on_gpu, {.borrow = true}), queries, k), expected()));
  EXPECT_TRUE(same(search(cpu(), Index(cpu(), base, {.borrow = true}), queries, k), expected()));
}

NEARCODE_ON_ROUTES(Gpu, HugeBase, std::vector{Forcing{Device::cuda()}});

}  // namespace
}  // namespace nearcode::tests
