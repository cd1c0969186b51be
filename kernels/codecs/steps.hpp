// The codecs' simple loops, written once for the host and the device.
//
// A *step* does one item, mostly a row, on some lanes that share its columns: a warp on a GPU, and on the CPU
// one lane, whose loops the compiler vectorises. No result depends on the number of lanes.
#pragma once

#include <atomic>
#include <climits>

#include "kernels/codecs/layout.hpp"
#include "kernels/distance.hpp"
#include "kernels/elements.hpp"
#include "nearcode/views.hpp"

namespace nearcode::kernels::codecs {

template <int Count>
struct Lanes {
  static constexpr int count = Count;
  int own;
};

/// Holds the first row with a value that is not acceptable.
struct BadRow {
  static constexpr unsigned none = UINT_MAX;
  unsigned* first = nullptr;  ///< null if the rows have been checked

  NEARCODE_SHARED void report(std::int64_t row) const {
    if (first == nullptr) return;
    const auto own = static_cast<unsigned>(row);
#ifdef __CUDA_ARCH__
    atomicMin(first, own);
#else
    const std::atomic_ref<unsigned> lowest(*first);
    for (unsigned seen = lowest; own < seen && !lowest.compare_exchange_weak(seen, own);) {
    }
#endif
  }
};

/// NaN becomes `low`.
template <class T>
NEARCODE_SHARED T confine(T value, T low, T high) {
  value = value > low ? value : low;
  return value < high ? value : high;
}

NEARCODE_SHARED const std::uint8_t* code_at(const Vectors& codes, std::int64_t row) {
  return static_cast<const std::uint8_t*>(codes.data) + row * codes.row_stride;
}

/// Writes two rows for each chunk of rows: the least and the greatest value of each column.
struct Survey {
  static constexpr std::int64_t chunk_rows = 64;
  Vectors rows;
  float* ranges;
  BadRow bad;

  [[nodiscard]] std::int64_t items() const { return divide_up(rows.rows, chunk_rows); }
  [[nodiscard]] std::int64_t work_each() const { return chunk_rows * rows.dimension; }

  template <class Team>
  NEARCODE_SHARED void operator()(std::int64_t chunk, Team lanes) const {
    float* __restrict__ lows = ranges + 2 * chunk * rows.dimension;
    float* __restrict__ highs = lows + rows.dimension;
    for (std::int64_t i = lanes.own; i < rows.dimension; i += Team::count) {
      lows[i] = FLT_MAX;
      highs[i] = -FLT_MAX;
    }
    with_elements(rows.data, rows.type, [&](const auto* values) {
      for (std::int64_t row = chunk * chunk_rows; row < (chunk + 1) * chunk_rows && row < rows.rows; ++row) {
        int refused = 0;
        for (std::int64_t i = lanes.own; i < rows.dimension; i += Team::count) {
          const auto exact = widen(values[row * rows.row_stride + i * rows.column_stride]);
          refused |= is_acceptable(exact) ? 0 : -1;
          const auto value = static_cast<float>(exact);
          const float low = lows[i];
          const float high = highs[i];
          lows[i] = low < value ? low : value;
          highs[i] = high > value ? high : value;
        }
        if (refused != 0) bad.report(row);
      }
    });
  }
};

/// Makes dense float32 rows of (value - centre) * scale, within ±limit.
struct Convert {
  Vectors from;
  float* to;
  BadRow bad = {};
  double scale = 1;
  double limit = FLT_MAX;
  const float* centre = nullptr;
  const std::int64_t* chosen = nullptr;  ///< which rows, if not the first `from.rows`

  [[nodiscard]] std::int64_t items() const { return from.rows; }
  [[nodiscard]] std::int64_t work_each() const { return from.dimension; }

  template <class Team>
  NEARCODE_SHARED void operator()(std::int64_t row, Team lanes) const {
    int refused = 0;
    with_elements(from.data, from.type, [&](const auto* values) {
      values += (chosen == nullptr ? row : chosen[row]) * from.row_stride;
      for (std::int64_t i = lanes.own; i < from.dimension; i += Team::count) {
        const auto value = widen(values[i * from.column_stride]);
        refused |= is_acceptable(value) ? 0 : -1;
        const double moved = value - (centre == nullptr ? 0.0 : centre[i]);
        to[row * from.dimension + i] = static_cast<float>(confine(moved * scale, -limit, limit));
      }
    });
    if (refused != 0) bad.report(row);
  }
};

/// Makes dense float32 rows of one length. A row that cosine counts as zero stays zero.
struct Normalize {
  Vectors from;
  float* to;
  BadRow bad = {};
  double length = 1;

  [[nodiscard]] std::int64_t items() const { return from.rows; }
  [[nodiscard]] std::int64_t work_each() const { return 4 * from.dimension; }

  template <class Team>
  NEARCODE_SHARED void operator()(std::int64_t row, Team lanes) const {
    int refused = 0;
    with_elements(from.data, from.type, [&](const auto* values) {
      values += row * from.row_stride;
      double squares = 0;  // every lane has the whole sum
      for (std::int64_t i = 0; i < from.dimension; ++i) {
        const double value = widen(values[i * from.column_stride]);
        squares = std::fma(value, value, squares);
      }
      const double scale = squares < least_squares_for_cosine ? 0 : length / std::sqrt(squares);
      for (std::int64_t i = lanes.own; i < from.dimension; i += Team::count) {
        const auto value = widen(values[i * from.column_stride]);
        refused |= is_acceptable(value) ? 0 : -1;
        to[row * from.dimension + i] = static_cast<float>(value * scale);
      }
    });
    if (refused != 0) bad.report(row);
  }
};

/// Encodes each value as its nearest level, of 8 or 4 bits. In float64 no range overflows.
struct Quantize {
  Vectors rows;
  const double* lows;
  const double* gains;  ///< one over the step, or 0 if that is 0
  CodeLayout layout;
  std::uint8_t* codes;
  BadRow bad;

  [[nodiscard]] std::int64_t items() const { return rows.rows; }
  [[nodiscard]] std::int64_t work_each() const { return 2 * rows.dimension; }

  template <class Team>
  NEARCODE_SHARED void operator()(std::int64_t row, Team lanes) const {
    std::uint8_t* __restrict__ code = codes + row * layout.bytes();
    const double top = layout.codewords() - 1;
    int refused = 0;
    with_elements(rows.data, rows.type, [&](const auto* values) {
      values += row * rows.row_stride;
      const auto level = [&](std::int64_t i) {
        const auto value = widen(values[i * rows.column_stride]);
        refused |= is_acceptable(value) ? 0 : -1;
        return static_cast<int>(confine(std::fma(value - lows[i], gains[i], 0.5), 0.0, top));
      };
      if (layout.bits == 8) {
        for (std::int64_t i = lanes.own; i < rows.dimension; i += Team::count) code[i] = level(i);
        return;
      }
      const std::int64_t pairs = rows.dimension / 2;
      for (std::int64_t i = lanes.own; i < pairs; i += Team::count)
        code[i] = level(2 * i) | level(2 * i + 1) << 4;
      if (rows.dimension % 2 == 1 && lanes.own == 0) code[pairs] = level(2 * pairs);
    });
    if (refused != 0) bad.report(row);
  }
};

struct Dequantize {
  Vectors codes;
  const float* lows;
  const float* steps;
  CodeLayout layout;
  float* rows;

  [[nodiscard]] std::int64_t items() const { return codes.rows; }
  [[nodiscard]] std::int64_t work_each() const { return layout.indices; }

  template <class Team>
  NEARCODE_SHARED void operator()(std::int64_t row, Team lanes) const {
    const std::uint8_t* code = code_at(codes, row);
    for (std::int64_t i = lanes.own; i < layout.indices; i += Team::count) {
      const int level = layout.bits == 8 ? code[i * codes.column_stride]
                                         : code[i / 2 * codes.column_stride] >> i % 2 * 4 & 15;
      rows[row * layout.indices + i] = std::fma(static_cast<float>(level), steps[i], lows[i]);
    }
  }
};

/// Unpacked codes: a row for each codebook and a column for each vector, as `assign` writes them.
using Indices = MatrixView<std::int64_t>;

NEARCODE_SHARED std::int64_t& index_at(const Indices& indices, int book, std::int64_t row) {
  return indices.data[book * indices.row_stride + row * indices.column_stride];
}

/// Packs indices into codes. A negative one marks a bad row. Those of the codebooks past `indices` are 0.
struct Pack {
  Indices indices;
  CodeLayout layout;
  std::uint8_t* codes;
  BadRow bad = {};

  [[nodiscard]] std::int64_t items() const { return indices.columns; }
  [[nodiscard]] std::int64_t work_each() const { return 8 * layout.indices; }

  template <class Team>
  NEARCODE_SHARED void operator()(std::int64_t row, Team lanes) const {
    // A constant spares the usual widths a division.
    switch (layout.bits) {
      case 8: return pack(row, lanes, 8);
      case 4: return pack(row, lanes, 4);
      default: return pack(row, lanes, layout.bits);
    }
  }

  template <class Team>
  NEARCODE_SHARED void pack(std::int64_t row, Team lanes, int bits) const {
    int signs = 0;
    for (int byte = lanes.own; byte < layout.bytes(); byte += Team::count) {
      int packed = 0;
      for (int book = 8 * byte / bits; book * bits < 8 * byte + 8 && book < indices.rows; ++book) {
        const auto index = static_cast<int>(index_at(indices, book, row));
        const int shift = book * bits - 8 * byte;
        packed |= shift >= 0 ? index << shift : index >> -shift;
        signs |= index;
      }
      codes[row * layout.bytes() + byte] = packed;
    }
    if (signs < 0) bad.report(row);
  }
};

/// Decodes a product code.
struct Concatenate {
  Vectors codes;
  CodeLayout layout;
  Split split;
  const float* codebooks;
  float* rows;

  [[nodiscard]] std::int64_t items() const { return codes.rows; }
  [[nodiscard]] std::int64_t work_each() const { return split.dimension() + 8 * split.books; }

  template <class Team>
  NEARCODE_SHARED void operator()(std::int64_t row, Team lanes) const {
    int together = 1;  // lanes on one codeword
    while (together < Team::count && together < split.width(0)) together *= 2;
    for (int book = lanes.own / together; book < split.filled_books(); book += Team::count / together) {
      const std::int64_t index = layout.read(code_at(codes, row), codes.column_stride, book);
      const float* from = codebooks + (std::int64_t{book} * layout.codewords() + index) * split.width(0);
      float* __restrict__ to = rows + row * split.dimension() + split.first(book);
      for (int i = lanes.own % together; i < split.width(book); i += together) to[i] = from[i];
    }
  }
};

/// Decodes a residual code, adding its codewords in order.
struct AddCodewords {
  Vectors codes;
  CodeLayout layout;
  std::int64_t dimension;
  const float* codebooks;
  float* rows;

  [[nodiscard]] std::int64_t items() const { return codes.rows; }
  [[nodiscard]] std::int64_t work_each() const { return layout.indices * dimension; }

  template <class Team>
  NEARCODE_SHARED void operator()(std::int64_t row, Team lanes) const {
    float* __restrict__ to = rows + row * dimension;
    for (int book = 0; book < layout.indices; ++book) {
      const std::int64_t index = layout.read(code_at(codes, row), codes.column_stride, book);
      const float* from = codebooks + (std::int64_t{book} * layout.codewords() + index) * dimension;
      for (std::int64_t i = lanes.own; i < dimension; i += Team::count)
        to[i] = book == 0 ? from[i] : to[i] + from[i];
    }
  }
};

/// The partial codes, or *paths*, that a beam search keeps for each row, the best first.
struct Beams {
  std::int64_t* paths;  ///< (rows, capacity, books)
  float* errors;        ///< (rows, capacity): by how much each path's squared error exceeds the best one's
  int capacity;
  int books;

  [[nodiscard]] NEARCODE_SHARED std::int64_t* path(std::int64_t row, int rank) const {
    return paths + (row * capacity + rank) * books;
  }
  [[nodiscard]] NEARCODE_SHARED float& error(std::int64_t row, int rank) const {
    return errors[row * capacity + rank];
  }
  [[nodiscard]] Beams from(std::int64_t row) const { return {path(row, 0), &error(row, 0), capacity, books}; }
  [[nodiscard]] Indices best(std::int64_t rows) const {
    return {
        .data = paths, .rows = books, .columns = rows, .row_stride = 1, .column_stride = capacity * books};
  }
};

/// Writes what each of the first `width` paths of a row leaves of it after `stages` codebooks.
struct Residuals {
  MatrixView<const float> rows;  ///< dense
  Beams beams;
  int width;
  int stages;
  int codewords;
  const float* codebooks;
  float* residuals;

  [[nodiscard]] std::int64_t items() const { return rows.rows * width; }
  [[nodiscard]] std::int64_t work_each() const { return (stages + 1) * rows.columns; }

  template <class Team>
  NEARCODE_SHARED void operator()(std::int64_t item, Team lanes) const {
    const std::int64_t row = item / width;
    const std::int64_t* path = beams.path(row, static_cast<int>(item % width));
    float* __restrict__ to = residuals + item * rows.columns;
    for (std::int64_t i = lanes.own; i < rows.columns; i += Team::count)
      to[i] = rows.data[row * rows.columns + i];
    for (int stage = 0; stage < stages; ++stage) {
      const float* codeword = codebooks + (std::int64_t{stage} * codewords + path[stage]) * rows.columns;
      for (std::int64_t i = lanes.own; i < rows.columns; i += Team::count) to[i] -= codeword[i];
    }
  }
};

/// Replaces a square matrix by factor * matrix + diagonal * identity.
struct ScaleAndShift {
  float* matrix;
  std::int64_t size;
  float factor;
  float diagonal;

  [[nodiscard]] std::int64_t items() const { return size; }
  [[nodiscard]] std::int64_t work_each() const { return size; }

  template <class Team>
  NEARCODE_SHARED void operator()(std::int64_t row, Team lanes) const {
    for (std::int64_t i = lanes.own; i < size; i += Team::count)
      matrix[row * size + i] = std::fma(factor, matrix[row * size + i], i == row ? diagonal : 0.0F);
  }
};

}  // namespace nearcode::kernels::codecs
