// `assign` on tensor cores, in TF32, which has float32's range: the vectors need no scale, and so no pass
// before this one.
//
// Tile: a block takes 128 rows of one head through its codebook, 128 codewords and one slab at a time. Each
// warp centres and rounds 16 rows and 16 of the tile's codewords into shared memory, and keeps the running
// best of its rows. The rows stay there if they fit. A row with one codeword left needs no key.
//
// Roles and barriers: every thread both loads and multiplies. Codewords take turns in two stages, so one
// __syncthreads a slab says both that a stage is filled and that the other is free.
#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/lookup.cuh"
#include "kernels/cuda/mma.cuh"
#include "kernels/cuda/runners.cuh"

namespace nearcode::kernels::cuda {
namespace {

constexpr int warps = tile_rows / warp_queries;
constexpr int threads = warps * warp_size;
constexpr int slab_columns = slab_bytes / sizeof(float);

/// Further columns are not centred.
constexpr int centred_columns = 1024;

struct Slab {
  std::byte bytes[tile_rows * slab_bytes];
};

struct Header {
  float terms[tile_rows];  ///< by `bias_place`: the bias, or under cosine the inverse length; NaN for no
                           ///< codeword
  float reaches[warps];
};

/// The slabs of rows follow it.
struct alignas(1024) Shared {
  Slab codewords[2];
  Header headers[2];
  float row_squares[tile_rows];
  float centre[centred_columns + 4];

  __device__ float4 centre_at(int column) const {
    return *reinterpret_cast<const float4*>(centre + min(column, centred_columns));
  }
  __device__ Slab& rows(int slab) { return reinterpret_cast<Slab*>(this + 1)[slab]; }
};

__device__ int block_warp() { return static_cast<int>(threadIdx.x / warp_size); }

/// A lane's share of a slab of its warp's 16 vectors: four columns of four of them.
class Stager {
 public:
  /// Starts the loads of plain vectors, so that they arrive while the tensor cores work.
  __device__ void fetch(const Reader& reader, std::int64_t first, int slab) {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      fours_[i] = reader.is_plain ? reader.plain_four(number(reader, first, i), column(slab)) : float4{};
  }

  __device__ void store(const Reader& reader, std::int64_t first, int slab, const Shared& shared, Slab& to) {
    const float4 centre = shared.centre_at(column(slab));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float4 four = reader.is_plain
                              ? Reader::less(fours_[i], centre)
                              : reader.centred_four(number(reader, first, i), column(slab), centre);
      squares_[i] = add_products(slab == 0 ? 0 : squares_[i], four, four);
      *reinterpret_cast<uint4*>(to.bytes + swizzled(place(i), 16 * team_lane())) = {
          tf32(four.x), tf32(four.y), tf32(four.z), tf32(four.w)};
    }
  }

  /// After the last slab, each lane gets the squares of the vector at `measured_place`.
  __device__ float squares() const { return total_across<team_size>(squares_); }
  __device__ static int measured_place() { return place(team_lane() / 2); }

 private:
  __device__ static int place(int i) { return block_warp() * warp_queries + 4 * i + warp_lane() / team_size; }
  __device__ static int column(int slab) { return slab * slab_columns + 4 * team_lane(); }
  __device__ static std::int64_t number(const Reader& reader, std::int64_t first, int i) {
    return min(first + place(i), reader.vectors.rows - 1);
  }
  __device__ static unsigned tf32(float value) { return (__float_as_uint(value) + 0x1000U) & 0xffffe000U; }

  float4 fours_[4];
  float squares_[4] = {};
};

template <Route Multiplier>
__device__ void multiply_slabs(Scores<float>& scores, const Slab& rows, const Slab& codewords, bool add) {
  if constexpr (Multiplier == Route::wgmma) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    const unsigned left = hopper::matrix_address(rows.bytes + block_warp() / 4 * sizeof(Slab) / 2);
    const unsigned right = hopper::matrix_address(codewords.bytes);
    hopper::begin_multiplying();
#pragma unroll
    for (int byte = 0; byte < slab_bytes; byte += step_bytes)
      hopper::multiply_tf32(scores.values, left + byte / 16, right + byte / 16, add || byte > 0 ? 1 : 0);
    hopper::commit_multiplying();
    hopper::finish_multiplying(scores.values);
#else
    __trap();
#endif
    return;
  }
  if (!add) scores = {};
  if constexpr (Multiplier == Route::mma) {
    mma::multiply_slab<mma::Tf32>(scores, rows.bytes, codewords.bytes);
  } else if constexpr (Multiplier == Route::direct) {
    const auto four = [](const Slab& slab, int vector, int byte) {
      return *reinterpret_cast<const float4*>(slab.bytes + swizzled(vector, byte));
    };
#pragma unroll 1
    for (int byte = 0; byte < slab_bytes; byte += sizeof(float4)) {
#pragma unroll
      for (int i = 0; i < 2 * group_rows; ++i) {
        float& sum = scores.at(i % 2, i / 2);
        sum = add_products(sum, four(rows, slot_of_side(block_warp() * warp_queries, i % 2), byte),
                           four(codewords, row_in_tile(i / 2), byte));
      }
    }
  }
}

__device__ void write_header(const LookupArguments& arguments, float squares, int first_code,
                             Header& header) {
  const int place = Stager::measured_place();
  const float term =
      arguments.lookup.metric == Metric::cosine ? rsqrtf(squares) : arguments.bound.bias(squares);
  header.terms[bias_place(place)] =
      first_code + place < arguments.lookup.codebooks.first.rows ? term : nanf("");
  header.reaches[block_warp()] = fold<warp_size>(arguments.bound.reach(squares), Larger());
}

/// Turns products into values, and returns the tile's reach.
__device__ float apply_header(const Header& header, bool is_cosine, Scores<float>& scores) {
  const auto apply = [&](auto combine) {
#pragma unroll
    for (int first = 0; first < group_rows; first += 4) {
      const float4 four = *reinterpret_cast<const float4*>(header.terms + first * 4 + quad_lane() * 4);
      const float terms[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
      for (int i = 0; i < 8; ++i)
        scores.at(i / 4, first + i % 4) = combine(scores.at(i / 4, first + i % 4), terms[i % 4]);
    }
  };
  is_cosine ? apply([](float product, float gain) { return product * gain; }) : apply(Sum());
  float reach = 0;
#pragma unroll
  for (const float of_warp : header.reaches) reach = fmaxf(reach, of_warp);
  return reach;
}

/// Writes the codes of the warp's rows, from `first_row`. Each lane verifies the codewords that it holds.
__device__ void settle(const LookupArguments& arguments, RunningBest<Runners>& running,
                       std::int64_t first_row, bool is_screened) {
  const std::int64_t row_count = arguments.lookup.rows.first.rows;
  drop_overflowed(running);
  std::int32_t names[2];
  Neighbor nearest[2];
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const bool is_wanted = is_screened && first_row + slot_of_side(0, side) < row_count;
    names[side] = is_wanted ? take_own_name(running, side) : -1;
    const int held = names[side] < 0 ? 0 : (has_own_name(running, side) ? 2 : 1);
    const bool is_alone = fold<lanes_per_query>(held, Sum()) == 1 && held == 1;
    nearest[side] = is_alone ? Neighbor{0, position_of(names[side])} : no_neighbor();
    if (is_alone) names[side] = -1;
  }
  while (names[0] >= 0 || names[1] >= 0) {
    const int side = names[0] >= 0 ? 0 : 1;
    const Neighbor found = verify_codeword<4>(arguments, first_row + slot_of_side(0, side),
                                              position_of(side == 0 ? names[0] : names[1]));
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (i != side) continue;
      if (found < nearest[i]) nearest[i] = found;
      names[i] = take_own_name(running, i);
    }
  }
  __syncwarp();

  unsigned open = 0;  // bit 4 i + side is row i + 8 side
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const int code = nearest_across<lanes_per_query>(nearest[side]).row;
    const std::int64_t row = first_row + slot_of_side(0, side);
    const bool is_writer = quad_lane() == side && row < row_count;
    if (is_writer && code >= 0) arguments.lookup.write(arguments.head(), row, code);
    open |= __ballot_sync(whole_warp, is_writer && code < 0);
  }
#pragma unroll 1
  for (; open != 0; open &= open - 1) {
    const int bit = __ffs(static_cast<int>(open)) - 1;
    settle_exhaustively<2>(arguments, first_row + bit / 4 + bit % 4 * 8);
  }
}

template <Route Multiplier>
__global__ __launch_bounds__(threads, 2) void tiles_kernel(const __grid_constant__ LookupArguments arguments,
                                                           bool rows_stay) {
  extern __shared__ __align__(1024) std::byte shared_bytes[];
  auto& shared = *reinterpret_cast<Shared*>(shared_bytes);
  const Lookup& lookup = arguments.lookup;
  const Reader codebook = arguments.codebook();
  const auto dimension = static_cast<int>(codebook.vectors.dimension);
  const auto code_count = static_cast<int>(codebook.vectors.rows);
  const int slabs = divide_up(dimension, slab_columns);
  const std::int64_t first_row = arguments.row_block() * tile_rows;

  Stager codewords;
  Stager rows;
  rows.fetch(arguments.rows(), first_row, 0);
  codewords.fetch(codebook, 0, 0);
  for (auto column = static_cast<int>(threadIdx.x); column < min(slabs * slab_columns, centred_columns + 4);
       column += threads)
    shared.centre[column] =
        column < min(dimension, centred_columns) ? assign_centre(lookup.metric, codebook.vectors, column) : 0;
  __syncthreads();
#pragma unroll 1
  for (int slab = 0; slab < slabs; ++slab) {
    rows.store(arguments.rows(), first_row, slab, shared, shared.rows(rows_stay ? slab : 0));
    rows.fetch(arguments.rows(), first_row, slab + 1);
  }
  shared.row_squares[Stager::measured_place()] = rows.squares();

  Hit runners[2][Runners::capacity];  // NOLINT(*-member-init): written before it is read
  RunningBest<Runners> running{{runners}, {-HUGE_VALF, -HUGE_VALF}};
  bool is_screened = true;
  int stage = 0;
#pragma unroll 1
  for (int first_code = 0; first_code < code_count; first_code += tile_rows) {
    Scores<float> scores;
#pragma unroll 1
    for (int slab = 0; slab < slabs; ++slab) {
      const bool is_last = slab == slabs - 1;
      stage ^= 1;
      codewords.store(codebook, first_code, slab, shared, shared.codewords[stage]);
      if (is_last) write_header(arguments, codewords.squares(), first_code, shared.headers[stage]);
      if (!rows_stay) {
        Stager passing;
        passing.fetch(arguments.rows(), first_row, slab);
        passing.store(arguments.rows(), first_row, slab, shared, shared.rows(0));
      }
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
      if (Multiplier == Route::wgmma) ::cuda::ptx::fence_proxy_async(::cuda::ptx::space_shared);
#endif
      codewords.fetch(codebook, is_last ? first_code + tile_rows : first_code, is_last ? 0 : slab + 1);
      __syncthreads();
      multiply_slabs<Multiplier>(scores, shared.rows(rows_stay ? slab : 0), shared.codewords[stage],
                                 slab > 0);
    }
    const float reach = apply_header(shared.headers[stage], lookup.metric == Metric::cosine, scores);
    is_screened &= reach < HUGE_VALF;
    Interval intervals[2];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const AssignEnds ends =
          arguments.bound.ends(shared.row_squares[slot_of_side(block_warp() * warp_queries, side)], reach);
      intervals[side] = {1, ends.upper_shift, 1, ends.lower_scale, ends.lower_shift, 0};
    }
    running.add(scores, intervals, first_code / tile_rows);
  }
  settle(arguments, running, first_row + block_warp() * warp_queries, is_screened);
}

}  // namespace

void look_up_tiles(Queue queue, const Lookup& lookup, Route route) {
  const LookupArguments arguments(lookup, true);
  int ordinal = 0;
  int most_shared = 0;
  check(cudaGetDevice(&ordinal), "to find the current GPU");
  check(cudaDeviceGetAttribute(&most_shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal),
        "to describe the GPU");
  const auto bytes_for = [](std::int64_t slabs) {
    return static_cast<std::int64_t>(sizeof(Shared) + slabs * sizeof(Slab));
  };
  const auto slabs = divide_up<std::int64_t>(lookup.rows.first.dimension, slab_columns);
  const bool rows_stay = bytes_for(slabs) <= most_shared;
  const auto kernel = route == Route::wgmma
                          ? tiles_kernel<Route::wgmma>
                          : (route == Route::mma ? tiles_kernel<Route::mma> : tiles_kernel<Route::direct>);
  // The limit belongs to the kernel, not the launch, so every thread must set the same.
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared),
        "to reserve shared memory");
  kernel<<<arguments.blocks(tile_rows), threads, bytes_for(rows_stay ? slabs : 1), queue.stream>>>(arguments,
                                                                                                   rows_stay);
  check(cudaPeekAtLastError(), "to launch a kernel");
}

}  // namespace nearcode::kernels::cuda
