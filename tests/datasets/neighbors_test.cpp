#include "datasets/neighbors.hpp"

#include "datasets/benchmark_file.hpp"
#include "tests/datasets/hdf5_builder.hpp"
#include "tests/support/errors.hpp"

namespace nearcode::tests {
namespace {

using datasets::NeighborLists;
using datasets::read_neighbors;
using Ids = std::vector<std::int64_t>;

class Neighbors : public FolderTest {
 protected:
  static void expect_lists(const std::filesystem::path& file, bool has_distances,
                           const Ids& starts = {0, 3, 6}) {
    const NeighborLists lists = read_neighbors(file);
    EXPECT_EQ(lists.ids, Ids({4, 16'777'217, 0, 2, 1, -1})) << file;
    EXPECT_EQ(lists.starts, starts) << file;
    EXPECT_EQ(lists.is_range, starts.size() != 3) << file;
    EXPECT_EQ(lists.distances,
              has_distances ? std::vector<double>({1, 2, 3, 0.5, 7, 9}) : std::vector<double>())
        << file;
  }

  void expect_refusal(const char* name, const std::string& bytes, std::string_view phrase) {
    EXPECT_TRUE(throws<InvalidInput>([&] { read_neighbors(save(name, bytes)); }, {name, phrase}));
  }

  const std::vector<std::int32_t> ids = {4, 16'777'217, 0, 2, 1, -1};
  const std::vector<float> distances = {1, 2, 3, 0.5, 7, 9};
};

TEST_F(Neighbors, MatricesOfIds) {
  expect_lists(save("a.ivecs", vecs_file(3, ids)), false);
  expect_lists(save("a.npy", npy_file("<i8", "(2, 3)", Ids(ids.begin(), ids.end()))), false);
  expect_lists(save("wide.ibin", bin_file<std::int32_t, std::uint64_t>(2, 3, ids)), false);
}

TEST_F(Neighbors, BigAnnUnderAnyName) {
  for (const char* name : {"a.ibin", "a.bin", "a.fbin", "bigann-10M", "a.rangeres"}) {
    expect_lists(save(name, bin_file(2, 3, ids)), false);
    expect_lists(save(name, bin_file(2, 3, ids) + bytes_of(distances)), true);
    const std::string range = bin_file<std::int32_t>(3, 6, {2, 0, 4}) + bytes_of(ids);
    expect_lists(save(name, range), false, {0, 2, 2, 6});
    expect_lists(save(name, range + bytes_of(distances)), true, {0, 2, 2, 6});
  }
}

TEST_F(Neighbors, Hdf5WithTheDistancesBesideThem) {
  Hdf5Builder(path("a.hdf5"))
      .add("neighbors", 3, ids)
      .add("distances", 3, distances)
      .add("mine", 3, ids)
      .add("run/neighbors", 3, Ids(ids.begin(), ids.end()))
      .add("short/neighbors", 3, ids)
      .add("short/distances", 1, std::vector<float>{1, 2});
  expect_lists(path("a.hdf5"), true);
  expect_lists(path("a.hdf5:neighbors"), true);
  expect_lists(path("a.hdf5:mine"), false);
  expect_lists(path("a.hdf5:run/neighbors"), false);
  EXPECT_TRUE(throws<InvalidInput>([&] { read_neighbors(path("a.hdf5:short/neighbors")); },
                                   {"short/distances", "2 values", "6 ids"}));
}

TEST_F(Neighbors, DamageIsNamed) {
  expect_refusal("cut.bin", bin_file(2, 3, ids).substr(0, 30), "cut short");
  expect_refusal("huge", bin_file(4'000'000'000, 4'000'000'000, ids), "4000000000 queries");
  expect_refusal("negative", bytes_of<std::int64_t>({0, -1}), "none of big-ann's layouts");
  expect_refusal("empty", "", "empty");
  expect_refusal("page", "<html>Not found</html>", "looks like text");
  expect_refusal("counts", bin_file<std::int32_t>(3, 6, {2, 1, 4}) + bytes_of(ids), "add up to 7");
  expect_refusal("distances.fvecs", vecs_file(3, distances), "row 1 holds 0.5");
  expect_refusal("rounded.fvecs", vecs_file<float>(1, {16'777'216}), "below 16777216");
}

TEST_F(Neighbors, TheMetricHasThePublishersNames) {
  const auto stated = [&](const std::string& name) {
    Hdf5Builder(path(name + ".hdf5")).set("distance", name);
    return datasets::stated_metric(path(name + ".hdf5")).value();
  };
  EXPECT_EQ(stated("euclidean").metric, Metric::euclidean);
  for (const char* name : {"angular", "cosine", "normalized"}) EXPECT_EQ(stated(name).metric, Metric::cosine);
  EXPECT_EQ(stated("ip").metric, Metric::inner_product);
  EXPECT_TRUE(stated("hamming").is_hamming);
  EXPECT_TRUE(throws<InvalidInput>([&] { stated("jaccard"); }, {"jaccard.hdf5", "'jaccard'", "angular"}));
}

TEST_F(Neighbors, Hdf5TextReachesNoTerminalAsControls) {
  Hdf5Builder(path("a.hdf5"))
      .set("distance", "\x1b[2J")
      .set("algo", "a\nb")
      .add("x\r", 3, ids)
      .add("y", 3, ids);
  EXPECT_TRUE(throws<InvalidInput>([&] { datasets::stated_metric(path("a.hdf5")); }, {"'\\x1b[2J'"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { read_neighbors(path("a.hdf5")); }, {"[x\\r, y]"}));
  EXPECT_EQ(datasets::notes_of(path("a.hdf5")).tool, "a\\nb");
}

}  // namespace
}  // namespace nearcode::tests
