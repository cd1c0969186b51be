// Bad input is refused by name, and the index works as before.
#include <cmath>
#include <cstdlib>

#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

class BadValues : public RouteTest {};

TEST_P(BadValues, InTheBaseNameTheirRow) {
  for (const ElementType type :
       {ElementType::float32, ElementType::float64, ElementType::float16, ElementType::bfloat16}) {
    for (const double value : {double{NAN}, HUGE_VAL, -HUGE_VAL}) {
      for (const std::int64_t row : {0, 1, 2999}) {
        Table rows = normal(3000, 9, 1, type);
        rows.set(row, 8, value);
        ASSERT_TRUE(throws<InvalidInput>([&] { Index(context(), rows, options()); },
                                         {"row " + std::to_string(row) + " of the base"}))
            << value << " in " << to_string(type);
      }
    }
  }
}

TEST_P(BadValues, BeyondFloat32AreRefused) {
  const Table& good = normal(500, 9, 1, ElementType::float64);
  Table bad = good;
  bad.set(321, 4, -3.5e38);
  for (const Metric metric : metrics()) {
    EXPECT_TRUE(throws<InvalidInput>([&] { find(bad, good, 1, metric); }, {"row 321 of the base", "range"}));
    EXPECT_TRUE(
        throws<InvalidInput>([&] { find(good, bad, 1, metric); }, {"row 321 of the queries", "range"}));
  }
}

TEST_P(BadValues, TheFirstOfSeveralIsNamed) {
  const Table& good = normal(6200, 9, 1);
  Table bad = good;
  // From row 1234 on, so that the rows which are sampled to centre the index are bad too.
  for (std::int64_t row = 1234; row < bad.rows(); ++row) bad.set(row, row % 9, NAN);
  EXPECT_TRUE(throws<InvalidInput>([&] { Index(context(), bad, options()); }, {"row 1234 of the base"}));
  EXPECT_TRUE(
      throws<InvalidInput>([&] { find(good.view().slice(0, 100), bad, 3); }, {"row 1234 of the queries"}));
}

TEST_P(BadValues, InAQueryNameItsRowAndLeaveTheIndexUnchanged) {
  const Table& rows = normal(40, 5, 1);
  Table queries = normal(70'010, 5, 2);
  queries.set(70'000, 4, HUGE_VAL);
  const Vectors good = queries.view().slice(0, 100);
  const Index index(context(), rows, options());
  for (const std::int64_t k : {1, 3}) {
    EXPECT_TRUE(
        throws<InvalidInput>([&] { search(context(), index, queries, k); }, {"row 70000 of the queries"}));
    EXPECT_TRUE(same(search(context(), index, good, k), oracle(rows, good, k)));
  }
}

TEST_P(BadValues, InAQueryAreRefusedByAnEmptyIndexToo) {
  EXPECT_TRUE(throws<InvalidInput>(
      [&] {
        find(filled(0, 2, 0), table_of({{0, 0}, {0, NAN}}), 1);
      },
      {"row 1 of the queries"}));
}

NEARCODE_ON_EVERY_ROUTE(BadValues);

class BadArguments : public testing::Test {
 public:
  [[nodiscard]] testing::AssertionResult refuses_base(const Vectors& base, std::string_view phrase) const {
    return throws<InvalidInput>([&] { Index(context, base); }, {"base", phrase});
  }

  [[nodiscard]] testing::AssertionResult refuses_search(
      const Vectors& queries, const Results& results, std::initializer_list<std::string_view> phrases) const {
    return throws<InvalidInput>([&] { index.search(context, queries, results); }, phrases);
  }

  const Context& context = shared_context(Device::cpu());
  const Table& rows = normal(10, 4, 1);
  const Index index{context, rows};
  Answer answer{10, 2};
};

TEST_F(BadArguments, ShapeOfTheBase) {
  const void* data = rows.view().data;
  EXPECT_TRUE(refuses_base({data, ElementType::float32, 1, 0}, "is 0; expected 1 to 65536"));
  EXPECT_TRUE(refuses_base({data, ElementType::float32, 1, max_dimension + 1}, "is 65537"));
  EXPECT_TRUE(refuses_base({data, ElementType::float32, -1, 4}, "is -1"));
  EXPECT_TRUE(refuses_base({data, ElementType::float32, max_rows + 1, 4}, "2000000001"));
}

TEST_F(BadArguments, Pointers) {
  EXPECT_TRUE(refuses_base({nullptr, ElementType::float32, 1, 4}, "null"));
  EXPECT_TRUE(refuses_base({static_cast<const char*>(rows.view().data) + 1, ElementType::float32, 1, 4},
                           "multiple of 4"));
  EXPECT_TRUE(refuses_search({nullptr, ElementType::float32, 10, 4}, answer.results(), {"queries", "null"}));
  EXPECT_TRUE(refuses_search(rows, {answer.distances.data(), nullptr, 10, 2}, {"ids", "null"}));
  EXPECT_TRUE(
      refuses_search(rows, {static_cast<float*>(nullptr), answer.ids.data(), 10, 2}, {"distances", "null"}));
}

TEST_F(BadArguments, MismatchedDimensionsAreBothNamed) {
  const Table& wider = normal(10, 5, 1);
  EXPECT_TRUE(refuses_search(wider, answer.results(), {"dimension 5", "dimension 4"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { nearcode::search(context, rows, wider, answer.results()); },
                                   {"dimension 5", "dimension 4"}));
}

TEST_F(BadArguments, ShapeOfTheResults) {
  Results results = answer.results();
  EXPECT_TRUE(refuses_search(rows, results.slice(0, 9), {"9 rows", "10 queries"}));
  results.distance_type = ElementType::float16;
  EXPECT_TRUE(refuses_search(rows, results, {"float16", "expected float32 or float64"}));
  EXPECT_TRUE(refuses_search(rows, {answer.distances.data(), answer.ids.data(), 10, 0}, {"k is 0"}));
  EXPECT_TRUE(refuses_search(rows, {answer.distances.data(), answer.ids.data(), 10, -3}, {"k is -3"}));
  EXPECT_TRUE(refuses_search(rows, {answer.distances.data(), answer.ids.data(), 10, max_rows + 1},
                             {"k is 2000000001"}));
}

TEST_F(BadArguments, Options) {
  EXPECT_TRUE(throws<InvalidInput>([] { Context({.threads = -1}); }, {"threads is -1"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { Index(context, rows, {.route = Route::wgmma}); }, {"wgmma", "cpu"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { Index(context, rows, {.precision = Precision::float16}); },
                                   {"float16", "highway"}));
}

TEST_F(BadArguments, AGpuThatDoesNotExist) {
  const Context absent({.device = Device::cuda(99)});
  EXPECT_TRUE(throws<DeviceError>([&] { Index(absent, rows); }));
}

/// Exits with 0 if `auto` takes the CPU and `cuda` says why it cannot be used.
[[noreturn]] void search_with_gpus_hidden() {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);  // NOLINT(concurrency-mt-unsafe)
  const Table& rows = normal(20'000, 8, 1);
  const Vectors queries = rows.view().slice(0, 5);
  const Context automatic({.threads = 1});
  const Index index(automatic, rows);
  EXPECT_EQ(index.device(), Device::cpu());
  EXPECT_TRUE(same(search(automatic, index, queries, 3), oracle(rows, queries, 3)));

  const DeviceList list = list_devices();
  EXPECT_EQ(list.devices.size(), 1);
  EXPECT_TRUE(mentions(list.why_no_gpu, {"no usable GPU: "}));
  EXPECT_TRUE(
      throws<DeviceError>([&] { Index(Context({.device = Device::cuda()}), rows); }, {list.why_no_gpu}));
  std::_Exit(testing::Test::HasFailure() ? 1 : 0);
}

TEST(NoUsableGpu, AutoTakesTheCpuAndCudaSaysWhy) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, in which CUDA has not started
  EXPECT_EXIT(search_with_gpus_hidden(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace nearcode::tests
