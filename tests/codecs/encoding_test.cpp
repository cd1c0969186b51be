// Codes and decoded rows against plain float64 readings of docs/codecs.md.
#include <algorithm>
#include <cmath>

#include "tests/codecs/support.hpp"

namespace nearcode::tests {
namespace {

using Row = std::vector<double>;
using Path = std::vector<int>;

Row row_of(const Table& table, std::int64_t row) {
  Row values(table.dimension());
  for (std::int64_t i = 0; i < table.dimension(); ++i) values[i] = table.at(row, i);
  return values;
}

/// Bit by bit. The bits past the last index must be 0.
Path unpack(const Codec& codec, const Bytes& codes, std::int64_t row) {
  const int bits = codec.spec().bits;
  Path path(codec.spec().kind == CodecKind::sq ? codec.dimension() : codec.spec().books);
  for (int bit = 0; bit < 8 * codec.code_bytes(); ++bit) {
    if ((codes[row * codec.code_bytes() + bit / 8] >> bit % 8 & 1) == 1)
      path.at(bit / bits) |= 1 << bit % bits;
  }
  return path;
}

Row times_rotation(const CodecParts& parts, const Row& row, bool is_transposed) {
  if (parts.rotation.empty()) return row;
  Row turned(row.size());
  for (std::size_t i = 0; i < row.size(); ++i) {
    for (std::size_t j = 0; j < row.size(); ++j)
      turned[j] += row[i] * parts.rotation[is_transposed ? j * row.size() + i : i * row.size() + j];
  }
  return turned;
}

/// Before any rotation back.
Row reconstruct(const CodecParts& parts, const Path& path) {
  const std::int64_t dimension = parts.dimension;
  const std::int64_t books = parts.spec.books;
  Row row(dimension);
  for (std::int64_t j = 0, column = 0; j < std::ssize(path); ++j) {
    const std::int64_t codeword = (j << parts.spec.bits) + path[j];
    if (parts.spec.kind == CodecKind::sq) {
      row[j] = parts.codebooks[j] + path[j] * double{parts.codebooks[dimension + j]};
    } else if (parts.spec.kind == CodecKind::rq) {
      for (std::int64_t i = 0; i < dimension; ++i) row[i] += parts.codebooks[codeword * dimension + i];
    } else {
      for (std::int64_t i = 0; i < dimension / books + (j < dimension % books ? 1 : 0); ++i)
        row[column++] = parts.codebooks[codeword * ((dimension + books - 1) / books) + i];
    }
  }
  return row;
}

double loss(const CodecParts& parts, const Row& row, const Path& path) {
  const Row restored = reconstruct(parts, path);
  double error = 0;
  double along = 0;
  double squares = 0;
  for (std::size_t i = 0; i < row.size(); ++i) {
    error += (row[i] - restored[i]) * (row[i] - restored[i]);
    along += (row[i] - restored[i]) * row[i];
    squares += row[i] * row[i];
  }
  return parts.parallel_weight == 1 ? error : error + (parts.parallel_weight - 1) * along * along / squares;
}

/// The least loss that a change of one index reaches.
double best_single_change(const CodecParts& parts, const Row& row, const Path& path) {
  double least = HUGE_VAL;
  for (std::size_t j = 0; j < path.size(); ++j) {
    Path changed = path;
    for (changed[j] = 0; changed[j] < 1 << parts.spec.bits; ++changed[j])
      least = std::min(least, loss(parts, row, changed));
  }
  return least;
}

Path beam_search(const CodecParts& parts, const Row& row) {
  std::vector<std::pair<double, Path>> beam(1);
  for (int stage = 0; stage < parts.spec.books; ++stage) {
    std::vector<std::pair<double, Path>> longer;
    for (auto [error, path] : beam) {
      for (path.push_back(0); path.back() < 1 << parts.spec.bits; ++path.back())
        longer.emplace_back(loss(parts, row, path), path);
    }
    std::ranges::stable_sort(longer, {}, &std::pair<double, Path>::first);
    longer.resize(std::min<std::size_t>(longer.size(), parts.beam));
    beam = longer;
  }
  return beam.front().second;
}

class Encoding : public CodecTest {};

TEST_P(Encoding, DecodesAsTheLayoutSays) {
  for (const Codec& codec : assorted_codecs()) {
    SCOPED_TRACE(to_string(codec.spec()));
    const Bytes codes = encoded(context(), codec, normal(20, codec.dimension(), 1));
    const std::vector<float> rows = decoded(context(), codec, codes);
    for (std::int64_t row = 0; row < 20; ++row) {
      const Row expected =
          times_rotation(codec.parts(), reconstruct(codec.parts(), unpack(codec, codes, row)), true);
      for (std::int64_t i = 0; i < codec.dimension(); ++i)
        ASSERT_NEAR(rows[row * codec.dimension() + i], expected[i], 1e-5);
    }
  }
}

TEST_P(Encoding, ChoosesTheNearestCodewordsAndLevels) {
  for (const Codec& codec : assorted_codecs()) {
    if (codec.spec().kind == CodecKind::rq || codec.parts().parallel_weight != 1) continue;
    const Table& rows = normal(6, codec.dimension(), 2);
    const Bytes codes = encoded(context(), codec, rows);
    for (std::int64_t row = 0; row < rows.rows(); ++row) {
      const Row turned = times_rotation(codec.parts(), row_of(rows, row), false);
      const Path path = unpack(codec, codes, row);
      EXPECT_EQ(loss(codec.parts(), turned, path), best_single_change(codec.parts(), turned, path))
          << to_string(codec.spec());
    }
  }
}

TEST_P(Encoding, PacksEveryWidth) {
  for (int bits = 1; bits <= 16; ++bits) {
    CodecParts parts{.spec = {CodecKind::pq, 3, bits}, .dimension = 3};
    for (int i = 0; i < 3 << bits; ++i) parts.codebooks.push_back(static_cast<float>(i % (1 << bits)));
    const Codec codec(parts);
    const Path path = {(1 << bits) - 1, 0x5a5a >> (16 - bits), 1 << (bits - 1)};
    const Bytes codes = encoded(context(), codec, table_of({Row(path.begin(), path.end())}));
    EXPECT_EQ(codec.code_bytes(), (3 * bits + 7) / 8);
    EXPECT_EQ(unpack(codec, codes, 0), path);
    EXPECT_EQ(decoded(context(), codec, codes), std::vector<float>(path.begin(), path.end()));
  }
}

TEST_P(Encoding, SearchesTheBeamAndBreaksTiesByOrder) {
  struct Case {
    const char* spec;
    int dimension;
    int beam;
  };
  // With tables, without, and with both; with fewer codewords than lanes or paths.
  for (const Case& shape :
       {Case{"rq3", 40, 5}, Case{"rq4x6", 3, 7}, Case{"rq6x5", 24, 4}, Case{"rq8x1", 90, 32},
        Case{"rq4x3", 50, 20}, Case{"rq3x7", 20, 1}, Case{"rq1x9", 4, 5}, Case{"rq2x12", 2, 2}}) {
    CodecParts parts = random_parts(shape.spec, shape.dimension, true);
    parts.beam = shape.beam;
    const Codec codec(parts);
    Random random(3);
    const Table rows(25, shape.dimension, [&](std::int64_t, std::int64_t) { return random.below(21) - 10; });
    const Bytes codes = encoded(context(), codec, rows);
    for (std::int64_t row = 0; row < rows.rows(); ++row)
      ASSERT_EQ(unpack(codec, codes, row), beam_search(parts, row_of(rows, row)))
          << shape.spec << ", row " << row;
  }
}

TEST_P(Encoding, DecodesFirstStagesFromTheirBytesAlone) {
  const Codec codec(random_parts("rq5x6", 11, true));
  const Bytes codes = encoded(context(), codec, normal(4, 11, 4));
  std::vector<float> rows(44);
  codec.decode(context(), MatrixView<const std::uint8_t>{codes.data(), 4, 2, Device::cpu(), 4},
               {rows.data(), 4, 11}, 2);
  EXPECT_EQ(rows, decoded(context(), codec, codes, 2));
  for (std::int64_t row = 0; row < 4; ++row) {
    Path path = unpack(codec, codes, row);
    path.resize(2);
    EXPECT_EQ(Row(&rows[11 * row], &rows[11 * row] + 11), reconstruct(codec.parts(), path));
  }
}

TEST_P(Encoding, ScoreAwareCodesLowerTheirLoss) {
  for (const char* spec : {"pq4x6", "pq5x2", "opq3x4"}) {
    CodecParts parts = random_parts(spec, 14);
    const Codec plain(parts);
    parts.parallel_weight = 8;
    const Codec aware(parts);
    const Table& rows = normal(60, 14, 5);
    const Bytes nearest = encoded(context(), plain, rows);
    const Bytes codes = encoded(context(), aware, rows);
    int settled = 0;
    int improved = 0;
    for (std::int64_t row = 0; row < rows.rows(); ++row) {
      const Row turned = times_rotation(parts, row_of(rows, row), false);
      const double reached = loss(parts, turned, unpack(aware, codes, row));
      const double before = loss(parts, turned, unpack(plain, nearest, row));
      EXPECT_LE(reached, before);
      improved += reached < before ? 1 : 0;
      settled += reached == best_single_change(parts, turned, unpack(aware, codes, row)) ? 1 : 0;
    }
    EXPECT_GT(improved, 10) << spec;
    EXPECT_GE(settled, 58) << spec;  // the sweeps are few
    EXPECT_EQ(encoded(context(), aware, filled(1, 14, 0)), encoded(context(), plain, filled(1, 14, 0)));
  }
}

TEST_P(Encoding, TakesEveryTypeAndStride) {
  for (const char* spec : {"pq3x5", "opq3x5", "rq2x5", "sq8", "sq4"}) {
    const Codec codec(random_parts(spec, 11));
    for (const ElementType type : all_types) {
      const Table& storage = normal(60, 25, 6, type);
      for (const Layout& layout : strided_layouts(storage)) {
        const Vectors& view = layout.view;
        const auto start =
            (static_cast<const char*>(view.data) - static_cast<const char*>(storage.view().data)) /
            static_cast<std::int64_t>(size_of(type));
        const Table plain(
            view.rows, 11,
            [&](std::int64_t row, std::int64_t column) {
              const std::int64_t place = start + row * view.row_stride + column * view.column_stride;
              return storage.at(place / 25, place % 25);
            },
            ElementType::float64);
        EXPECT_EQ(encoded(context(), codec, view), encoded(context(), codec, plain))
            << spec << ", " << to_string(type) << ", " << layout.name;
      }
    }
    EXPECT_EQ(decoded(context(), codec, encoded(context(), codec, filled(0, 11, 0))).size(), 0);
  }
}

TEST_P(Encoding, IsTheSameAtAnyScale) {
  for (const Codec& codec : assorted_codecs()) {
    const Table& rows = normal(10, codec.dimension(), 7);
    for (const float scale : {0x1p-90F, 0x1p100F}) {
      CodecParts parts = codec.parts();
      for (float& value : parts.codebooks) value *= scale;
      const Table scaled(10, codec.dimension(),
                         [&](std::int64_t row, std::int64_t i) { return rows.at(row, i) * scale; });
      EXPECT_EQ(encoded(context(), Codec(parts), scaled), encoded(context(), codec, rows))
          << to_string(codec.spec());
    }
    EXPECT_TRUE(std::isfinite(mean_error(context(), codec, filled(3, codec.dimension(), 1e36))));
  }
}

NEARCODE_ON_BOTH_DEVICES(Encoding);

}  // namespace
}  // namespace nearcode::tests
