// All that codecs ask of a processor: the steps, and the heavier jobs that have a kernel on each.
//
// The arithmetic here defines each job's result. Every sum runs in rising order, in float32, with the fused
// multiply-adds that are written; kernels work on many results at once, and so give the same bits.
// `work_each` is roughly in values read.
#pragma once

#include <variant>

#include "kernels/codecs/steps.hpp"
#include "kernels/distance.hpp"

namespace nearcode::kernels::codecs {

template <class T>
NEARCODE_SHARED T& at(const MatrixView<T>& matrix, std::int64_t row, std::int64_t column) {
  return matrix.data[row * matrix.row_stride + column * matrix.column_stride];
}

template <bool of_differences>
NEARCODE_SHARED float add_term(float sum, float left, float right) {
  return of_differences ? std::fma(left - right, left - right, sum) : std::fma(left, right, sum);
}

/// A matrix product, with any strides; or the squared distances of rows of `left` from columns of `right`.
struct Multiply {
  static constexpr std::int64_t item_rows = 48;
  MatrixView<const float> left;
  MatrixView<const float> right;
  MatrixView<float> out;
  bool of_differences = false;
  /// Lets a product whose column strides are 1 leave out the terms of zeros in `left`. Where `right` is
  /// finite, that can change nothing but the sign of a result that is zero.
  bool may_skip_zeros = false;

  [[nodiscard]] std::int64_t items() const { return divide_up(left.rows, item_rows); }
  [[nodiscard]] std::int64_t work_each() const { return item_rows * right.rows * right.columns / 8; }
};

/// For each codeword of each codebook, the number and the sum of the rows that have its index.
struct SumByIndex {
  static constexpr std::int64_t item_columns = 128;
  MatrixView<const float> rows;  ///< dense
  Indices indices;
  int codewords;
  float* sums;  ///< (books, codewords, dimension)
  int* counts;  ///< (books, codewords)

  [[nodiscard]] NEARCODE_SHARED std::int64_t parts() const { return divide_up(rows.columns, item_columns); }
  [[nodiscard]] std::int64_t items() const { return indices.rows * parts(); }
  [[nodiscard]] std::int64_t work_each() const { return rows.rows * item_columns; }
};

/// A stage of a beam search: of the `width` paths of a row, each followed by each codeword, it keeps the
/// `kept` of least error. A *candidate* is numbered rank * codewords + index, and the lower wins a tie.
struct ExtendBeams {
  std::int64_t rows;
  Beams from;
  Beams to;
  int width;
  int kept;
  int stage;
  int codewords;
  /// Without a table, (rows, width, codewords): the errors themselves. With one, (rows, codewords): the
  /// products of rows and codewords.
  const float* terms;
  /// (stage, codewords, codewords): the products of earlier codewords with these. Those of the first codebook
  /// include half of the latter's squared length.
  const float* table;

  [[nodiscard]] std::int64_t items() const { return rows; }
  [[nodiscard]] std::int64_t work_each() const { return std::int64_t{stage + 1} * width * codewords; }

  [[nodiscard]] NEARCODE_SHARED const float* terms_of(std::int64_t row, int rank) const {
    return terms + (table == nullptr ? row * width + rank : row) * codewords;
  }

  [[nodiscard]] NEARCODE_SHARED const float* table_row(const std::int64_t* path, int earlier) const {
    return table + (std::int64_t{earlier} * codewords + path[earlier]) * codewords;
  }

  /// The errors of the codewords `first`, `first + step` and so on.
  template <int Count>
  NEARCODE_SHARED void score(std::int64_t row, int rank, int first, int step, float (&errors)[Count]) const {
    for (int i = 0; i < Count; ++i) errors[i] = terms_of(row, rank)[first + i * step];
    if (table == nullptr) return;
    for (int earlier = 0; earlier < stage; ++earlier) {
      const float* products = table_row(from.path(row, rank), earlier);
      for (int i = 0; i < Count; ++i) errors[i] -= products[first + i * step];
    }
    for (int i = 0; i < Count; ++i) errors[i] = std::fma(-2.0F, errors[i], from.error(row, rank));
  }

  NEARCODE_SHARED void adopt(std::int64_t row, int rank, int candidate, float excess) const {
    const std::int64_t* parent = from.path(row, candidate / codewords);
    std::int64_t* path = to.path(row, rank);
    for (int earlier = 0; earlier < stage; ++earlier) path[earlier] = parent[earlier];
    path[stage] = candidate % codewords;
    to.error(row, rank) = excess;
  }
};

/// Score-aware encoding (Guo et al., ICML 2020). From given indices of a product code, it changes one at a
/// time to lower |error|² + (weight - 1) (error · row / |row|)².
struct Rebalance {
  static constexpr int most_sweeps = 3;
  const float* rows;  ///< dense
  Indices indices;
  Split split;
  int codewords;
  const float* columns;  ///< (dimension, codewords): the codebooks, each transposed
  double weight;

  [[nodiscard]] std::int64_t items() const { return indices.columns; }
  [[nodiscard]] std::int64_t work_each() const { return std::int64_t{split.dimension()} * codewords; }

  /// One row's run of columns.
  struct Run {
    const float* values;
    const float* columns;
    int width;
    int codewords;
    float gain;    ///< sqrt(weight - 1) / |row|
    float others;  ///< gain * error · row, over the other runs

    /// For `Count` codewords from `first`, a multiple of that: adds this run's squared errors to `squares`
    /// and its part of gain * error · row to `along`.
    template <int Count>
    NEARCODE_SHARED void add_errors(int first, float (&squares)[Count], float (&along)[Count]) const {
      for (std::int64_t i = 0; i < width; ++i) {
        const float* column = columns + i * codewords + first;
#ifdef __CUDA_ARCH__
        column = static_cast<const float*>(__builtin_assume_aligned(column, 4 * Count));
#endif
        for (int j = 0; j < Count; ++j) {
          const float error = values[i] - column[j];
          squares[j] = std::fma(error, error, squares[j]);
          along[j] = std::fma(error, values[i] * gain, along[j]);
        }
      }
    }

    [[nodiscard]] NEARCODE_SHARED float along(int index) const {
      float squares[1] = {};
      float sum[1] = {};
      add_errors(index, squares, sum);
      return sum[0];
    }

    /// The first codeword of least loss.
    template <int Count>
    [[nodiscard]] NEARCODE_SHARED int best() const {
      float least = HUGE_VALF;
      int where = 0;
      for (int first = 0; first < codewords; first += Count) {
        float squares[Count] = {};
        float sums[Count];
        for (float& sum : sums) sum = others;
        add_errors(first, squares, sums);
        for (int j = 0; j < Count; ++j) {
          const float loss = std::fma(sums[j], sums[j], squares[j]);
          where = loss < least ? first + j : where;
          least = std::fmin(loss, least);
        }
      }
      return where;
    }
  };

  /// `choose(run)` returns what `Run::best` does.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class Choose>
  NEARCODE_SHARED void descend(std::int64_t row, const Choose& choose) const {
    const float* values = rows + row * split.dimension();
    const double squares = ordered_sum(AddProduct(), values, values, split.dimension());
    if (squares == 0) return;
    const auto gain = static_cast<float>(confine<double>(std::sqrt((weight - 1) / squares), 0, FLT_MAX));
    const auto run_of = [&](int book) {
      const std::int64_t first = split.first(book);
      return Run{values + first, columns + first * codewords, split.width(book), codewords, gain, 0};
    };
    const int books = split.filled_books();
    float total = 0;
    for (int book = 0; book < books; ++book) {
      if (index_at(indices, book, row) < 0) return;  // a bad row, which packing reports
      total += run_of(book).along(static_cast<int>(index_at(indices, book, row)));
    }
    for (int turn = 0, settled = 0; turn < most_sweeps * books && settled < books; ++turn) {
      Run run = run_of(turn % books);
      std::int64_t& index = index_at(indices, turn % books, row);
      const auto old = static_cast<int>(index);
      run.others = total - run.along(old);
      const int chosen = choose(run);
      settled = chosen == old ? settled + 1 : 1;
      if (chosen == old) continue;
      index = chosen;
      total = run.others + run.along(chosen);
    }
  }
};

using Job = std::variant<Survey, Convert, Normalize, Quantize, Dequantize, Pack, Concatenate, AddCodewords,
                         Residuals, ScaleAndShift, Multiply, SumByIndex, ExtendBeams, Rebalance>;

/// Does a job's items from `first` to before `end` on this thread.
void run_on_cpu(const Job& job, std::int64_t first, std::int64_t end);

}  // namespace nearcode::kernels::codecs
