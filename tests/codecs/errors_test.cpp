#include <atomic>
#include <cmath>

#include "index/codecs/sections.hpp"
#include "tests/codecs/support.hpp"

namespace nearcode::tests {
namespace {

TEST(CodecSpecs, ReadAndPrint) {
  EXPECT_EQ(parse_codec("PQ32X4"), (CodecSpec{CodecKind::pq, 32, 4}));
  EXPECT_EQ(parse_codec("rq8x10"), (CodecSpec{CodecKind::rq, 8, 10}));
  EXPECT_EQ(parse_codec("sq4"), (CodecSpec{CodecKind::sq, 0, 4}));
  EXPECT_EQ(to_string(parse_codec("opq16x8")), "opq16");
  for (const char* text : {"", "pq", "pqx4", "pq8x", "pq8x4x2", "pq 8", "pq8 ", "ivf8", "sq8x4",
                           "pq99999999999", "pq0", "pq-1", "pq65537", "rq257", "pq8x0", "pq8x17", "sq6"}) {
    EXPECT_TRUE(throws<InvalidInput>([&] { parse_codec(text); }, {"the codec is", text, "expected"})) << text;
  }
}

TEST(CodecParts, AreChecked) {
  const auto refused = [](const char* spec, const auto& spoil,
                          std::initializer_list<std::string_view> phrases) {
    CodecParts parts = random_parts(spec, 5);
    spoil(parts);
    return throws<InvalidInput>([&] { const Codec codec(parts); }, phrases);
  };
  EXPECT_TRUE(refused("pq2x2", [](auto& parts) { parts.codebooks.pop_back(); }, {"23 values", "2 x 4 x 3"}));
  EXPECT_TRUE(refused("pq2x2", [](auto& parts) { parts.codebooks[7] = NAN; }, {"value 7 of the codebooks"}));
  EXPECT_TRUE(refused("pq2x2", [](auto& parts) { parts.codebooks[17] = 1; }, {"codeword 1 of codebook 1"}));
  EXPECT_TRUE(refused("pq2x2", [](auto& parts) { parts.rotation = {1}; }, {"rotation", "expected 0"}));
  EXPECT_TRUE(refused("pq2x2", [](auto& parts) { parts.parallel_weight = NAN; }, {"parallel_weight is nan"}));
  EXPECT_TRUE(refused("pq2x2", [](auto& parts) { parts.dimension = 0; }, {"dimension", "is 0"}));
  EXPECT_TRUE(refused("opq2x2", [](auto& parts) { parts.rotation[3] += 0.1F; }, {"orthogonal"}));
  EXPECT_TRUE(refused("rq2x2", [](auto& parts) { parts.beam = 33; }, {"beam is 33"}));
  EXPECT_TRUE(refused("rq2x2", [](auto& parts) { parts.parallel_weight = 2; }, {"not score-aware"}));
  EXPECT_TRUE(refused("sq8", [](auto& parts) { parts.codebooks[6] = -1; }, {"step of column 1"}));
  EXPECT_TRUE(refused("sq8", [](auto& parts) { parts.codebooks[6] = 1e37F; }, {"step of column 1"}));
}

TEST(CodecFiles, KeepEveryPart) {
  for (const Codec& codec : assorted_codecs()) {
    const CodecParts back = Codec::from_bytes(cpu(), codec.to_bytes(cpu())).parts();
    const CodecParts& parts = codec.parts();
    EXPECT_EQ(
        std::tie(back.spec, back.dimension, back.codebooks, back.rotation, back.beam, back.parallel_weight),
        std::tie(parts.spec, parts.dimension, parts.codebooks, parts.rotation, parts.beam,
                 parts.parallel_weight));
  }
}

TEST(CodecFiles, CanLieWithinAnIndex) {
  const Codec codec(random_parts("opq2x3", 6));
  std::string bytes;
  file::Writer writer(cpu(), "index", &bytes);
  writer.set("dimension", 99);
  codecs::write(writer, codec);
  writer.finish();
  EXPECT_EQ(codecs::read(file::Reader(cpu(), "index", bytes, "it")).to_bytes(cpu()), codec.to_bytes(cpu()));
  EXPECT_TRUE(throws<InvalidInput>([&] { Codec::from_bytes(cpu(), bytes); }, {"index", "codec"}));
}

class CodecErrors : public CodecTest {};

TEST_P(CodecErrors, NameTheFirstBadRow) {
  const Context tight({.device = device(), .memory_budget = 256 << 10});
  for (const double value : {double{NAN}, -HUGE_VAL, 1e39}) {
    Table rows = normal(12'000, 5, 1, value == 1e39 ? ElementType::float64 : ElementType::float32);
    rows.set(11'001, 4, value);
    rows.set(11'500, 0, value);
    for (const char* spec : {"pq2x3", "pq7x3", "opq2x3", "rq2x3", "sq8", "sq4"}) {
      SCOPED_TRACE(spec);
      CodecParts parts = random_parts(spec, 5);
      EXPECT_TRUE(throws<InvalidInput>([&] { train(rows, spec, {.sample = 10}); }, {"row 11001 "}));
      EXPECT_TRUE(throws<InvalidInput>([&] { encoded(tight, Codec(parts), rows); }, {"row 11001 "}));
      if (parts.spec.kind != CodecKind::pq) continue;
      parts.parallel_weight = 2;
      EXPECT_TRUE(throws<InvalidInput>([&] { encoded(tight, Codec(parts), rows); }, {"row 11001 "}));
    }
  }
}

TEST_P(CodecErrors, NameWrongShapes) {
  const Codec codec(random_parts("rq4", 6));
  const Table rows = filled(2, 6, 1);
  Bytes codes(16);
  std::vector<float> values(12);
  const auto encoding = [&](const Vectors& input, MatrixView<std::uint8_t> output) {
    return [=, &codec] { codec.encode(context(), input, output); };
  };
  const auto decoding = [&](const Vectors& input, std::int64_t columns, int stages) {
    return [=, &codec, &values] { codec.decode(context(), input, {values.data(), 2, columns}, stages); };
  };
  const Table wider = filled(2, 7, 1);
  const Vectors right(codes.data(), ElementType::uint8, 2, 4);
  EXPECT_TRUE(throws<InvalidInput>(encoding(wider, {codes.data(), 2, 4}), {"dimension 7", "dimension 6"}));
  EXPECT_TRUE(throws<InvalidInput>(encoding(rows, {codes.data(), 2, 5}), {"2 x 5", "2 x 4"}));
  EXPECT_TRUE(
      throws<InvalidInput>(encoding(rows, {codes.data(), 2, 4, Device::cpu(), 8}), {"strides 8 and 1"}));
  EXPECT_TRUE(throws<InvalidInput>(encoding(rows, {nullptr, 2, 4}), {"codes is null"}));
  EXPECT_TRUE(throws<InvalidInput>(decoding(rows, 6, 0), {"float32", "uint8"}));
  EXPECT_TRUE(throws<InvalidInput>(decoding(right, 5, 0), {"2 x 5", "2 x 6"}));
  EXPECT_TRUE(throws<InvalidInput>(decoding(right, 6, 5), {"stages is 5", "1 to 4"}));
  EXPECT_TRUE(
      throws<InvalidInput>(decoding({codes.data(), ElementType::uint8, 2, 2}, 6, 3), {"2 bytes", "3 to 4"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { decoded(context(), Codec(random_parts("pq4", 6)), codes, 1); },
                                   {"has none"}));
}

TEST_P(CodecErrors, RefuseWhatCannotBeTrained) {
  EXPECT_TRUE(throws<InvalidInput>([] { train(filled(0, 4, 0), "sq8"); }, {"no vectors"}));
  EXPECT_TRUE(throws<InvalidInput>([] { train(filled(1, 4, 0), "pq2", {.sample = -1}); }, {"sample is -1"}));
  EXPECT_TRUE(throws<InvalidInput>([] { train(filled(1, 4096, 0), "rq64x16"); }, {"at most 1073741824"}));
  EXPECT_TRUE(
      throws<InvalidInput>([] { train(filled(1, 600, 0), "pq2", {.parallel_weight = 2}); }, {"300 columns"}));
}

TEST_P(CodecErrors, StopWhenCancelled) {
  const Table& rows = normal(400, 8, 2);
  for (const char* spec : {"pq2x3", "opq2x3", "rq2x3", "sq8"}) {
    std::atomic<int> polls = 0;
    const Codec codec =
        train_codec(context().with_cancellation([&] { return ++polls < 0; }), rows, parse_codec(spec));
    for (const int share : {10, 50}) {
      std::atomic<int> left = polls * share / 100;
      const Context stopping = context().with_cancellation([&] { return --left < 0; });
      EXPECT_TRUE(throws<Cancelled>([&] { train_codec(stopping, rows, codec.spec()); })) << spec;
      EXPECT_TRUE(throws<Cancelled>([&] { encoded(stopping, codec, rows); })) << spec;
    }
  }
}

NEARCODE_ON_BOTH_DEVICES(CodecErrors);

}  // namespace
}  // namespace nearcode::tests
