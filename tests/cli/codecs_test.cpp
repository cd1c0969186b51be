// `train`, `encode` and `decode`.
#include <cmath>

#include "tests/cli/shell.hpp"

namespace nearcode::tests {
namespace {

/// rows.csv has two pairs of rows, each 1 from its pair's mean. Their variance is 26.
class CodecCommands : public ShellTest {
 protected:
  void SetUp() override {
    ShellTest::SetUp();
    save("rows.csv", "0,5\n2,5\n10,5\n12,5\n");
  }
};

TEST_F(CodecCommands, TrainCentroidsThatServeAsABase) {
  EXPECT_TRUE(
      mentions(output_of("nearcode train rows.csv --codes 2 --seed 3 -o c.csv"),
               {"centroids: 2, 2 in use\nrows: 4\n", "compression: 64 to 1", "mean squared error: 1\n"}));
  EXPECT_EQ(output_of("sort -n c.csv"), "1,5\n11,5\n");
  EXPECT_EQ(output_of("nearcode search c.csv rows.csv -k 1 | cut -f 4"), "sqeuclidean\n1\n1\n1\n1\n");
  EXPECT_TRUE(mentions(output_of("nearcode train rows.csv --codes 6 --spherical -o c.npy"),
                       {"centroids: 6, 4 in use", "mean cosine distance"}));
}

TEST_F(CodecCommands, EncodeAndDecodeThroughAnyFormat) {
  EXPECT_TRUE(mentions(output_of("nearcode train rows.csv --codec PQ1x1 -o codec"),
                       {"codec: pq1x1\n", "mean squared error: 1, 3.85% of the variance, on 4 of the rows"}));
  EXPECT_EQ(output_of("nearcode info codec"),
            "format: nearcode codec\ncodec: pq1x1\ndimension: 2\ncode bytes: 1\n");
  const std::string shape =
      "codec: pq1x1\nrows: 4\ndimension: 2\ncompression: 8 to 1, from 8 bytes of float32 to 1\n";
  for (const std::string codes : {"codes.npy", "codes.u8bin", "codes.csv", "codes.ivecs"}) {
    EXPECT_EQ(output_of("nearcode encode codec - -o " + codes + " < rows.csv"),
              shape + "mean squared error: 1, 3.85% of the variance\n");
    EXPECT_EQ(output_of("nearcode decode codec " + codes + " -o back.csv"), shape);
    EXPECT_EQ(content("back.csv"), "1,5\n1,5\n11,5\n11,5\n");
  }
  EXPECT_TRUE(mentions(output_of("nearcode info codes.npy"), {"type: uint8"}));
  save("none.npy", npy_file<float>("<f4", "(0, 2)", {}));
  EXPECT_TRUE(mentions(output_of("nearcode encode codec none.npy -o codes.npy"), {"rows: 0\n"}));
}

TEST_F(CodecCommands, DecodeTheFirstStages) {
  output_of(
      "nearcode train rows.csv --codec rq2x1 --beam 1 -o codec && nearcode encode codec rows.csv -o "
      "codes.npy");
  EXPECT_TRUE(mentions(output_of("nearcode info codec"), {"beam: 1\n"}));
  output_of(
      "nearcode decode codec codes.npy -o all.csv && nearcode decode codec codes.npy --stages 1 -o "
      "first.csv");
  EXPECT_EQ(content("all.csv"), content("rows.csv"));
  EXPECT_EQ(content("first.csv"), "1,5\n1,5\n11,5\n11,5\n");
}

TEST_F(CodecCommands, CountRowsAcrossBatches) {
  // A batch of this dimension has 128 rows.
  std::vector<float> values(std::size_t{130} * 65'536, 1);
  save("good.npy", npy_file<float>("<f4", "(130, 65536)", values));
  values.back() = NAN;
  save("bad.npy", npy_file<float>("<f4", "(130, 65536)", values));
  output_of("nearcode train good.npy --codec sq4 -o codec");
  EXPECT_TRUE(mentions(output_of("nearcode encode codec good.npy -o codes.npy"),
                       {"rows: 130\n", "error: 0, on 6 of the rows\n"}));
  expect_failure("nearcode encode codec bad.npy -o other.npy", 2, {"bad.npy: row 129 holds NaN"});
  EXPECT_EQ(listing(), (Names{"bad.npy", "codec", "codes.npy", "good.npy", "rows.csv"}));
}

TEST_F(CodecCommands, RefuseMistakesAndLoseNothing) {
  output_of("nearcode train rows.csv --codec pq2 --metric inner_product -o codec");
  const std::string codec = content("codec");
  save("three.csv", "1,2,3\n");
  save("odd.csv", "1,2\n3,256\n");
  expect_failure("nearcode train rows.csv -o out", 2, {"--codes or --codec"});
  expect_failure("nearcode train rows.csv --codes 2 --codec pq2 -o out", 2, {"excludes"});
  expect_failure("nearcode train rows.csv --codec pq -o out", 2, {"'pq'", "pq32"});
  expect_failure("nearcode train rows.csv --codec sq8 --parallel-weight 2 -o codec", 2, {"not score-aware"});
  expect_failure("nearcode train rows.csv --codec sq8 -o ./rows.csv", 2, {"rows.csv", "input"});
  expect_failure("nearcode train rows.csv --codec sq8 -o -", 2, {"'-'"});
  expect_failure("nearcode train rows.csv --codes 2 -o rows.csv", 2, {"rows.csv"});
  expect_failure("nearcode train rows.csv --codec sq8 -o absent/out", 1, {"absent/out"});
  expect_failure("nearcode encode rows.csv codec -o out.npy", 2, {"rows.csv"});
  expect_failure("nearcode encode absent rows.csv -o out.npy", 1, {"absent"});
  expect_failure("nearcode encode codec three.csv -o out.npy", 2,
                 {"three.csv", "dimension 3", "dimension 2"});
  expect_failure("nearcode decode codec three.csv -o out.npy", 2, {"3 bytes", "expected 2"});
  expect_failure("nearcode decode codec odd.csv -o out.npy", 2, {"odd.csv: row 1 holds 256"});
  expect_failure("nearcode decode codec rows.csv --stages 1 -o out.npy", 2, {"pq2 has none"});
  EXPECT_EQ(content("codec"), codec);
  EXPECT_EQ(content("rows.csv"), "0,5\n2,5\n10,5\n12,5\n");
  EXPECT_EQ(listing(), (Names{"codec", "odd.csv", "rows.csv", "three.csv"}));
}

}  // namespace
}  // namespace nearcode::tests
