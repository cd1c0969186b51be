#include <cmath>

#include "tests/cli/shell.hpp"

namespace nearcode::tests {
namespace {

using Pairwise = SmallFilesTest;

TEST_F(Pairwise, PrintsTheMatrix) {
  EXPECT_EQ(output_of("nearcode pairwise queries.fvecs base.npy"), "4\t100\t49\n66.25\t0.25\t36.25\n");
  EXPECT_EQ(output_of("nearcode pairwise base.npy --metric manhattan"), "0\t12\t5\n12\t0\t7\n5\t7\t0\n");
  EXPECT_EQ(output_of("echo 1 1 | nearcode pairwise - base.npy --metric inner_product"), "2\t14\t7\n");
}

TEST_F(Pairwise, WritesAFileInTheTypeOfItsInputsUnlessTold) {
  EXPECT_EQ(output_of("nearcode pairwise queries.fvecs base.npy -o m.npy"), "");
  EXPECT_TRUE(content("m.npy").ends_with(bytes_of<double>({4, 100, 49, 66.25, 0.25, 36.25})));
  EXPECT_EQ(output_of("nearcode pairwise queries.fvecs base.npy -o m.fvecs --distance-type float32"), "");
  EXPECT_EQ(content("m.fvecs"), vecs_file<float>(3, {4, 100, 49, 66.25, 0.25, 36.25}));
}

TEST_F(Pairwise, WritesMoreColumnsThanAVectorMayHave) {
  save("many.fbin", bin_file<float>(70'000, 2, std::vector<float>(140'000, 1)));
  EXPECT_EQ(output_of("nearcode pairwise queries.fvecs many.fbin -o m.fbin --metric manhattan"), "");
  std::vector<float> values(70'000, 2);
  values.resize(140'000, 11.5);
  EXPECT_TRUE(content("m.fbin") == bin_file<float>(2, 70'000, values));
}

TEST_F(Pairwise, RefusesBadInputAndLeavesNoFile) {
  save("wide.fvecs", vecs_file<float>(3, {1, 2, 3}));
  save("bad.fvecs", vecs_file<float>(2, {1, 2, 3, NAN}));
  const Names before = listing();
  expect_failure("nearcode pairwise base.npy wide.fvecs -o m.npy", 2, {"dimension 2", "dimension 3"});
  expect_failure("nearcode pairwise base.npy bad.fvecs -o m.npy", 2, {"row 1", "NaN"});
  expect_failure("nearcode pairwise base.npy -o base.npy", 2, {"base.npy"});
  expect_failure("nearcode pairwise base.npy -o m.npy --memory 1K --device cpu", 4, {"needs"});
  expect_failure("nearcode pairwise - -", 2, {"standard input"});
  EXPECT_EQ(listing(), before);
}

}  // namespace
}  // namespace nearcode::tests
