// The codecs' matrix product. Part of codecs.cpp, once for each target.
//
// A panel of the right matrix is copied to where it stays in the first cache, and tiles of six rows pass over
// it. A long sum is carried from panel to panel in the output, which keeps its order.

constexpr hn::ScalableTag<float> f32;
using Floats = hn::Vec<decltype(f32)>;
constexpr int float_lanes = hn::MaxLanes(f32);

/// With one rounding on every target, which Highway's MulAdd does not promise.
HWY_INLINE Floats fused(Floats left, Floats right, Floats sum) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(left, right, sum);
#else
  float lanes[3][float_lanes];
  hn::StoreU(left, f32, lanes[0]);
  hn::StoreU(right, f32, lanes[1]);
  hn::StoreU(sum, f32, lanes[2]);
  for (int i = 0; i < float_lanes; ++i) lanes[2][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return hn::LoadU(f32, lanes[2]);
#endif
}

constexpr int tile_rows = 6;
constexpr int tile_vectors = float_lanes == 16 ? 4 : 2;
constexpr std::int64_t tile_columns = tile_vectors * float_lanes;
constexpr std::int64_t panel_depth = float_lanes == 16 ? 128 : 256;
constexpr std::int64_t block_rows = 4 * Multiply::item_rows;  ///< which stay in the second cache

using Panel = float[panel_depth][tile_columns];

/// `left` has at most a tile's rows, and a column for each row of the panel.
template <bool of_differences>
HWY_NOINLINE void multiply_tile(const MatrixView<const float>& left, const Panel& panel, bool is_continued,
                                float* out, std::int64_t out_stride) {
  const float* values[tile_rows];
  Floats sums[tile_rows][tile_vectors];
#pragma GCC unroll 8
  for (int row = 0; row < tile_rows; ++row) {
    values[row] = &left(std::min<std::int64_t>(row, left.rows - 1), 0);
    for (int part = 0; part < tile_vectors; ++part)
      sums[row][part] =
          is_continued ? hn::LoadU(f32, out + row * out_stride + part * float_lanes) : hn::Zero(f32);
  }
  for (std::int64_t i = 0, depth = left.columns, stride = left.column_stride; i < depth; ++i) {
#pragma GCC unroll 8
    for (int row = 0; row < tile_rows; ++row) {
      const Floats value = hn::Set(f32, values[row][i * stride]);
      for (int part = 0; part < tile_vectors; ++part) {
        const Floats right = hn::Load(f32, panel[i] + part * float_lanes);
        const Floats difference = hn::Sub(value, right);
        Floats& sum = sums[row][part];
        sum = of_differences ? fused(difference, difference, sum) : fused(value, right, sum);
      }
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < tile_rows; ++row) {
    for (int part = 0; part < tile_vectors; ++part)
      hn::StoreU(sums[row][part], f32, out + row * out_stride + part * float_lanes);
  }
}

/// The part of a matrix from a corner on, no larger than `rows` by `columns`.
template <class T>
MatrixView<T> part_of(MatrixView<T> matrix, std::int64_t row, std::int64_t column, std::int64_t rows,
                      std::int64_t columns) {
  matrix.data = &matrix(row, column);
  matrix.rows = std::min(rows, matrix.rows - row);
  matrix.columns = std::min(columns, matrix.columns - column);
  return matrix;
}

/// Pads each row with zeros.
template <class T>
void copy_to_tile(const MatrixView<T>& from, float (*HWY_RESTRICT to)[tile_columns]) {
  const bool is_whole = from.columns == tile_columns && from.column_stride == 1;
  for (std::int64_t row = 0; row < from.rows; ++row) {
    for (int part = 0; part < tile_vectors; ++part) {
      const Floats values = is_whole ? hn::LoadU(f32, &from(row, part * float_lanes)) : hn::Zero(f32);
      hn::StoreU(values, f32, to[row] + part * float_lanes);
    }
    for (std::int64_t i = 0; !is_whole && i < from.columns; ++i) to[row][i] = from(row, i);
  }
}

void multiply_panel(const MatrixView<const float>& left, const Panel& panel, const MatrixView<float>& out,
                    bool is_continued, bool of_differences) {
  const auto multiply = of_differences ? multiply_tile<true> : multiply_tile<false>;
  for (std::int64_t first = 0; first < left.rows; first += tile_rows) {
    const auto rows = part_of(left, first, 0, tile_rows, panel_depth);
    const auto tile = part_of(out, first, 0, tile_rows, tile_columns);
    if (tile.rows == tile_rows && tile.columns == tile_columns && tile.column_stride == 1) {
      multiply(rows, panel, is_continued, tile.data, tile.row_stride);
      continue;
    }
    float whole[tile_rows][tile_columns] = {};
    if (is_continued) copy_to_tile(tile, whole);
    multiply(rows, panel, is_continued, whole[0], tile_columns);
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      for (std::int64_t i = 0; i < tile.columns; ++i) tile(row, i) = whole[row][i];
    }
  }
}

/// The columns from `first` on, of a job that is one block.
void multiply_dense(const Multiply& job, std::int64_t first) {
  alignas(64) Panel panel;
  for (std::int64_t i = 0; i < job.right.rows; i += panel_depth) {
    for (std::int64_t column = first; column < job.right.columns; column += tile_columns) {
      copy_to_tile(part_of(job.right, i, column, panel_depth, tile_columns), panel);
      multiply_panel(part_of(job.left, 0, i, job.left.rows, panel_depth), panel,
                     part_of(job.out, 0, column, job.left.rows, tile_columns), i > 0, job.of_differences);
    }
  }
}
