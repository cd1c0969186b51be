// ANN_SIFT10K of Jégou, Douze and Schmid, with their ground truth.
#include <cstring>

#include "nearcode/context.hpp"
#include "tests/cli/shell.hpp"

namespace nearcode::tests {
namespace {

constexpr int query_count = 100;
constexpr int k = 100;

/// The rows of a vecs file, read without the library.
template <class T>
std::vector<std::vector<T>> rows_of(const std::string& bytes, std::size_t dimension) {
  std::vector<std::vector<T>> rows;
  const std::size_t row_bytes = dimension * sizeof(T);
  for (std::size_t first = 4; first + row_bytes <= bytes.size(); first += row_bytes + 4) {
    std::memcpy(rows.emplace_back(dimension).data(), &bytes[first], row_bytes);
  }
  return rows;
}

class SiftSmall : public ShellTest {
 protected:
  void SetUp() override {
    ShellTest::SetUp();
    const char* data = std::getenv("NEARCODE_TEST_DATA");
    if (data == nullptr) GTEST_SKIP() << "NEARCODE_TEST_DATA is not set to a folder that holds siftsmall/";
    for (const std::string name : {"base.fvecs", "query.fvecs", "groundtruth.ivecs"}) {
      std::filesystem::create_symlink(std::filesystem::canonical(data + ("/siftsmall/siftsmall_" + name)),
                                      path(name));
    }
  }

  /// Writes DEVICE.ivecs and DEVICE.fvecs.
  void search_on(const std::string& device) {
    const Outcome outcome = run(fmt::format(
        "nearcode search base.fvecs query.fvecs -k {1} -v --device {0} --ids {0}.ivecs --distances {0}.fvecs",
        device, k));
    ASSERT_EQ(outcome.status, 0) << outcome.errors;
    EXPECT_TRUE(mentions(outcome.errors, {"device: " + device}));
  }

  /// The publisher's ties are in no order, so its ids are first put in ours. The values are whole numbers
  /// and their sums stay under 2^24, so float32 is exact.
  void expect_ground_truth(const std::string& device) {
    const auto base = rows_of<float>(content("base.fvecs"), 128);
    const auto queries = rows_of<float>(content("query.fvecs"), 128);
    const auto truth = rows_of<std::int32_t>(content("groundtruth.ivecs"), k);
    const auto ids = rows_of<std::int32_t>(content(device + ".ivecs"), k);
    const auto distances = rows_of<float>(content(device + ".fvecs"), k);
    ASSERT_EQ(std::ssize(ids), query_count);
    ASSERT_EQ(std::ssize(distances), query_count);
    for (int query = 0; query < query_count; ++query) {
      std::set<std::pair<float, std::int32_t>> expected;
      std::vector<std::pair<float, std::int32_t>> found;
      for (int rank = 0; rank < k; ++rank) {
        const std::int32_t id = truth.at(query)[rank];
        float distance = 0;
        for (int i = 0; i < 128; ++i) {
          const float difference = base.at(id)[i] - queries.at(query)[i];
          distance += difference * difference;
        }
        expected.emplace(distance, id);
        found.emplace_back(distances[query][rank], ids[query][rank]);
      }
      EXPECT_EQ(found, std::vector(expected.begin(), expected.end())) << "query " << query;
    }
  }
};

TEST_F(SiftSmall, CpuGivesTheGroundTruth) {
  search_on("cpu");
  expect_ground_truth("cpu");
}

using GpuSiftSmall = SiftSmall;

TEST_F(GpuSiftSmall, GivesTheGroundTruthInTheSameBytesAsTheCpu) {
  if (const std::string why = list_devices().why_no_gpu; !why.empty()) GTEST_SKIP() << why;
  search_on("cpu");
  search_on("cuda");
  expect_ground_truth("cuda");
  EXPECT_TRUE(content("cuda.ivecs") == content("cpu.ivecs"));
  EXPECT_TRUE(content("cuda.fvecs") == content("cpu.fvecs"));
  const std::string table = "nearcode search base.fvecs query.fvecs --metric euclidean --device ";
  EXPECT_TRUE(output_of(table + "cuda") == output_of(table + "cpu"));
}

}  // namespace
}  // namespace nearcode::tests
