// Assigns a million queries to their nearest codewords, holding only a few batches at a time.
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <nearcode/nearcode.hpp>
#include <vector>

namespace {

/// The numbers 0 to 999,999 as queries of one dimension. A real source reads a file or a socket.
class Numbers : public nearcode::Source {
 public:
  [[nodiscard]] nearcode::ElementType type() const override { return nearcode::ElementType::float32; }
  [[nodiscard]] std::int64_t dimension() const override { return 1; }

  std::int64_t read(void* rows, std::int64_t capacity) override {
    const std::int64_t count = std::min(capacity, 1'000'000 - next_);
    std::generate_n(static_cast<float*>(rows), count, [this] { return static_cast<float>(next_++); });
    return count;
  }

 private:
  std::int64_t next_ = 0;
};

struct Histogram : nearcode::Sink {
  void write(std::int64_t /*first_query*/, const nearcode::Results& results) override {
    for (std::int64_t query = 0; query < results.queries; ++query) ++counts.at(results.ids[query]);
  }

  std::vector<std::int64_t> counts = {0, 0, 0};
};

}  // namespace

int main() try {
  const std::vector<float> codewords = {0, 1001, 500'000};
  const nearcode::Context context({.memory_budget = nearcode::parse_bytes("256M")});
  const nearcode::Index index(context, nearcode::MatrixView<const float>{codewords.data(), 3, 1});

  Numbers source;
  Histogram sink;
  index.search(context, source, 1, sink);
  for (const std::int64_t count : sink.counts) std::cout << count << '\n';
} catch (const nearcode::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
