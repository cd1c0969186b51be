#include <nlohmann/json.hpp>
#include <random>

#include "nearcode/context.hpp"
#include "tests/cli/shell.hpp"
#include "tests/datasets/hdf5_builder.hpp"

namespace nearcode::tests {
namespace {

using Ids = std::vector<std::int32_t>;
using Json = nlohmann::json;

/// Each metric has another nearest row for the first query.
class Eval : public ShellTest {
 protected:
  void SetUp() override {
    ShellTest::SetUp();
    save("base.fvecs", vecs_file(2, base));
    save("queries.fvecs", vecs_file(2, queries));
    save("truth.ivecs", vecs_file(2, Ids{0, 1, 3, 0}));
  }

  Json report_of(const std::string& command) { return Json::parse(output_of(command + " --json")); }

  void save_set(const std::string& metric, const Ids& truth) {
    Hdf5Builder(path("set.hdf5"))
        .add("train", 2, base)
        .add("test", 2, queries)
        .add("neighbors", 2, truth)
        .set("distance", metric);
  }

  const std::vector<float> base = {1, 1, 3, 0, 8, 9, -1, 2};
  const std::vector<float> queries = {1, 0, -1, 3};
  const std::string eval = "nearcode eval base.fvecs queries.fvecs ";
};

TEST_F(Eval, ReportsRecallSpeedAndMemory) {
  const Json report = report_of(eval + "truth.ivecs --device cpu");
  EXPECT_EQ(report["k"], 2);
  EXPECT_EQ(report["metric"], "euclidean");
  ASSERT_EQ(report["runs"].size(), 1);
  const Json& run = report["runs"][0];
  EXPECT_EQ(run["name"], "cpu");
  EXPECT_EQ(run["recall"], 1);
  for (const char* field : {"queries_per_second", "latency_median_ms", "build_ms", "host_bytes"}) {
    EXPECT_GT(run.at(field).get<double>(), 0) << field;
  }
  EXPECT_GE(run["latency_p99_ms"], run["latency_median_ms"]);
  EXPECT_TRUE(run.at("gpu_bytes").is_null());
  EXPECT_TRUE(
      mentions(output_of(eval + "truth.ivecs -k 1 --query-rows 1 --single-queries 0"),
               {"base.fvecs: 4 x 2, 1 queries, euclidean, k = 1\n", "queries/s", "\nnearcode  1.0000"}));
}

TEST_F(Eval, SweepsTheSettingsOfAnApproximateIndex) {
  std::vector<float> rows(2000 * 8);
  std::mt19937 random(1);
  for (float& value : rows) value = std::normal_distribution<float>()(random);
  save("base.fvecs", vecs_file(8, rows));
  save("queries.fvecs", vecs_file(8, std::vector<float>(rows.begin() + 3, rows.begin() + 3 + 100 * 8)));
  output_of("nearcode search base.fvecs queries.fvecs --ids found.ivecs");
  const std::string command = eval + "found.ivecs --device cpu --single-queries 2 --lists 32";

  const Json runs = report_of(command)["runs"];
  ASSERT_GE(runs.size(), 6);
  EXPECT_EQ(runs[0]["recall"], 1);
  EXPECT_EQ(runs[1]["name"], "defaults");
  EXPECT_EQ(runs[2]["tool"], "nearcode,cpu,lists=32");
  EXPECT_EQ(runs[2]["name"], "probes=1");
  EXPECT_LT(runs[2]["recall"], 0.8);
  for (std::size_t i = 3; i < runs.size(); ++i) EXPECT_GE(runs[i]["recall"], runs[i - 1]["recall"]);
  EXPECT_GE(runs.back()["recall"], 0.99);

  EXPECT_TRUE(mentions(
      output_of(command + " --codec pq4x4"),
      {"probes=1 rerank=0\n", "probes=2 rerank=160\n", "0.999+\n", "b  nearcode,cpu,lists=32,pq4x4\n"}));
}

TEST_F(Eval, ShowsProgressOnATerminalAndWipesIt) {
  // The base starts to arrive later than progress is first due. `script` provides the terminal.
  const std::string slowly = "mkfifo slow.fvecs; { sleep 0.3; cat base.fvecs; } >slow.fvecs & ";
  const std::string command = "nearcode eval slow.fvecs queries.fvecs truth.ivecs --device cpu";
  EXPECT_TRUE(mentions(output_of(slowly + "script -qec '" + command + "' /dev/null </dev/null"),
                       {"\rreading the base: ", "4 rows", "\r\033[Kslow.fvecs: 4 x 2"}));
  EXPECT_TRUE(output_of("rm slow.fvecs; " + slowly + command).starts_with("slow.fvecs: 4 x 2"));
}

TEST_F(Eval, TakesTheMetricFromTheFile) {
  save_set("angular", {1, 0, 3, 2});
  EXPECT_EQ(report_of("nearcode eval set.hdf5")["metric"], "cosine");
  expect_failure("nearcode eval set.hdf5 --metric euclidean", 2, {"set.hdf5", "query 0", "another metric"});
  save_set("ip", {2, 1, 2, 3});
  EXPECT_EQ(report_of(eval + "set.hdf5")["metric"], "inner_product");
  EXPECT_EQ(report_of("nearcode eval set.hdf5")["runs"][0]["recall"], 1);
}

TEST_F(Eval, RefusesDamageToTheTextOfAnAttribute) {
  save_set("euclidean", {0, 1, 3, 0});
  const std::string whole = content("set.hdf5");
  const std::size_t heap = whole.find("GCOL");
  const std::size_t reference = whole.find(bytes_of<std::uint32_t>({9}) + bytes_of<std::uint64_t>({heap}));
  ASSERT_NE(reference, std::string::npos);
  // The reference's length, address and number; the heap's signature; its object's number and size.
  for (const std::size_t place : {reference, reference + 3, reference + 4, reference + 11, reference + 12,
                                  reference + 14, heap, heap + 16, heap + 24, heap + 25, heap + 31}) {
    std::string damaged = whole;
    damaged[place] ^= 0x55;
    save("set.hdf5", damaged);
    expect_failure("nearcode eval set.hdf5", 2, {"set.hdf5", "attribute is damaged"});
  }
}

TEST_F(Eval, HammingOnPackedBytesAndOnColumns) {
  using Bytes = std::vector<std::uint8_t>;
  Hdf5Builder(path("packed.hdf5"))
      .add("train", 1, Bytes{7, 128, 255})
      .add("test", 1, Bytes{0})
      .add("neighbors", 2, Ids{1, 0})
      .add("distances", 2, std::vector<float>{1, 3})
      .set("distance", "hamming");
  Hdf5Builder(path("columns.hdf5"))
      .add("train", 4, Bytes{1, 1, 1, 0, 0, 0, 0, 1})
      .add("test", 4, Bytes(4))
      .add("neighbors", 2, Ids{1, 0})
      .add("distances", 2, std::vector<float>{0.25, 0.75})
      .set("distance", "hamming");
  EXPECT_TRUE(mentions(output_of("nearcode eval packed.hdf5"), {"3 x 1", "hamming", "nearcode  1.0000"}));
  EXPECT_TRUE(mentions(output_of("nearcode eval columns.hdf5"), {"2 x 4", "hamming", "nearcode  1.0000"}));
}

TEST_F(Eval, ScoresOtherToolsResults) {
  save("other\xff.ibin", bin_file(2, 2, Ids{0, 2, 3, 0}));
  const Json plain = report_of(eval + "truth.ivecs --results other*.ibin --seconds 0.5")["runs"][1];
  EXPECT_EQ(plain["recall"], 0.75);
  EXPECT_EQ(plain["queries_per_second"], 4);

  Hdf5Builder(path("run.hdf5"))
      .add("neighbors", 2, Ids{0, 0, -1, -1})
      .add("times", 2, std::vector<float>{0.75, 0.25})
      .set("algo", "guess");
  const Json timed =
      report_of("nearcode eval --results run.hdf5 base.fvecs queries.fvecs truth.ivecs")["runs"][1];
  EXPECT_EQ(timed["tool"], "guess");
  EXPECT_EQ(timed["recall"], 0.25);
  EXPECT_EQ(timed["queries_per_second"], 2);
  EXPECT_EQ(timed["latency_median_ms"], 250);
  EXPECT_EQ(timed["latency_p99_ms"], 750);
  const Json first = report_of(eval + "truth.ivecs --results run.hdf5 --query-rows 1")["runs"][1];
  EXPECT_EQ(first["recall"], 0.5);
  EXPECT_EQ(first["queries_per_second"], 1 / 0.75);
}

TEST_F(Eval, NamesAWrongOrDamagedTruth) {
  const auto expect_refusal = [&](const Ids& truth, std::string_view phrase) {
    save("bad.ivecs", vecs_file(2, truth));
    expect_failure(eval + "bad.ivecs --results truth.ivecs", 2, {"bad.ivecs", phrase});
  };
  expect_refusal({0, 1, 3, 1}, "query 1 it lists row 1 (euclidean 5) but omits row 0");
  expect_refusal({1, 0, 3, 0}, "before row 0");
  expect_refusal({0, 1, 3, 4}, "the base has 4 rows");
  expect_refusal({0, 1}, "lists for 1 queries");
  expect_refusal({0, 1, 3, 0, 0, 1}, "lists for 3 queries");

  save("cut.ivecs", content("truth.ivecs").substr(0, 20));
  expect_failure(eval + "cut.ivecs", 2, {"cut.ivecs", "row limit of 1"});
  EXPECT_EQ(report_of(eval + "cut.ivecs --query-rows 1")["runs"][0]["recall"], 1);

  save("truth", bin_file(2, 2, Ids{0, 1, 3, 0}) + bytes_of<float>({1, 4, 1, 80}));
  const Outcome outcome = run(eval + "truth --json");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(mentions(outcome.errors, {"warning", "stores 80 for row 0"}));
  EXPECT_TRUE(Json::parse(outcome.output)["warning"].is_string());
}

TEST_F(Eval, NamesAGraphGivenAsTruth) {
  output_of("nearcode search base.fvecs --self -k 2 --truth graph.hdf5");
  expect_failure("nearcode eval graph.hdf5", 2, {"graph.hdf5", "query 0 lacks row 0", "k-NN graph"});
}

TEST_F(Eval, RefusesArgumentsThatDoNotFit) {
  expect_failure(eval, 2, {"three files"});
  expect_failure("nearcode eval base.fvecs", 2, {"HDF5"});
  expect_failure(eval + "truth.ivecs -k 3", 2, {"truth.ivecs", "2 ids", "k is 3"});
  expect_failure(eval + "truth.ivecs --query-rows 0", 2, {"no queries"});
  expect_failure(eval + "truth.ivecs --seconds 1", 2, {"--seconds", "--results"});
  expect_failure(eval + "truth.ivecs --results truth.ivecs --seconds 0", 2, {"--seconds", "above 0"});
  expect_failure(eval + "absent", 1, {"absent"});
  save("queries.fvecs", vecs_file(1, queries));
  expect_failure(eval + "truth.ivecs", 2, {"dimension 1", "dimension 2"});
}

class PublishedSets : public Eval {
 protected:
  void SetUp() override {
    Eval::SetUp();
    const char* data = std::getenv("NEARCODE_TEST_DATA");
    if (data == nullptr)
      GTEST_SKIP() << "NEARCODE_TEST_DATA is not set to a folder with siftsmall/ and hdf5/";
    std::filesystem::create_directory_symlink(std::filesystem::canonical(data), path("data"));
  }

  void expect_full_recall(const std::string& device) {
    for (const char* set :
         {"data/siftsmall/*base.fvecs data/siftsmall/*query.fvecs data/siftsmall/*truth.ivecs",
          "data/hdf5/opensearch-data.hdf5"}) {
      for (const int k : {1, 10, 100}) {
        const Json run =
            report_of(fmt::format("nearcode eval {} -k {} --device {}", set, k, device))["runs"][0];
        EXPECT_EQ(run["recall"], 1) << set << ", k = " << k;
        EXPECT_EQ(run["gpu_bytes"].is_null(), device == "cpu");
      }
    }
  }
};

TEST_F(PublishedSets, CpuHasFullRecall) { expect_full_recall("cpu"); }

using GpuPublishedSets = PublishedSets;

TEST_F(GpuPublishedSets, HasFullRecall) {
  if (const std::string why = list_devices().why_no_gpu; !why.empty()) GTEST_SKIP() << why;
  expect_full_recall("cuda");
}

}  // namespace
}  // namespace nearcode::tests
