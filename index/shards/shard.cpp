#include "index/shards/shard.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/portable.hpp"
#include "nearcode/ranks.hpp"

namespace nearcode {

Shard::Shard(Ranks& ranks, const VectorSets& own) : ranks_(ranks), rank_(ranks.rank()), bounds_(1) {
  struct Shape {
    std::int64_t rows;
    std::int64_t dimension;
    std::int64_t sets;
    std::int64_t type;
  };
  if (rank_ < 0 || rank_ >= ranks.count())
    throw InvalidInput(fmt::format("the rank is {}; expected 0 to {}", rank_, ranks.count() - 1));
  std::vector<Shape> shapes(ranks.count());
  shapes[rank_] = {own.first.rows, own.first.dimension, own.count, static_cast<std::int64_t>(own.first.type)};
  pool(shapes);
  const auto describe = [](const Shape& shape) {
    return fmt::format("{} of dimension {}{}", to_string(static_cast<ElementType>(shape.type)),
                       shape.dimension, shape.sets == 1 ? "" : fmt::format(" in {} sets", shape.sets));
  };
  for (const Shape& shape : shapes) {
    const Shape& model = shapes.front();
    if (shape.dimension != model.dimension || shape.sets != model.sets || shape.type != model.type) {
      throw InvalidInput(fmt::format("the rows of rank {} are {}; expected {}, as on rank 0",
                                     bounds_.size() - 1, describe(shape), describe(model)));
    }
    bounds_.push_back(bounds_.back() + shape.rows);
  }
}

void Shard::add(std::span<std::int64_t> values) const { ranks_.add(values); }
void Shard::raise(std::span<std::int64_t> values) const { ranks_.raise(values); }

void Shard::pool_bytes(std::span<std::byte> bytes) const {
  if (ranks_.count() == 1) return;
  // No two ranks set the same bit, so the sum carries nothing.
  std::vector<std::int64_t> words(divide_up(bytes.size(), sizeof(std::int64_t)));
  const std::span<std::byte> padded = std::as_writable_bytes(std::span(words));
  std::ranges::copy(bytes, padded.begin());
  add(words);
  std::ranges::copy(padded.first(bytes.size()), bytes.begin());
}

}  // namespace nearcode
