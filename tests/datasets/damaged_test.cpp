#include <sys/stat.h>

#include <random>

#include "datasets/integers.hpp"
#include "nearcode/datasets.hpp"
#include "tests/datasets/files.hpp"
#include "tests/support/errors.hpp"

namespace nearcode::tests {
namespace {

void stream_all(datasets::VectorReader& reader) {
  std::vector<std::byte> row(reader.dimension() * size_of(reader.type()));
  while (reader.read(row.data(), 1) > 0) {
  }
}

class Damaged : public FolderTest {
 protected:
  /// Both ways of reading must name the file and the cause.
  void expect_refused(std::string_view name, const std::string& bytes, std::string_view cause,
                      const datasets::ReadOptions& options = {}) {
    const std::filesystem::path file = save(name, bytes);
    EXPECT_TRUE(throws<InvalidInput>([&] { datasets::load_vectors(file, options); }, {name, cause}))
        << name << " of " << bytes.size() << " bytes";
    EXPECT_TRUE(
        throws<InvalidInput>([&] { stream_all(*datasets::open_vectors(file, options)); }, {name, cause}))
        << name << " of " << bytes.size() << " bytes";
  }
};

/// So many bytes that a stream's size is not known at its start. A name in .gz is streamed, packed or not.
constexpr std::size_t long_stream = 150'000;

const std::vector<float> floats = {1, 2, 3, 4, 5, 6};
const std::vector<std::pair<std::string, std::string>> sound_files = {
    {"a.npy", npy_file("<f4", "(1, 6)", floats)},
    {"b.npy", npy_file(">i4", "(2, 3)", floats, true, 2)},
    {"a.fvecs", vecs_file(6, floats)},
    {"a.fbin", bin_file(2, 3, floats)},
    {"b.fbin", bin_file<float, std::uint64_t>(2, 3, floats)},
};

TEST_F(Damaged, CutAtAnyByte) {
  for (const auto& [name, bytes] : sound_files) {
    expect_refused(name, "", "empty");
    for (std::size_t size = 1; size < bytes.size(); ++size) expect_refused(name, bytes.substr(0, size), "");
  }
}

TEST_F(Damaged, ChangedBytesAreRefusedOrStayWithinTheFile) {
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 1500; ++round) {
    auto [name, bytes] = sound_files[random() % sound_files.size()];
    bytes[random() % std::min<std::size_t>(bytes.size(), 72)] = static_cast<char>(random());
    try {
      const auto reader = datasets::open_vectors(save(name, bytes));
      ASSERT_LE(reader->rows().value() * reader->dimension(), std::ssize(floats));
      stream_all(*reader);
    } catch (const InvalidInput&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

TEST_F(Damaged, CutFileSaysHowManyRowsItHolds) {
  expect_refused("a.fbin", bin_file(1000, 3, floats), "1000 rows of 3 float32 values, but it holds only 2");
  expect_refused("a.fbin", bin_file(1000, 3, floats), "a row limit of 2", {.row_limit = 3});
  expect_refused("a.fbin.crop_nb_5", bin_file(1000, 3, floats), "holds only 2");
  expect_refused("a.fvecs", vecs_file(3, floats) + "\x03", "ends inside row 2");
  expect_refused("a.npy", npy_file("<f4", "(9, 3)", floats, true), "Fortran", {.row_limit = 1});
}

TEST_F(Damaged, HugeClaims) {
  expect_refused("a.fbin", bin_file(UINT32_MAX, 65'536, floats), "holds only 0");
  // These sizes multiply to the true one, modulo 2^64.
  expect_refused("a.fbin", bin_file<float, std::uint64_t>((1ULL << 62) + 2, 3, floats), "dimension");
  expect_refused("a.npy", npy_file("<f4", "(4611686018427387906, 3)", floats), "holds only 2");
  expect_refused("a.npy", npy_file("<f4", "(2, 4611686018427387907)", floats), "expected 1 to 65536");
  expect_refused("a.npy", npy_file("<f4", "(99999999999999999999, 3)", floats), "header is damaged");
  expect_refused("a.npy", "\x93NUMPY\x02" + std::string{0} + "\xff\xff\xff\xff{", "ends inside its header");
}

TEST_F(Damaged, TheLargestRowCountIsACountLikeAnyOther) {
  const std::string start = npy_file("<f4", "(9223372036854775807, 3)", floats);
  const datasets::ReadOptions options{.row_limit = 2};
  EXPECT_EQ(datasets::load_vectors(save("a.npy", start), options).vectors.rows, 2);
  EXPECT_EQ(datasets::open_vectors(path("a.npy"), options)->rows(), 2);
  expect_refused("a.npy.gz", start + std::string(long_stream, '\0'), "9223372036854775807 rows");
}

TEST_F(Damaged, AFirstRowFarBeyondAStreamDoesNotWrapAround) {
  const auto file = save("a.fvecs.gz", vecs_file(3, std::vector<float>(long_stream)));
  EXPECT_EQ(datasets::load_vectors(file, {.first_row = 1LL << 62}).vectors.rows, 0);
}

TEST_F(Damaged, TooManyRowsToLoadCanStillStream) {
  const std::filesystem::path file = save("a.u8bin", bin_file<std::uint8_t>(max_rows + 1, 1, {}));
  std::filesystem::resize_file(file, 8 + max_rows + 1);
  EXPECT_TRUE(throws<InvalidInput>([&] { datasets::load_vectors(file); }, {"a.u8bin", "2000000001 rows"}));
  EXPECT_EQ(datasets::open_vectors(file)->rows(), max_rows + 1);
}

TEST_F(Damaged, BytesAfterTheRows) {
  expect_refused("a.u8bin", bin_file(2, 3, floats), "18 more bytes");
  expect_refused("a.npy", sound_files[0].second + sound_files[0].second, "152 more bytes");
  expect_refused("a.fbin.gz", bin_file(0, 3, std::vector<float>(long_stream)), "more bytes");
  for (const char* shape : {"(5,)", "(0,)"}) {
    const auto file = save("ids.npy", npy_file("<i4", shape, floats));
    EXPECT_TRUE(throws<InvalidInput>([&] { datasets::read_integers(file); }, {"ids.npy", "more bytes"}));
  }
}

TEST_F(Damaged, DimensionOutOfRange) {
  expect_refused("a.fvecs", bytes_of<std::int32_t>({0, 0}), "dimension is 0");
  expect_refused("a.fvecs", bytes_of<std::int32_t>({-1, 0}), "expected 1 to 65536");
  expect_refused("a.npy", npy_file<float>("<f4", "(3, 0)", {}), "dimension is 0");
}

TEST_F(Damaged, DimensionThatChanges) {
  expect_refused("a.fvecs", vecs_file(3, floats) + vecs_file<float>(1, {1, 2}), "row 2 has dimension 1");
  expect_refused("a.ivecs", vecs_file(3, floats) + vecs_file<float>(1, {1, 2}), "row 2 has dimension 1");
}

TEST_F(Damaged, NpyOfWhatIsNoMatrixOfNumbers) {
  expect_refused("a.npy", npy_file("|O", "(2,)", floats), "object array");
  expect_refused("a.npy", npy_file("<c8", "(3,)", floats), "complex");
  expect_refused("a.npy", npy_file("<U3", "(2,)", floats), "strings");
  expect_refused("a.npy", npy_file("<V2", "(2, 6)", floats), "bfloat16");
  expect_refused("a.npy", npy_start("{'descr': [('shape', '<f4')], 'fortran_order': False, 'shape': (0,), }"),
                 "structured array");
  expect_refused("a.npy", npy_file("<f4", "(1, 2, 3)", floats), "shape is (1, 2, 3)");
  expect_refused("a.npy", npy_file<float>("<f4", "()", {1}), "shape is ()");
  expect_refused("a.npy", npy_file("<f4", "(2, 3)", floats, false, 4), "version is 4");
  expect_refused("a.npy", npy_start("{'descr': '<f4', 'shape': (2, 3)}") + bytes_of(floats), "fortran_order");
}

TEST_F(Damaged, IntegersThatFloat64WouldRound) {
  expect_refused("a.npy", npy_file<std::int64_t>("<i8", "(2, 1)", {0, (1LL << 53) + 1}),
                 "row 1 holds 9007199254740993");
  expect_refused("a.npy", npy_file<std::int64_t>("<i8", "(1,)", {INT64_MAX}), "row 0");
  expect_refused("a.npy", npy_file<std::uint64_t>("<u8", "(2, 2)", {0, 0, 0, UINT64_MAX}, true), "row 1");
}

TEST_F(Damaged, OtherContentThanTheNameSays) {
  expect_refused("a.npy", "PK\x03\x04 and so on", ".npz");
  expect_refused("a.fvecs", "\x1f\x8b\x08 and so on", "gzip");
  expect_refused("a.fbin", "version https://git-lfs.github.com/spec/v1\n", "Git LFS");
  expect_refused("a.parquet", "PAR1 and so on", "Parquet");
  expect_refused("a.feather", "ARROW1 and so on", "pyarrow");
  expect_refused("a.csv", "text,embedding\nhe,\"[0.5, 1.5]\"\nit,\"[2.5, 3.5]\"\n", "whole lists");
  expect_refused("a.fvecs", "<html>Not found</html>\n", "looks like text");
  expect_refused("a.fbin", sound_files[0].second, "looks like a .npy file");
  expect_refused("a.npy", bin_file(2, 3, floats), "does not start as a .npy file");
}

TEST_F(Damaged, NameThatSaysTooLittle) {
  expect_refused("a.dat", bin_file(2, 3, floats), ".npy, .fvecs");
  expect_refused("a.bin", bin_file(2, 3, floats), "element type");
}

TEST_F(Damaged, NotAFile) {
  EXPECT_TRUE(throws<datasets::FileError>([&] { datasets::open_vectors(path("no.npy")); },
                                          {"no.npy", "No such file"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { datasets::open_vectors(path("")); }, {"folder"}));
}

TEST_F(Damaged, FileThatShrinksWhileStreaming) {
  const auto reader = datasets::open_vectors(save("a.fbin", bin_file(2, 3, floats)));
  std::filesystem::resize_file(path("a.fbin"), 24);
  EXPECT_TRUE(throws<InvalidInput>([&] { stream_all(*reader); }, {"a.fbin", "shorter"}));
}

}  // namespace
}  // namespace nearcode::tests
