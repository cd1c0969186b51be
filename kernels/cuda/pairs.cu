// What `pairwise` does around cuBLAS's products, and in their place for the metrics that are no product.
//
// Tile of `differences_kernel`: a block takes 64 rows of each side, and brings 32 words of them into shared
// memory at a time. Each thread sums 4 by 4 entries. Every thread both loads and sums, with a __syncthreads
// between. The other kernels give a warp a part of one row, and have no barriers.
#include <algorithm>

#include "kernels/cuda/dense.hpp"
#include "kernels/cuda/keys.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = 256;
constexpr int warps = threads / warp_size;

template <class T>
__device__ const T* row_in(const VectorSets& sets, std::int64_t set, std::int64_t row) {
  return static_cast<const T*>(sets.first.data) + set * sets.stride + row * sets.first.row_stride;
}

template <class T>
__device__ T* row_in(const Tile& tile, std::int64_t pair, std::int64_t row) {
  return static_cast<T*>(tile.data) + pair * tile.pair_pitch + row * tile.row_pitch;
}

/// A warp's share of some matrices: up to `length` columns of one row.
struct Run {
  static constexpr int lane_values = 8;
  static constexpr int length = lane_values * warp_size;

  unsigned set;
  unsigned row;
  std::int64_t first;

  __device__ Run(std::int64_t rows, std::int64_t columns) {
    const auto across = static_cast<unsigned>(divide_up<std::int64_t>(columns, length));
    const unsigned warp = blockIdx.x * warps + threadIdx.x / warp_size;
    first = std::int64_t{warp % across} * length;
    row = warp / across % static_cast<unsigned>(rows);
    set = warp / across / static_cast<unsigned>(rows);
  }

  [[nodiscard]] __device__ std::int64_t column(int i) const { return first + i * warp_size + warp_lane(); }

  static unsigned blocks(std::int64_t rows, std::int64_t columns) {
    return blocks_for(rows * divide_up<std::int64_t>(columns, length), warps);
  }
};

template <class To>
__global__ void convert_kernel(VectorSets from, Tile to) {
  const Vectors& shape = from.first;
  const Run run(shape.rows, shape.dimension);
  if (run.set >= from.count) return;
  To values[Run::lane_values];
  with_elements(shape.data, shape.type, [&]<class From>(const From*) {
    const From* row = row_in<From>(from, run.set, run.row);
#pragma unroll
    for (int i = 0; i < Run::lane_values; ++i) {
      if (run.column(i) < shape.dimension)
        values[i] = static_cast<To>(widen(row[run.column(i) * shape.column_stride]));
    }
  });
#pragma unroll
  for (int i = 0; i < Run::lane_values; ++i) {
    if (run.column(i) < shape.dimension) row_in<To>(to, run.set, run.row)[run.column(i)] = values[i];
  }
}

template <class T>
__global__ void measure_kernel(Metric metric, Side side, VectorSets b, int* is_suspect) {
  const Vectors& shape = side.rows.first;
  const std::int64_t number = grid_thread() / warp_size;
  if (number >= side.rows.count * shape.rows) return;
  const T* values = row_in<T>(side.rows, number / shape.rows, number % shape.rows);
  const T* of_b = row_in<T>(b, number / shape.rows, 0);
  T squares = 0;
  bool is_sound = true;
#pragma unroll 4
  for (int i = warp_lane(); i < shape.dimension; i += warp_size) {
    T value = values[i];
    is_sound &= is_acceptable(value);
    if (side.centred != nullptr) {
      value -= centre_of(of_b + i, centre_step(b.first));
      static_cast<T*>(side.centred)[number * shape.dimension + i] = value;
    }
    squares = fma(value, value, squares);
  }
  squares = fold<warp_size>(squares, Sum());
  if (!is_sound) *is_suspect = 1;
  if (side.measures != nullptr && warp_lane() == 0)
    static_cast<T*>(side.measures)[number] = Estimates<T>::measure(metric, squares);
}

template <class T>
__device__ double team_distance(Metric metric, const T* left, const T* right, int dimension) {
  if (metric != Metric::cosine)
    return careful_distance(metric, team_sum(AddSquaredDifference(), left, right, dimension), 0, 0);
  const double left_squares = team_sum(AddProduct(), left, left, dimension);
  const double right_squares = team_sum(AddProduct(), right, right, dimension);
  // Equal rows must cancel, so neither product may be contracted into the difference.
  const auto add = [left_gain = rsqrt(left_squares), right_gain = rsqrt(right_squares)](
                       double sum, double first, double second) {
    return AddSquaredDifference()(sum, __dmul_rn(first, left_gain), __dmul_rn(second, right_gain));
  };
  return careful_distance(metric, team_sum(add, left, right, dimension), left_squares, right_squares);
}

template <class T>
__global__ __launch_bounds__(threads, 4) void finish_kernel(Metric metric, Side a, Side b, Tile tile) {
  const std::int64_t columns = b.rows.first.rows;
  const Run run(a.rows.first.rows, columns);
  if (run.set >= a.rows.count) return;
  T* out = row_in<T>(tile, run.set, run.row);
  const T left = static_cast<const T*>(a.measures)[run.set * a.rows.first.rows + run.row];
  const T* right = static_cast<const T*>(b.measures) + run.set * columns;
  T values[Run::lane_values];
#pragma unroll
  for (int i = 0; i < Run::lane_values; ++i) values[i] = run.column(i) < columns ? out[run.column(i)] : 0;
  unsigned doubts = 0;
#pragma unroll
  for (int i = 0; i < Run::lane_values; ++i) {
    if (run.column(i) >= columns) continue;
    const T estimate = Estimates<T>::from_product(metric, values[i], left, __ldg(right + run.column(i)));
    if (estimate >= 0) out[run.column(i)] = estimate;
    doubts |= estimate >= 0 ? 0U : 1U << i;
  }

  // The warp's four teams take the doubtful entries in turn. One that is left without repeats the first.
#pragma unroll 1
  for (int i = 0; __any_sync(whole_warp, doubts >> i != 0); ++i) {
    for (unsigned open = __ballot_sync(whole_warp, (doubts >> i & 1U) != 0); open != 0;) {
      unsigned own = open;
#pragma unroll
      for (int team = 0; team < warp_size / team_size; ++team, open &= open - 1) {
        if (team == warp_lane() / team_size && open != 0) own = open;
      }
      const std::int64_t column = run.first + i * warp_size + __ffs(static_cast<int>(own)) - 1;
      const double distance =
          team_distance(metric, row_in<T>(a.rows, run.set, run.row), row_in<T>(b.rows, run.set, column),
                        static_cast<int>(a.rows.first.dimension));
      if (team_lane() == 0) out[column] = static_cast<T>(distance);
    }
  }
}

constexpr int block_rows = 64;
constexpr int thread_rows = 4;
constexpr int slab_words = 32;

/// Words past the last are zeros, which add nothing to any sum.
template <class Word>
struct Slab {
  /// [word][row]. The spare places spread a warp's writes over the banks.
  alignas(16) Word words[slab_words][block_rows + 16 / sizeof(Word)];

  __device__ void load(const VectorSets& side, unsigned set, int first_row, int first_word) {
    constexpr int together = 8;
    const int word = static_cast<int>(threadIdx.x) % together;
    const auto dimension = static_cast<int>(side.first.dimension);
#pragma unroll
    for (int done = 0; done < block_rows; done += threads / together) {
      const int row = done + static_cast<int>(threadIdx.x) / together;
      const int number = min(first_row + row, static_cast<int>(side.first.rows) - 1);
#pragma unroll
      for (int i = word; i < word + slab_words; i += together)
        words[i][row] = read(side, set, number, first_word + i, dimension);
    }
  }

  __device__ static Word read(const VectorSets& side, unsigned set, int row, int word, int dimension) {
    if constexpr (std::is_integral_v<Word>) {
      const auto* bytes = row_in<std::uint8_t>(side, set, row);
      Word bits = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        bits |= 4 * word + i < dimension ? Word{__ldg(bytes + 4 * word + i)} << 8 * i : 0;
      return bits;
    } else {
      return word < dimension ? __ldg(row_in<Word>(side, set, row) + word) : 0;
    }
  }
};

template <Term term, class Word>
__device__ Word add_term(Word sum, Word left, Word right) {
  if constexpr (term == Term::squared_difference) {
    return fma(left - right, left - right, sum);
  } else if constexpr (term == Term::absolute_difference) {
    return sum + fabs(left - right);
  } else {
    return sum + __popc(left ^ right);
  }
}

/// For the few dimensions of `Term::squared_difference`, one thread will do.
template <class T>
__device__ __noinline__ T distance_alone(Metric metric, const T* left, const T* right, int dimension) {
  double sum = 0;
  for (int i = 0; i < dimension; ++i) sum = AddSquaredDifference()(sum, left[i], right[i]);
  return static_cast<T>(distance_of(metric, sum));
}

template <Term term, class Word, class Out>
__global__ __launch_bounds__(threads, 2) void differences_kernel(Metric metric, VectorSets a, VectorSets b,
                                                                 Tile tile) {
  struct alignas(16) Four {
    Word words[thread_rows];
  };
  __shared__ Slab<Word> of_a;
  __shared__ Slab<Word> of_b;
  const auto rows = static_cast<int>(a.first.rows);
  const auto columns = static_cast<int>(b.first.rows);
  const auto dimension = static_cast<int>(a.first.dimension);
  const unsigned across = divide_up(columns, block_rows);
  const unsigned down = divide_up(rows, block_rows);
  const unsigned pair = blockIdx.x / across / down;
  const auto first_row = static_cast<int>(blockIdx.x / across % down * block_rows);
  const auto first_column = static_cast<int>(blockIdx.x % across * block_rows);
  const auto own_row = static_cast<int>(threadIdx.x / (block_rows / thread_rows) * thread_rows);
  const auto own_column = static_cast<int>(threadIdx.x % (block_rows / thread_rows) * thread_rows);

  Word sums[thread_rows][thread_rows] = {};
  const int words = term == Term::differing_bits ? divide_up(dimension, 4) : dimension;
  for (int first = 0; first < words; first += slab_words) {
    __syncthreads();
    of_a.load(a, pair, first_row, first);
    of_b.load(b, pair, first_column, first);
    __syncthreads();
#pragma unroll 4
    for (int word = 0; word < min(slab_words, words - first); ++word) {
      const Four left = *reinterpret_cast<const Four*>(&of_a.words[word][own_row]);
      const Four right = *reinterpret_cast<const Four*>(&of_b.words[word][own_column]);
#pragma unroll
      for (int i = 0; i < thread_rows; ++i) {
#pragma unroll
        for (int j = 0; j < thread_rows; ++j)
          sums[i][j] = add_term<term>(sums[i][j], left.words[i], right.words[j]);
      }
    }
  }

  struct alignas(16) Results {
    Out values[thread_rows];
  };
  const int column = first_column + own_column;
#pragma unroll
  for (int i = 0; i < thread_rows; ++i) {
    const int row = first_row + own_row + i;
    if (row >= rows) break;
    Results results;
#pragma unroll
    for (int j = 0; j < thread_rows; ++j) {
      Out& value = results.values[j];
      value = static_cast<Out>(sums[i][j]);
      if constexpr (term == Term::squared_difference) {
        value = Estimates<Out>::from_squares(metric, value);
        if (value < 0 && column + j < columns)
          value = distance_alone(metric, row_in<Word>(a, pair, row), row_in<Word>(b, pair, column + j),
                                 dimension);
      }
    }
    Out* out = row_in<Out>(tile, pair, row) + column;
    if (column + thread_rows <= columns && reinterpret_cast<std::uintptr_t>(out) % alignof(Results) == 0) {
      *reinterpret_cast<Results*>(out) = results;
      continue;
    }
#pragma unroll
    for (int j = 0; j < thread_rows; ++j) {
      if (column + j < columns) out[j] = results.values[j];
    }
  }
}

template <class T>
__global__ void edges_kernel(VectorSets products, int* is_suspect) {
  const std::int64_t rows = products.first.rows;
  const std::int64_t edge = rows + products.first.dimension;
  const std::int64_t set = grid_thread() / edge;
  const std::int64_t place = grid_thread() % edge;
  if (set >= products.count) return;
  const T value = place < rows ? *row_in<T>(products, set, place) : row_in<T>(products, set, 0)[place - rows];
  if (!isfinite(value)) *is_suspect = 1;
}

template <class T>
auto differences_kernel_for(Term term) {
  if (term == Term::differing_bits) return differences_kernel<Term::differing_bits, std::uint32_t, T>;
  return term == Term::squared_difference ? differences_kernel<Term::squared_difference, T, T>
                                          : differences_kernel<Term::absolute_difference, T, T>;
}

}  // namespace

void convert(Queue queue, const VectorSets& from, const Tile& to) {
  const auto kernel = to.type == ElementType::float64   ? convert_kernel<double>
                      : to.type == ElementType::float32 ? convert_kernel<float>
                                                        : convert_kernel<std::uint8_t>;
  launch(kernel, queue, Run::blocks(from.count * from.first.rows, from.first.dimension), threads, 0, from,
         to);
}

void measure_side(Queue queue, Metric metric, const Side& side, const VectorSets& b, int* is_suspect) {
  launch(b.first.type == ElementType::float64 ? measure_kernel<double> : measure_kernel<float>, queue,
         blocks_for(side.rows.count * side.rows.first.rows, warps), threads, 0, metric, side, b, is_suspect);
}

void finish_products(Queue queue, Metric metric, const Side& a, const Side& b, const Tile& tile) {
  launch(tile.type == ElementType::float64 ? finish_kernel<double> : finish_kernel<float>, queue,
         Run::blocks(a.rows.count * a.rows.first.rows, b.rows.first.rows), threads, 0, metric, a, b, tile);
}

void sum_differences(Queue queue, Metric metric, const VectorSets& a, const VectorSets& b, const Tile& tile) {
  const Term term = term_for(metric, a.first.dimension);
  launch(tile.type == ElementType::float64 ? differences_kernel_for<double>(term)
                                           : differences_kernel_for<float>(term),
         queue,
         static_cast<unsigned>(a.count) * blocks_for(a.first.rows, block_rows) *
             blocks_for(b.first.rows, block_rows),
         threads, 0, metric, a, b, tile);
}

void check_edges(Queue queue, const VectorSets& products, int* is_suspect) {
  launch(products.first.type == ElementType::float64 ? edges_kernel<double> : edges_kernel<float>, queue,
         blocks_for(products.count * (products.first.rows + products.first.dimension), threads), threads, 0,
         products, is_suspect);
}

}  // namespace nearcode::kernels::cuda
