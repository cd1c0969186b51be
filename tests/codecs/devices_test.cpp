// The same bits on every device and instruction set, with any threads and any budget.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <thread>

#include "tests/codecs/support.hpp"
#include "tests/support/targets.hpp"

namespace nearcode::tests {
namespace {

/// The codes of each assorted codec, then the bytes of what they decode to.
std::vector<Bytes> outputs(const Context& context, std::int64_t rows) {
  std::vector<Bytes> all;
  for (const Codec& codec : assorted_codecs()) {
    all.push_back(encoded(context, codec, normal(rows, codec.dimension(), 1)));
    const std::vector<float> values = decoded(context, codec, all.back());
    std::memcpy(all.emplace_back(4 * values.size()).data(), values.data(), 4 * values.size());
  }
  return all;
}

std::vector<std::string> trained(const Context& context, std::int64_t rows, std::int64_t dimension) {
  std::vector<std::string> files;
  for (const char* spec : {"pq5x5", "opq4x4", "rq3x5", "sq8"}) {
    const CodecOptions options{.seed = 3, .sample = rows * 3 / 4, .metric = Metric::inner_product};
    files.push_back(
        train_codec(context, correlated(rows, dimension, 2), parse_codec(spec), options).to_bytes(context));
  }
  return files;
}

template <class T>
void expect_same(const std::vector<T>& found, const std::vector<T>& expected) {
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(found.at(i) == expected[i]) << "item " << i;
}

class SameCodes : public CodecTest {};

TEST_P(SameCodes, AsOneThreadOfTheCpuUnderAnyBudget) {
  const std::vector<Bytes> expected = outputs(Context({.device = Device::cpu(), .threads = 1}), 1500);
  expect_same(outputs(Context({.device = device(), .threads = 3}), 1500), expected);
  const std::size_t budget = device().is_cuda() ? 6 << 20 : 100 << 10;
  const Context tight({.device = device(), .memory_budget = budget});
  expect_same(outputs(tight, 1500), expected);
  EXPECT_LE(tight.peak_memory(device()), budget);
}

TEST_P(SameCodes, FromRowsWithManyZeros) {
  const Table& values = normal(1000, 139, 1);
  const Table rows(1000, 139,
                   [&](std::int64_t row, std::int64_t i) { return std::max(values.at(row, i), 0.0); });
  const Context alone({.device = Device::cpu(), .threads = 1});
  for (const char* spec : {"opq20x4", "rq3x7"}) {
    const Codec codec(random_parts(spec, 139));
    EXPECT_EQ(encoded(Context({.device = device(), .threads = 3}), codec, rows), encoded(alone, codec, rows))
        << spec;
  }
}

TEST_P(SameCodes, FromTrainingToo) {
  expect_same(trained(Context({.device = device(), .threads = 3}), 1500, 131),
              trained(Context({.device = Device::cpu(), .threads = 1}), 1500, 131));
}

TEST_P(SameCodes, FromThreadsThatShareACodec) {
  const Table& rows = normal(200, 40, 3);
  const Codec codec(random_parts("rq3", 40));
  std::vector<Bytes> codes(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(codes.size());
    for (Bytes& own : codes) threads.emplace_back([&] { own = encoded(context(), codec, rows); });
  }
  expect_same(codes, std::vector(4, encoded(cpu(), Codec(codec.parts()), rows)));
}

NEARCODE_ON_BOTH_DEVICES(SameCodes);

const std::vector<Bytes>& best_outputs() {
  static const std::vector<Bytes> all = outputs(cpu(), 50);
  return all;
}

const std::vector<std::string>& best_trained() {
  static const std::vector<std::string> all = trained(cpu(), 200, 21);
  return all;
}

class CodecTargets : public TargetTest {
 public:
  static void SetUpTestSuite() {  // NOLINT(readability-identifier-naming): GoogleTest's hook
    best_outputs();
    best_trained();
  }
};

TEST_P(CodecTargets, GiveTheSameBits) {
  expect_same(outputs(cpu(), 50), best_outputs());
  expect_same(trained(cpu(), 200, 21), best_trained());
}

TEST_P(CodecTargets, LeaveOutZerosAndChangeNoCode) {
  // Values this small are lost in every sum, but are not left out.
  const auto rows_with = [](double filler) {
    Random random(4);
    return Table(60, 139, [&](std::int64_t row, std::int64_t) {
      return row == 1 || (row != 2 && random.below(3) > 0) ? filler : random.normal();
    });
  };
  Table rows = rows_with(0);
  for (const char* spec : {"opq20x4", "rq3x7"}) {
    const Codec codec(random_parts(spec, 139));
    EXPECT_EQ(encoded(cpu(), codec, rows), encoded(cpu(), codec, rows_with(1e-30))) << spec;
  }
  rows.set(41, 100, NAN);
  const Codec square(random_parts("opq2x2", 128));
  Vectors narrower = rows.view();
  narrower.dimension = 128;
  EXPECT_TRUE(throws<InvalidInput>([&] { encoded(cpu(), square, narrower); }, {"row 41 "}));
}

NEARCODE_ON_EVERY_TARGET(CodecTargets);

}  // namespace
}  // namespace nearcode::tests
