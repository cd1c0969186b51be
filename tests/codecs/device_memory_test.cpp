// Rows, codes and decoded rows in GPU memory.
#include "tests/codecs/support.hpp"
#include "tests/support/gpu.hpp"

namespace nearcode::tests {
namespace {

constexpr Device gpu = Device::cuda();

class CodecInGpuMemory : public CodecTest {};

TEST_P(CodecInGpuMemory, IsOrderedOnTheStream) {
  const Stream stream;
  for (const Codec& codec : assorted_codecs()) {
    const std::int64_t dimension = codec.dimension();
    const Table& rows = normal(300, dimension, 1);
    const Bytes expected = encoded(cpu(), codec, rows);
    Bytes codes(expected.size());
    std::vector<float> values(300 * dimension);
    const DeviceMemory source(rows.view().data, 4 * values.size());
    const DeviceMemory input(values.data(), 4 * values.size());
    const DeviceMemory middle(codes.data(), codes.size());
    const MatrixView<float> there{static_cast<float*>(input.data()), 300, dimension, gpu};
    const MatrixView<std::uint8_t> codes_there{static_cast<std::uint8_t*>(middle.data()), 300,
                                               codec.code_bytes(), gpu};
    for (const Device where : {gpu, Device::cpu()}) {
      const Context ordered = context().with_stream(stream.get()).with_device(where);
      stream.copy_late(source.data(), 4 * values.size(), input.data());
      codec.encode(ordered, there, codes_there);
      codec.decode(ordered, codes_there, there);
      middle.copy_to(codes.data());
      input.copy_to(values.data());
      EXPECT_EQ(codes, expected) << to_string(codec.spec());
      EXPECT_EQ(values, decoded(cpu(), codec, expected)) << to_string(codec.spec());
    }
  }
}

TEST_P(CodecInGpuMemory, ReadsAnyStridesInPlace) {
  const Table& storage = normal(9000, 25, 2, ElementType::float16);
  const DeviceMemory memory(storage.view().data, std::size_t{9000} * 25 * 2);
  const std::vector<Layout> here = strided_layouts(storage);
  const std::vector<Layout> there = strided_layouts({memory.data(), ElementType::float16, 9000, 25, gpu});
  for (const char* spec : {"pq3x4", "rq2x3", "sq4"}) {
    for (std::size_t i = 0; i < here.size(); ++i) {
      const Codec codec = train_codec(cpu(), here[i].view, parse_codec(spec));
      EXPECT_TRUE(train(there[i].view, spec).to_bytes(cpu()) == codec.to_bytes(cpu()))
          << spec << ", " << here[i].name;
      EXPECT_EQ(encoded(context(), codec, there[i].view), encoded(cpu(), codec, here[i].view));
    }
  }
  EXPECT_TRUE(train_codec(cpu(), there[0].view, parse_codec("pq3x4")).to_bytes(cpu()) ==
              train(here[0].view, "pq3x4").to_bytes(cpu()));
}

TEST_P(CodecInGpuMemory, RefusesAViewOfHostMemoryAndTooSmallABudget) {
  const Codec codec(random_parts("rq4", 64));
  Vectors rows = normal(5, 64, 3);
  const Context tight({.device = gpu, .memory_budget = 100 << 10});
  EXPECT_TRUE(throws<OutOfMemory>([&] { encoded(tight, codec, rows); }, {"a codec needs"}));
  rows.device = gpu;
  EXPECT_TRUE(throws<InvalidInput>([&] { encoded(context(), codec, rows); }, {"vectors", "host memory"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { train(rows, "sq8"); }, {"vectors", "host memory"}));
}

NEARCODE_ON_ROUTES(Gpu, CodecInGpuMemory, std::vector<Forcing>{{gpu}});

}  // namespace
}  // namespace nearcode::tests
