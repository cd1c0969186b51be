#include <gtest/gtest.h>

#include "nearcode/types.hpp"
#include "tests/support/errors.hpp"

namespace nearcode::tests {
namespace {

template <class Value>
void expect_names(Value (*parse)(std::string_view),
                  std::initializer_list<std::pair<Value, std::string>> names) {
  for (const auto& [value, name] : names) {
    EXPECT_EQ(to_string(value), name);
    EXPECT_EQ(parse(name), value);
  }
  EXPECT_TRUE(throws<InvalidInput>([&] { parse("nonsense"); }, {"'nonsense'", names.begin()->second}));
}

TEST(Names, GoBothWays) {
  expect_names(parse_element_type, {{ElementType::float32, "float32"},
                                    {ElementType::float64, "float64"},
                                    {ElementType::float16, "float16"},
                                    {ElementType::bfloat16, "bfloat16"},
                                    {ElementType::int8, "int8"},
                                    {ElementType::uint8, "uint8"}});
  expect_names(parse_metric, {{Metric::sqeuclidean, "sqeuclidean"},
                              {Metric::euclidean, "euclidean"},
                              {Metric::cosine, "cosine"},
                              {Metric::inner_product, "inner_product"},
                              {Metric::manhattan, "manhattan"},
                              {Metric::hamming, "hamming"}});
  expect_names(parse_route, {{Route::automatic, "auto"},
                             {Route::wgmma, "wgmma"},
                             {Route::mma, "mma"},
                             {Route::cublas, "cublas"},
                             {Route::direct, "direct"},
                             {Route::highway, "highway"}});
  expect_names(parse_precision, {{Precision::automatic, "auto"},
                                 {Precision::int8, "int8"},
                                 {Precision::float16, "float16"},
                                 {Precision::float32, "float32"},
                                 {Precision::float64, "float64"}});
  expect_names(parse_device, {{Device{}, "auto"}, {Device::cpu(), "cpu"}, {Device::cuda(12), "cuda:12"}});
}

TEST(Names, TakeAnyLetterCase) {
  EXPECT_EQ(parse_metric("Inner_Product"), Metric::inner_product);
  EXPECT_EQ(parse_device("CUDA"), Device::cuda(0));
}

TEST(Names, L2IsRefusedWithItsTwoMeanings) {
  for (const char* name : {"l2", "L2"}) {
    EXPECT_TRUE(
        throws<InvalidInput>([&] { parse_metric(name); }, {"ambiguous", "sqeuclidean", " euclidean"}));
  }
}

TEST(Names, MalformedDevicesAreRefused) {
  for (const char* name :
       {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda: 1", "cuda:99999999999", "cpu:0"}) {
    EXPECT_TRUE(throws<InvalidInput>([&] { parse_device(name); }, {name, "cuda:N"})) << name;
  }
}

TEST(Names, SizesCountInPowersOf1024) {
  EXPECT_EQ(parse_bytes("0"), 0);
  EXPECT_EQ(parse_bytes("4096"), 4096);
  EXPECT_EQ(parse_bytes("3 kb"), 3072);
  EXPECT_EQ(parse_bytes("256M"), 268'435'456);
  EXPECT_EQ(parse_bytes("1.5G"), 1'610'612'736);
  EXPECT_EQ(parse_bytes("16GiB"), 17'179'869'184);
  EXPECT_EQ(parse_bytes("1t"), 1'099'511'627'776);
}

TEST(Names, MalformedSizesAreRefused) {
  // Half a byte must not become 0, which sets no limit.
  for (const char* text :
       {"", "M", "-1", "0.5", "1X", "1ib", "1MM", "1,5G", "nan", "inf", "1e999", "9000000T"}) {
    EXPECT_TRUE(throws<InvalidInput>([&] { parse_bytes(text); }, {text, "256M"})) << text;
  }
}

}  // namespace
}  // namespace nearcode::tests
