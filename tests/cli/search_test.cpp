#include <cmath>

#include "datasets/generate.hpp"
#include "datasets/oracle.hpp"
#include "nearcode/context.hpp"
#include "tests/cli/shell.hpp"

namespace nearcode::tests {
namespace {

using Search = SmallFilesTest;

constexpr std::string_view nearest_table = "query\trank\tid\tsqeuclidean\n0\t0\t0\t4\n1\t0\t1\t0.25\n";

TEST_F(Search, PrintsATable) {
  EXPECT_EQ(output_of(search + "-k 1"), nearest_table);
  EXPECT_EQ(output_of(search + "-k 4 --metric euclidean --query-rows 1"),
            "query\trank\tid\teuclidean\n0\t0\t0\t2\n0\t1\t2\t7\n0\t2\t1\t10\n0\t3\t-1\tinf\n");
  EXPECT_EQ(output_of(search + "-k 1 --metric inner_product --base-rows 1"),
            "query\trank\tid\tinner_product\n0\t0\t0\t0\n1\t0\t0\t15\n");
}

TEST_F(Search, FindsTenByDefaultAndReadsNumbersAsDecimal) {
  const std::string table = output_of(search);
  EXPECT_TRUE(table.ends_with("\n1\t9\t-1\tinf\n")) << table;
  EXPECT_EQ(output_of(search + "-k 010"), table);
}

TEST_F(Search, WritesFilesInPlaceOfTheTable) {
  EXPECT_EQ(output_of(search + "-k 2 --ids i.ivecs --distances d.npy"), "");
  EXPECT_EQ(content("i.ivecs"), vecs_file<std::int32_t>(2, {0, 2, 1, 2}));
  EXPECT_EQ(content("d.npy"), npy_file<float>("<f4", "(2, 2)", {4, 49, 0.25, 36.25}));
  EXPECT_EQ(output_of(search + "-k 1 --distances d.npy --distance-type float64"), "");
  EXPECT_EQ(content("d.npy"), npy_file<double>("<f8", "(2, 1)", {4, 0.25}));
}

TEST_F(Search, EmptyInputs) {
  save("none.fbin", bin_file<float>(0, 2, {}));
  EXPECT_EQ(output_of("nearcode search base.npy none.fbin"), "query\trank\tid\tsqeuclidean\n");
  EXPECT_EQ(output_of("nearcode search none.fbin queries.fvecs -k 1"),
            "query\trank\tid\tsqeuclidean\n0\t0\t-1\tinf\n1\t0\t-1\tinf\n");
}

TEST_F(Search, PlainBinNeedsItsType) {
  save("a.bin", bin_file<std::uint8_t>(1, 2, {200, 0}));
  expect_failure("nearcode search a.bin a.bin", 2, {"a.bin", "element type"});
  EXPECT_EQ(output_of("nearcode search a.bin a.bin -k 1 --metric inner_product --type uint8"),
            "query\trank\tid\tinner_product\n0\t0\t0\t40000\n");
}

TEST_F(Search, VerboseNamesThePasses) {
  const Outcome outcome =
      run(search + "-k 1 -v --route highway --precision float64 --threads 1 --memory 64M");
  EXPECT_EQ(outcome.output, nearest_table);
  EXPECT_TRUE(
      mentions(outcome.errors, {"device: cpu", "3 x 2 float64", "pass 1: highway float64, 2 queries"}));
}

TEST_F(Search, ManyBatchesArriveInOrder) {
  constexpr int rows = 20;
  constexpr int queries = 12'000;  // 48 MB
  constexpr int dimension = 1000;
  const std::vector<float> row_values = datasets::gauss(rows, dimension, 1);
  const std::vector<float> query_values = datasets::gauss(queries, dimension, 2);
  save("base.fvecs", vecs_file(dimension, row_values));
  save("many.fbin", bin_file(queries, dimension, query_values));
  std::vector<std::int64_t> ids(2 * queries);
  std::vector<float> distances(2 * queries);
  datasets::oracle_search({row_values.data(), ElementType::float32, rows, dimension},
                          {query_values.data(), ElementType::float32, queries, dimension}, Metric::cosine,
                          {distances.data(), ids.data(), queries, 2});

  output_of("nearcode search base.fvecs many.fbin -k 2 --metric cosine --ids i.npy --distances d.fvecs");
  EXPECT_TRUE(content("i.npy") == npy_file("<i8", "(12000, 2)", ids));
  EXPECT_TRUE(content("d.fvecs") == vecs_file(2, distances));
}

TEST_F(Search, BadDataLeavesNoOutput) {
  save("nan.fvecs", vecs_file<float>(2, {0, 0, 1, NAN}));
  save("long.fvecs", vecs_file<float>(3, {0, 0, 0}));
  save("cut.fbin", bin_file<float>(5, 2, {1, 2, 3}));
  const Names before = listing();
  for (const std::string command : {"nearcode search ", "nearcode search --ids i.npy "}) {
    expect_failure(command + "nan.fvecs queries.fvecs", 2, {"row 1 of the base", "NaN"});
    expect_failure(command + "base.npy nan.fvecs", 2, {"row 1 of the queries", "NaN"});
    expect_failure(command + "base.npy long.fvecs", 2,
                   {"long.fvecs have dimension 3", "base.npy has dimension 2"});
    expect_failure(command + "cut.fbin queries.fvecs", 2, {"cut.fbin", "5 rows", "only 1"});
    expect_failure(command + "base.npy missing.npy", 1, {"missing.npy", "No such file"});
  }
  EXPECT_EQ(listing(), before);
}

TEST_F(Search, TooLittleMemory) { expect_failure(search + "--device cpu --memory 16", 4, {"16"}); }

TEST_F(Search, WithNoUsableGpu) {
  const std::string hidden = "CUDA_VISIBLE_DEVICES= ";
  const Outcome outcome = run(hidden + search + "-k 1 --device auto -v");
  EXPECT_EQ(outcome.output, nearest_table);
  EXPECT_TRUE(mentions(outcome.errors, {"device: cpu"}));
  // A job so large that `auto` looks for a GPU.
  EXPECT_TRUE(mentions(output_of(hidden + "nearcode info --rows 100000000 --dimension 768 --queries 1000000"),
                       {"device: cpu"}));

  expect_failure(hidden + search + "--device cuda --ids i.npy", 3, {"no usable GPU: "});
  EXPECT_FALSE(std::filesystem::exists(path("i.npy")));
  EXPECT_TRUE(mentions(output_of(hidden + "nearcode info"), {"\ncpu: ", "no usable GPU: "}));
}

using Commands = ShellTest;

TEST_F(Commands, InfoExplainsAShape) {
  EXPECT_TRUE(mentions(output_of("nearcode info --rows 1000000 --dimension 128 -k 10 --device cpu"),
                       {"device: cpu", "pass 1: highway int8"}));
  expect_failure("nearcode info --rows 10", 2, {"--dimension"});
}

TEST_F(Commands, DemoChecksItselfOnTheBestDevice) {
  const bool has_gpu = list_devices().why_no_gpu.empty();
  EXPECT_TRUE(mentions(output_of("nearcode demo"),
                       {has_gpu ? "device: cuda:" : "device: cpu", "time: ", "7000 of 7000"}));
}

}  // namespace
}  // namespace nearcode::tests
