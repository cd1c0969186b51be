// `assign` in at most eight dimensions, in float32, where tensor cores would wait for the epilogue.
//
// Tile: a thread holds `Rows` rows in registers, and the block brings up to 1,024 codewords into shared
// memory at a time. A thread keeps the best values of two *groups* of 16 codewords, and then scores the best
// again to find its two best members.
//
// Roles and barriers: every thread both loads and scores, with a __syncthreads between the two.
#include "kernels/cuda/lookup.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = 128;
constexpr int chunk_codes = 1024;
constexpr int group_codes = 16;

struct TopTwo {
  float best = -HUGE_VALF;
  float second = -HUGE_VALF;
  int place = 0;

  __device__ void add(float value, int at) {
    second = fmaxf(second, fminf(best, value));
    place = value > best ? at : place;
    best = fmaxf(best, value);
  }
};

/// `Fours` is the dimension in runs of four.
template <int Fours>
struct Chunk {
  float4 values[Fours][chunk_codes];
  alignas(16) float biases[chunk_codes];
  float4 centre[Fours];
  unsigned reach;  ///< the bits of a float that is not negative

  __device__ float score(const float4 (&row)[Fours], int place) const {
    float sum = biases[place];
#pragma unroll
    for (int i = 0; i < Fours; ++i) sum = add_products(sum, row[i], values[i][place]);
    return sum;
  }

  __device__ float load_vector(const Reader& reader, std::int64_t number, float4 (&vector)[Fours]) const {
    float squares = 0;
#pragma unroll
    for (int i = 0; i < Fours; ++i) {
      vector[i] = reader.centred_four(number, 4 * i, centre[i]);
      squares = add_products(squares, vector[i], vector[i]);
    }
    return squares;
  }

  /// Fills whole groups, padded with values that never win.
  __device__ void load(const LookupArguments& arguments, int first, int count) {
    const Reader codebook = arguments.codebook();
    float longest = 0;
#pragma unroll 1
    for (auto place = static_cast<int>(threadIdx.x); place < round_up(count, group_codes); place += threads) {
      float4 codeword[Fours];
      const float squares = load_vector(codebook, first + min(place, count - 1), codeword);
      const float gain = arguments.lookup.metric == Metric::cosine ? rsqrtf(squares) : 1;
#pragma unroll
      for (int i = 0; i < Fours; ++i)
        values[i][place] = {gain * codeword[i].x, gain * codeword[i].y, gain * codeword[i].z,
                            gain * codeword[i].w};
      biases[place] = place < count ? arguments.bound.bias(squares) : -HUGE_VALF;
      longest = fmaxf(longest, arguments.bound.reach(squares));
    }
    __syncwarp();
    longest = fold<warp_size>(longest, Larger());
    if (warp_lane() == 0) atomicMax(&reach, __float_as_uint(longest));
  }
};

template <int Fours, int Rows>
__global__ __launch_bounds__(threads,
                             4) void narrow_kernel(const __grid_constant__ LookupArguments arguments) {
  __shared__ Chunk<Fours> chunk;
  const Lookup& lookup = arguments.lookup;
  if (threadIdx.x < 4 * Fours) {
    reinterpret_cast<float*>(chunk.centre)[threadIdx.x] =
        threadIdx.x < lookup.rows.first.dimension
            ? assign_centre(lookup.metric, arguments.codebook().vectors, threadIdx.x)
            : 0;
    chunk.reach = 0;
  }
  __syncthreads();
  const std::int64_t first_row = arguments.row_block() * Rows * threads + threadIdx.x;
  float4 rows[Rows][Fours];
  float squares[Rows];
#pragma unroll
  for (int i = 0; i < Rows; ++i)
    squares[i] = chunk.load_vector(arguments.rows(), min(first_row + i * threads, lookup.rows.first.rows - 1),
                                   rows[i]);

  TopTwo codes[Rows];
  const auto code_count = static_cast<int>(lookup.codebooks.first.rows);
#pragma unroll 1
  for (int first = 0; first < code_count; first += chunk_codes) {
    const int count = min(chunk_codes, code_count - first);
    if (first > 0) __syncthreads();
    chunk.load(arguments, first, count);
    __syncthreads();

    TopTwo groups[Rows];
#pragma unroll 1
    for (int group = 0; group < count && count > group_codes; group += group_codes) {
      float bests[Rows];
#pragma unroll
      for (int member = 0; member < group_codes; ++member) {
#pragma unroll
        for (int i = 0; i < Rows; ++i) {
          const float value = chunk.score(rows[i], group + member);
          bests[i] = member == 0 ? value : fmaxf(bests[i], value);
        }
      }
#pragma unroll
      for (int i = 0; i < Rows; ++i) groups[i].add(bests[i], group);
    }
#pragma unroll 4
    for (int member = 0; member < group_codes; ++member) {
#pragma unroll
      for (int i = 0; i < Rows; ++i) {
        const int place = groups[i].place + (member + warp_lane()) % group_codes;  // lanes in different banks
        codes[i].add(chunk.score(rows[i], place), first + place);
      }
    }
#pragma unroll
    for (int i = 0; i < Rows; ++i) codes[i].second = fmaxf(codes[i].second, groups[i].second);
  }

  unsigned doubts = 0;
#pragma unroll
  for (int i = 0; i < Rows; ++i) {
    if (first_row + i * threads >= lookup.rows.first.rows) break;
    if (codes[i].second <=
        arguments.bound.ends(squares[i], __uint_as_float(chunk.reach)).cut(codes[i].best)) {
      lookup.write(arguments.head(), first_row + i * threads, codes[i].place);
    } else {
      doubts |= 1U << i;
    }
  }
#pragma unroll 1
  for (unsigned lanes = 0; (lanes = __ballot_sync(whole_warp, doubts != 0)) != 0;) {
    const int lane = __ffs(static_cast<int>(lanes)) - 1;
    const std::int64_t row = first_row + (__ffs(static_cast<int>(doubts)) - 1) * threads;
    settle_exhaustively<1>(arguments, __shfl_sync(whole_warp, row, lane));
    if (warp_lane() == lane) doubts &= doubts - 1;
  }
}

}  // namespace

void look_up_narrow(Queue queue, const Lookup& lookup) {
  constexpr int many = 4;
  const LookupArguments arguments(lookup, false);
  const bool fills_chip =
      arguments.blocks(many * threads) >= 2U * queue.processors && lookup.rows.first.rows > 2 * threads;
  const auto kernel = lookup.rows.first.dimension <= 4
                          ? (fills_chip ? narrow_kernel<1, many> : narrow_kernel<1, 1>)
                          : (fills_chip ? narrow_kernel<2, many> : narrow_kernel<2, 1>);
  launch(kernel, queue, arguments.blocks((fills_chip ? many : 1) * threads), threads, 0, arguments);
}

}  // namespace nearcode::kernels::cuda
