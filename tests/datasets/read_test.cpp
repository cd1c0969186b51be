#include <algorithm>
#include <numeric>

#include "kernels/elements.hpp"
#include "nearcode/datasets.hpp"
#include "tests/datasets/files.hpp"

namespace nearcode::tests {
namespace {

using datasets::ReadOptions;
using Values = std::vector<double>;
using enum ElementType;

void append_values(const Vectors& vectors, Values& values) {
  kernels::with_elements(vectors.data, vectors.type, [&]<class T>(const T* elements) {
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(elements) % sizeof(T), 0U);
    for (std::int64_t row = 0; row < vectors.rows; ++row) {
      for (std::int64_t i = 0; i < vectors.dimension; ++i) {
        values.push_back(kernels::widen(elements[row * vectors.row_stride + i]));
      }
    }
  });
}

template <class T>
std::vector<T> byte_swapped(std::vector<T> values) {
  for (T& value : values) std::reverse(reinterpret_cast<char*>(&value), reinterpret_cast<char*>(&value + 1));
  return values;
}

class Read : public FolderTest {
 protected:
  /// Reads the file whole, and as a stream in short batches and in long ones.
  void expect_file(std::string_view name, const std::string& bytes, ElementType type, std::int64_t dimension,
                   const Values& expected, const ReadOptions& options = {}) {
    SCOPED_TRACE(fmt::format("{} of {} bytes, as {}", name, bytes.size(), to_string(type)));
    const datasets::LoadedVectors loaded = datasets::load_vectors(save(name, bytes), options);
    ASSERT_EQ(loaded.vectors.type, type);
    ASSERT_EQ(loaded.vectors.dimension, dimension);
    ASSERT_EQ(loaded.vectors.column_stride, 1);
    Values whole;
    append_values(loaded.vectors, whole);
    EXPECT_EQ(whole, expected);

    const std::int64_t rows = std::ssize(expected) / dimension;
    for (const std::int64_t capacity : {rows / 7 + 1, rows + 5}) {
      const auto reader = datasets::open_vectors(path(name), options);
      ASSERT_EQ(reader->type(), type);
      ASSERT_EQ(reader->dimension(), dimension);
      EXPECT_EQ(reader->rows(), rows);
      std::vector<std::byte> batch(capacity * dimension * size_of(type));
      Values streamed;
      while (const std::int64_t count = reader->read(batch.data(), capacity)) {
        append_values({batch.data(), type, count, dimension}, streamed);
      }
      EXPECT_EQ(streamed, expected);
    }
  }

  /// Two rows of three values, in both byte orders and both memory orders.
  template <class T>
  void expect_npy(const std::string& code, const std::vector<T>& stored, ElementType type,
                  const Values& values) {
    const std::vector<T> by_columns = {stored[0], stored[3], stored[1], stored[4], stored[2], stored[5]};
    expect_file("a.npy", npy_file("<" + code, "(2, 3)", stored), type, 3, values);
    expect_file("b.npy", npy_file(">" + code, "(2, 3)", byte_swapped(stored)), type, 3, values);
    expect_file("c.npy", npy_file("<" + code, "(2, 3)", by_columns, true), type, 3, values);
    expect_file("d.npy", npy_file(">" + code, "(2, 3)", byte_swapped(by_columns), true), type, 3, values);
  }

  template <class T>
  void expect_npy(const std::string& code, const std::vector<T>& stored, ElementType type) {
    expect_npy(code, stored, type, Values(stored.begin(), stored.end()));
  }
};

const std::vector<float> floats = {1.5, -2, 0, 1024, 0.25, 6};
const std::vector<std::uint16_t> halves = {0x3e00, 0xc000, 0, 0x6400, 0x3400, 0x4600};
const Values float_values(floats.begin(), floats.end());

TEST_F(Read, NpyFloats) {
  expect_npy("f2", halves, float16, float_values);
  expect_npy("f4", floats, float32);
  expect_npy<double>("f8", {0.1, -1e-300, 3, 4, 5, 6}, float64);
}

TEST_F(Read, NpyIntegersLoseNothing) {
  expect_npy<std::int8_t>("i1", {-128, 127, 0, 1, 2, 3}, int8);
  expect_npy<std::uint8_t>("u1", {255, 128, 0, 1, 2, 3}, uint8);
  expect_npy<std::int16_t>("i2", {INT16_MIN, INT16_MAX, 0, 1, 2, 3}, float32);
  expect_npy<std::uint16_t>("u2", {UINT16_MAX, 256, 0, 1, 2, 3}, float32);
  expect_npy<std::int32_t>("i4", {INT32_MIN, INT32_MAX, 16'777'217, 1, 2, 3}, float64);
  expect_npy<std::uint32_t>("u4", {UINT32_MAX, 256, 0, 1, 2, 3}, float64);
  expect_npy<std::int64_t>("i8", {INT64_MIN, (1LL << 53) - 1, 1LL << 62, -1, 2, 3}, float64);
  expect_npy<std::uint64_t>("u8", {1ULL << 63, 256, 0, 1, 2, 3}, float64);
  expect_file("bool.npy", npy_file<std::uint8_t>("|b1", "(1, 2)", {1, 0}), uint8, 2, {1, 0});
}

TEST_F(Read, NpyVersions) {
  for (const char version : {1, 2, 3}) {
    expect_file("a.npy", npy_file("<f4", "(3, 2)", floats, false, version), float32, 2, float_values);
  }
}

TEST_F(Read, NpyOfOneAxisIsOneVector) {
  expect_file("a.npy", npy_file("<f4", "(6,)", floats), float32, 6, float_values);
}

TEST_F(Read, NpyHeadersOfOtherWriters) {
  for (const char* dictionary : {"{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L), }",
                                 R"({"shape":(2,3,),"fortran_order":False,"descr":"=f4"})",
                                 "{ 'descr' : 'f4' ,\n 'fortran_order' : False , 'shape' : ( 2 , 3 ) }"}) {
    for (const std::size_t alignment : {16, 4096, 67}) {  // the last leaves the values unaligned
      expect_file("a.npy", npy_start(dictionary, 1, alignment) + bytes_of(floats), float32, 3, float_values);
    }
  }
}

TEST_F(Read, VecsFamily) {
  expect_file("a.fvecs", vecs_file(3, floats), float32, 3, float_values);
  expect_file("a.bvecs", vecs_file<std::uint8_t>(3, {1, 2, 255, 4, 5, 6}), uint8, 3, {1, 2, 255, 4, 5, 6});
  expect_file("a.ivecs", vecs_file<std::int32_t>(1, {-1, 16'777'217}), float64, 1, {-1, 16'777'217});
}

TEST_F(Read, BinFamily) {
  expect_file("a.fbin", bin_file(2, 3, floats), float32, 3, float_values);
  expect_file("a.f16bin", bin_file(2, 3, halves), float16, 3, float_values);
  expect_file("a.hbin", bin_file(3, 2, halves), float16, 2, float_values);
  expect_file("a.u8bin", bin_file<std::uint8_t>(1, 2, {200, 1}), uint8, 2, {200, 1});
  expect_file("a.i8bin", bin_file<std::int8_t>(2, 1, {-100, 1}), int8, 1, {-100, 1});
  expect_file("a.ibin", bin_file<std::int32_t>(2, 1, {-1, INT32_MAX}), float64, 1, {-1, INT32_MAX});
}

TEST_F(Read, BinWithCountsOf64Bits) {
  expect_file("a.fbin", bin_file<float, std::uint64_t>(2, 3, floats), float32, 3, float_values);
  expect_file("cut.fbin", bin_file<float, std::uint64_t>(900, 3, floats), float32, 3, float_values,
              {.row_limit = 2});
}

TEST_F(Read, OnlyPlainBinTakesItsTypeFromTheOption) {
  expect_file("a.bin", bin_file(2, 3, floats), float32, 3, float_values, {.bin_type = float32});
  expect_file("b.bin", bin_file<std::uint16_t>(1, 1, {0x3fc0}), bfloat16, 1, {1.5}, {.bin_type = bfloat16});
  expect_file("a.fbin", bin_file(2, 3, floats), float32, 3, float_values, {.bin_type = uint8});
}

TEST_F(Read, CroppedDownloadWithEitherCount) {
  for (const std::uint32_t stated : {2U, 1'000'000'000U}) {
    expect_file("base.1B.fbin.crop_nb_2", bin_file(stated, 3, floats), float32, 3, float_values);
  }
}

TEST_F(Read, RowLimit) {
  const Values first_row = {1.5, -2, 0};
  expect_file("whole.fbin", bin_file(2, 3, floats), float32, 3, first_row, {.row_limit = 1});
  expect_file("whole.fbin", bin_file(2, 3, floats), float32, 3, float_values, {.row_limit = 99});
  expect_file("whole.fbin", bin_file(2, 3, floats), float32, 3, {}, {.row_limit = 0});
  expect_file("cut.fbin", bin_file(1000, 3, floats) + "xy", float32, 3, float_values, {.row_limit = 2});
  expect_file("cut.fvecs", vecs_file(3, floats).substr(0, 30), float32, 3, first_row, {.row_limit = 1});
  expect_file("f.npy", npy_file("<f4", "(2, 3)", floats, true), float32, 3, {1.5, 0, 0.25}, {.row_limit = 1});
}

TEST_F(Read, NoRows) {
  expect_file("a.npy", npy_file<float>("<f4", "(0, 3)", {}), float32, 3, {});
  expect_file("a.fbin", bin_file<float>(0, 3, {}), float32, 3, {});
}

TEST_F(Read, ExtensionsInAnyCase) {
  expect_file("A.NPY", npy_file("<f4", "(2, 3)", floats), float32, 3, float_values);
  expect_file("a.npy.FVecs", vecs_file(3, floats), float32, 3, float_values);
  expect_file("A.FBIN.CROP_NB_2", bin_file(2, 3, floats), float32, 3, float_values);
}

TEST_F(Read, FilesLargerThanTheStagingBuffer) {
  constexpr int rows = 9001;
  constexpr int dimension = 37;
  std::vector<float> values(rows * dimension);
  std::iota(values.begin(), values.end(), 0.0F);
  std::vector<float> by_columns;
  for (int column = 0; column < dimension; ++column) {
    for (int row = 0; row < rows; ++row) by_columns.push_back(values[row * dimension + column]);
  }
  const Values expected(values.begin(), values.end());
  expect_file("a.fbin", bin_file(rows, dimension, values), float32, dimension, expected);
  expect_file("a.fvecs", vecs_file(dimension, values), float32, dimension, expected);
  expect_file("a.npy", npy_file(">f4", "(9001, 37)", byte_swapped(values)), float32, dimension, expected);
  expect_file("b.npy", npy_file("<f4", "(9001, 37)", by_columns, true), float32, dimension, expected);
}

TEST_F(Read, OffsetsBeyond32Bits) {
  constexpr std::uint32_t rows = 70'000;
  save("sparse.u8bin", bin_file<std::uint8_t>(rows, max_dimension, {}));
  std::filesystem::resize_file(path("sparse.u8bin"), 8 + rows * max_dimension - 1);
  std::ofstream(path("sparse.u8bin"), std::ios::app) << '\x2a';
  const datasets::LoadedVectors loaded = datasets::load_vectors(path("sparse.u8bin"));
  ASSERT_EQ(loaded.vectors.rows, rows);
  EXPECT_EQ(static_cast<const std::uint8_t*>(loaded.vectors.slice(rows - 1, 1).data)[max_dimension - 1], 42);
}

}  // namespace
}  // namespace nearcode::tests
