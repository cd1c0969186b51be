#include "tests/codecs/support.hpp"

#include <cmath>

namespace nearcode::tests {
namespace {

/// A reflection, which is orthogonal.
std::vector<float> reflection(std::int64_t size, Random& random) {
  std::vector<double> axis(size);
  double squares = 0;
  for (double& value : axis) {
    value = random.normal();
    squares += value * value;
  }
  std::vector<float> matrix(size * size);
  for (std::int64_t row = 0; row < size; ++row) {
    for (std::int64_t i = 0; i < size; ++i) {
      // Shifting the columns makes it differ from its transpose.
      matrix[row * size + (i + 1) % size] =
          static_cast<float>((row == i ? 1 : 0) - 2 * axis[row] * axis[i] / squares);
    }
  }
  return matrix;
}

}  // namespace

const Context& cpu() { return shared_context(Device::cpu()); }

Bytes encoded(const Context& context, const Codec& codec, const Vectors& rows) {
  Bytes codes(rows.rows * codec.code_bytes(), 0xa5);
  codec.encode(context, rows, {codes.data(), rows.rows, codec.code_bytes()});
  return codes;
}

std::vector<float> decoded(const Context& context, const Codec& codec, const Bytes& codes, int stages) {
  const std::int64_t count = std::ssize(codes) / codec.code_bytes();
  std::vector<float> rows(count * codec.dimension(), NAN);
  codec.decode(context, {codes.data(), ElementType::uint8, count, codec.code_bytes()},
               {rows.data(), count, codec.dimension()}, stages);
  return rows;
}

double mean_error(const Context& context, const Codec& codec, const Table& rows, int stages) {
  const std::vector<float> restored = decoded(context, codec, encoded(context, codec, rows), stages);
  double sum = 0;
  for (std::int64_t i = 0; i < std::ssize(restored); ++i)
    sum += std::pow(rows.at(i / rows.dimension(), i % rows.dimension()) - restored[i], 2);
  return sum / static_cast<double>(rows.rows());
}

CodecParts random_parts(std::string_view spec, std::int64_t dimension, bool is_whole) {
  Random random(dimension);
  CodecParts parts{.spec = parse_codec(spec), .dimension = dimension};
  const std::vector<std::int64_t> shape = codebooks_shape(parts.spec, dimension);
  if (parts.spec.kind == CodecKind::sq) {
    for (std::int64_t i = 0; i < dimension; ++i) parts.codebooks.push_back(-2 - static_cast<float>(i % 3));
    for (std::int64_t i = 0; i < dimension; ++i)
      parts.codebooks.push_back(static_cast<float>(i % 7) / static_cast<float>(1 << parts.spec.bits));
    return parts;
  }
  for (std::int64_t book = 0; book < shape[0]; ++book) {
    const bool is_padded =
        parts.spec.kind != CodecKind::rq && dimension % shape[0] != 0 && book >= dimension % shape[0];
    for (std::int64_t i = 0; i < shape[1] * shape[2]; ++i) {
      const double value = is_whole ? static_cast<double>(random.below(9) - 4) : random.normal();
      parts.codebooks.push_back(is_padded && i % shape[2] == shape[2] - 1 ? 0 : static_cast<float>(value));
    }
  }
  if (parts.spec.kind == CodecKind::opq) parts.rotation = reflection(dimension, random);
  return parts;
}

std::vector<Codec> assorted_codecs() {
  std::vector<Codec> codecs;
  const auto add = [&](std::string_view spec, std::int64_t dimension, int beam, float weight) {
    CodecParts parts = random_parts(spec, dimension);
    parts.beam = beam;
    parts.parallel_weight = weight;
    codecs.emplace_back(parts);
  };
  for (const float weight : {1.0F, 5.0F}) {
    add("pq8", 25, 5, weight);
    add("pq7x4", 70, 5, weight);
    add("pq9x2", 5, 5, weight);
    add("opq3x9", 13, 5, weight);
    add("opq6x5", 301, 5, weight);
  }
  add("rq4", 37, 5, 1);
  add("rq3x9", 70, 3, 1);
  add("rq5x4", 130, 32, 1);
  add("rq7x1", 64, 8, 1);
  add("rq3x6", 9, 1, 1);
  add("sq8", 77, 5, 1);
  add("sq4", 141, 5, 1);
  return codecs;
}

Table correlated(std::int64_t rows, std::int64_t dimension, std::uint64_t seed) {
  constexpr int rank = 4;
  const Table& basis = normal(rank, dimension, 1000);
  const Table& factors = normal(rows, rank, seed);
  Random random(seed + 2000);
  return {rows, dimension, [&](std::int64_t row, std::int64_t column) {
            double value = 0.05 * random.normal();
            for (int i = 0; i < rank; ++i) value += factors.at(row, i) * basis.at(i, column);
            return value;
          }};
}

}  // namespace nearcode::tests
