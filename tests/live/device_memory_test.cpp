// Updates and filters whose arrays are in GPU memory, and updates under a GPU's budget.
#include "tests/live/approximate.hpp"
#include "tests/support/gpu.hpp"

namespace nearcode::tests {
namespace {

class GpuIds {
 public:
  explicit GpuIds(const Ids& ids) : memory_(ids.data(), ids.size() * sizeof ids[0]), size_(std::ssize(ids)) {}
  [[nodiscard]] Integers view() const {
    return {static_cast<std::int64_t*>(memory_.data()), size_, Device::cuda()};
  }

 private:
  DeviceMemory memory_;
  std::int64_t size_;
};

using GpuArrays = RouteTest;

TEST_P(GpuArrays, ServeAnApproximateIndexOnEitherDevice) {
  const Table rows = clustered(4000, 16, 1);
  const Table more = clustered(300, 16, 2);
  const Table queries = clustered(30, 16, 3);
  const Context& on_cpu = shared_context(Device::cpu());
  const Ids denied = counting(0, 1000, 3);
  const Ids allowed = counting(0, 20, 200);
  Ids wanted(30);
  wanted[7] = wanted[20] = 1;
  for (const IndexOptions& options : {approximate(200, nullptr), approximate(200, "opq4x4", Metric::cosine),
                                      approximate(200, "sq8", Metric::euclidean, false)}) {
    Index expected(on_cpu, rows, options, {.labels = Ids(4000, 0)});
    expected.add(on_cpu, more, {.labels = Ids(300, 1)});
    expected.tune(on_cpu, queries, 0.9);
    for (const Device home : {Device::cuda(), Device::cpu()}) {
      const Context& own = shared_context(home);
      Index index(own, DeviceTable(rows).view, options, {.labels = Ids(4000, 0)});
      index.add(own, DeviceTable(more).view, {.labels = Ids(300, 1)});
      index.tune(own, DeviceTable(queries).view, 0.9);
      EXPECT_TRUE(index.to_bytes(own) == expected.to_bytes(on_cpu));
      for (const Filter& filter : {Filter(), {.deny = denied}, {.allow = allowed}, {.labels = wanted}}) {
        Answer found(30, 25);
        const DeviceMemory distances(found.distances.data(), 750 * sizeof(double));
        const DeviceMemory ids(found.ids.data(), 750 * sizeof(std::int64_t));
        index.search(own, DeviceTable(queries).view,
                     {static_cast<double*>(distances.data()), static_cast<std::int64_t*>(ids.data()), 30, 25,
                      Device::cuda()},
                     filter, {.probes = 1});
        distances.copy_to(found.distances.data());
        ids.copy_to(found.ids.data());
        EXPECT_TRUE(same(found, search(on_cpu, expected, queries, 25, filter, {.probes = 1})));
      }
      std::vector<float> values(20 * 16);
      const DeviceMemory there(values.data(), values.size() * sizeof(float));
      index.get(own, allowed, there.data(), ElementType::float32, Device::cuda());
      there.copy_to(values.data());
      std::vector<float> right(values.size());
      expected.get(on_cpu, allowed, right.data(), ElementType::float32);
      EXPECT_EQ(values, right);
    }
  }
}

TEST_P(GpuArrays, ServeAnIndexOnEitherDevice) {
  for (const Device home : {Device::cuda(), Device::cpu()}) {
    const Context& own = shared_context(home);
    const Table& rows = normal(50'000, 40, 1);
    const Table& more = normal(700, 40, 2, ElementType::float16);
    const Table& queries = normal(30, 40, 3);
    const Ids ids = counting(200'000, 50'000, -3);
    const Ids more_ids = counting(199'000, 700, 2);
    Model model(40, Metric::sqeuclidean);
    Index index(own, DeviceTable(rows).view, {}, {GpuIds(ids).view(), GpuIds(Ids(50'000, 3)).view()});
    model.add(rows, ids, Ids(50'000, 3));
    index.add(own, DeviceTable(more).view, {GpuIds(more_ids).view(), Ids(700, 3)}, IfPresent::replace);
    model.add(more, more_ids, Ids(700, 3));
    const Ids removed = counting(60'000, 9000, 7);
    EXPECT_EQ(index.remove(own, GpuIds(removed).view()), model.remove(removed));

    const Ids allowed = counting(0, 150'000, 2);
    const Ids denied = counting(0, 30'000, 10);
    Answer found(30, 10);
    const DeviceMemory distances(found.distances.data(), 300 * sizeof(double));
    const DeviceMemory found_ids(found.ids.data(), 300 * sizeof(std::int64_t));
    index.search(own, DeviceTable(queries).view,
                 {static_cast<double*>(distances.data()), static_cast<std::int64_t*>(found_ids.data()), 30,
                  10, Device::cuda()},
                 {GpuIds(allowed).view(), GpuIds(denied).view(), GpuIds(Ids(30, 3)).view()});
    distances.copy_to(found.distances.data());
    found_ids.copy_to(found.ids.data());
    EXPECT_TRUE(same(found, model.search(queries, 10, {allowed, denied})));
    EXPECT_TRUE(
        same(index.range_search(own, DeviceTable(queries).view, 35), model.range_search(queries, 35)));

    Distances values(300 * 40);
    const DeviceMemory fetched(values.data(), values.size() * sizeof(double));
    index.get(own, GpuIds(found.ids).view(), fetched.data(), ElementType::float64, Device::cuda());
    fetched.copy_to(values.data());
    const Table expected = model.table(found.ids);
    EXPECT_TRUE(std::equal(values.begin(), values.end(), static_cast<const double*>(expected.view().data)));
    EXPECT_TRUE(throws<InvalidInput>(
        [&] {
          index.remove(own, {ids.data(), 5, Device::cuda()});
        },
        {"host memory"}));
  }
}

TEST_P(GpuArrays, AnIndexGrowsPastItsBudget) {
  constexpr std::size_t budget = 12U << 20U;
  const Context limited({.device = device(), .memory_budget = budget});
  const Table& rows = normal(4000, 64, 1);
  const Table& queries = normal(10, 64, 2);
  Model model(64, Metric::sqeuclidean);
  Index index(limited, filled(0, 64, 0));
  for (std::int64_t round = 0; round < 20; ++round) {
    const Ids ids = counting(100'000 - round, 4000, -20);
    index.add(limited, rows, {.ids = ids});
    model.add(rows, ids);
  }
  EXPECT_TRUE(same(search(limited, index, queries, 30), model.search(queries, 30)));
  const Ids removed = counting(0, 50'000, 2);
  EXPECT_EQ(index.remove(limited, removed), model.remove(removed));
  EXPECT_TRUE(model.is_held_by(limited, index));
  EXPECT_LE(limited.peak_memory(device()), budget);
}

TEST_P(GpuArrays, AnUpdateWithoutMemoryChangesNothing) {
  const Table& rows = normal(2000, 16, 1);
  Index index(context(), rows);
  const std::string before = index.to_bytes(context());
  const Context starved({.device = device(), .memory_budget = 64});
  EXPECT_TRUE(
      throws<OutOfMemory>([&] { index.add(starved, rows, {.ids = counting(0, 2000)}, IfPresent::replace); }));
  EXPECT_TRUE(throws<OutOfMemory>([&] { index.add(starved, rows); }));
  EXPECT_TRUE(throws<OutOfMemory>([&] { index.remove(starved, Ids{5}); }));
  EXPECT_TRUE(index.to_bytes(context()) == before);
}

TEST_P(GpuArrays, AnAutomaticIndexMovesToTheGpuAsItGrows) {
  const Context automatic;
  const Table& rows = normal(50'000, 40, 1);
  Index index(automatic, filled(0, 40, 0));
  index.add(automatic, rows);
  EXPECT_EQ(index.device(), Device::cuda());
  EXPECT_TRUE(same(search(automatic, index, normal(30, 40, 3), 4), oracle(rows, normal(30, 40, 3), 4)));
}

NEARCODE_ON_ROUTES(Gpu, GpuArrays, std::vector{Forcing{Device::cuda()}});

}  // namespace
}  // namespace nearcode::tests
