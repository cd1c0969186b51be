// The float16 screen of lists, on `wgmma` or `mma.sync`.
//
// Tile: a block takes an item, whose queries it gathers, and a part of that list's tiles. Each of its eight
// warps multiplies 16 queries by a tile's 128 rows, a slab at a time. Rows of other lists, and those that a
// mask denies, get a bias of NaN. Rows that are stored as codes are decoded straight into shared memory, to
// the bits that pack.cu would give them.
//
// Roles and barriers: as in screen_mma.cu. Queries of up to three slabs stay for the whole item.
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>

#include "kernels/cuda/block_product.cuh"
#include "kernels/cuda/lists.hpp"

namespace nearcode::kernels::cuda {
namespace {

constexpr int threads = item_pairs / warp_queries * warp_size;
constexpr int stages = 3;

struct alignas(1024) Shared {
  Slab queries[stages];
  Slab rows[stages];
  TileHeader<float> headers[stages];
  std::int32_t slots[item_pairs];
};

struct Arguments {
  Slots slots;
  PackedRows rows;
  CodedRows coded;
  DeviceFrame frame;
  const std::int32_t* starts;
  Grouping grouping;
  ListSweep sweep;
  int least_part;  ///< in tiles
  const std::uint32_t* mask;
  float* estimates;
  int centroids;
};

#if __CUDA_ARCH__ >= 800

constexpr int chunk_bytes = 16;
constexpr int chunk_columns = chunk_bytes / 2;

/// A thread fills the same chunk of so many vectors of a slab.
constexpr int turns = tile_rows * team_size / threads;

__device__ int vector_of_turn(int turn) {
  return turn * (threads / team_size) + static_cast<int>(threadIdx.x / team_size);
}

/// The positions of a block's list.
struct Span {
  int begin;
  int end;

  __device__ bool has(int position) const { return position >= begin && position < end; }
};

/// Eight columns of a row, from a multiple of eight.
__device__ void decode_eight(const Decoder& decoder, const std::uint8_t* code, const float* centroid,
                             int column, float (&values)[chunk_columns]) {
  if (!decoder.has_fours && !decoder.is_scalar) {
#pragma unroll
    for (int i = 0; i < chunk_columns; ++i) values[i] = decoder(code, centroid, column + i);
    return;
  }
  const auto eight = [&](const float* low_row, const float* high_row, float(&to)[chunk_columns]) {
    const float4 low = __ldg(reinterpret_cast<const float4*>(low_row + column));
    const float4 high = __ldg(reinterpret_cast<const float4*>(high_row + column + 4));
    to[0] = low.x, to[1] = low.y, to[2] = low.z, to[3] = low.w;
    to[4] = high.x, to[5] = high.y, to[6] = high.z, to[7] = high.w;
  };
  float terms[chunk_columns];
  const auto add_terms = [&] {
#pragma unroll
    for (int i = 0; i < chunk_columns; ++i) values[i] += terms[i];
  };
  if (decoder.is_scalar) {
    eight(decoder.table, decoder.table, values);
    eight(decoder.table + decoder.width, decoder.table + decoder.width, terms);
#pragma unroll
    for (int i = 0; i < chunk_columns; ++i) {  // a column that pads has a step of 0
      const int level = decoder.read(code, min(column + i, decoder.layout.indices - 1));
      values[i] = fmaf(static_cast<float>(level), terms[i], values[i]);
    }
  } else {
    const int low = decoder.indices[column];
    const int high = decoder.indices[column + 4];
    eight(decoder.codeword(code, low, 0), decoder.codeword(code, high, 0), values);
#pragma unroll 1
    for (int stage = 1; stage < decoder.stages; ++stage) {
      eight(decoder.codeword(code, low, stage), decoder.codeword(code, high, stage), terms);
      add_terms();
    }
  }
  eight(centroid, centroid, terms);
  add_terms();
}

/// The frame's centre is exact in float32, and both its unit and a tile's scale are powers of two.
__device__ void decode_slab(const Arguments& arguments, int list, Span span, int tile, int slab, Slab& to) {
  constexpr float largest_half = 65504;  // only a row that is never dropped can reach it
  const CodedRows& coded = arguments.coded;
  const int column = (slab * team_size + team_lane()) * chunk_columns;
  const float factor =
      static_cast<const TileHeader<float>*>(arguments.rows.headers)[tile].terms.inverse_scale /
      static_cast<float>(arguments.frame.frame.unit);
  // Each code would otherwise be awaited from memory in turn.
  if (const int ahead = (tile + 1) * tile_rows + block_warp() * warp_queries; slab == 0 && span.has(ahead))
    prefetch<warp_size>(coded.code(ahead),
                        min(warp_queries, span.end - ahead) * coded.decoder.layout.bytes());
  float centre[chunk_columns];
#pragma unroll
  for (int i = 0; i < chunk_columns; ++i) centre[i] = static_cast<float>(arguments.frame.centre[column + i]);
#pragma unroll 1
  for (int turn = 0; turn < turns; ++turn) {
    const int vector = vector_of_turn(turn);
    if (!span.has(tile * tile_rows + vector)) continue;
    float values[chunk_columns];
    decode_eight(coded.decoder, coded.code(tile * tile_rows + vector), coded.centroid(list), column, values);
    const auto scaled = [&](int i) {
      return fminf(fmaxf((values[i] - centre[i]) * factor, -largest_half), largest_half);
    };
    const auto two = [&](int i) {
      const __half2 halves = __floats2half2_rn(scaled(i), scaled(i + 1));
      return reinterpret_cast<const unsigned&>(halves);
    };
    *reinterpret_cast<uint4*>(to.bytes + swizzled(vector, team_lane() * chunk_bytes)) = {two(0), two(2),
                                                                                         two(4), two(6)};
  }
}

__device__ void copy_slab(const Codes& rows, Span span, int tile, int slab, Slab& to) {
  const std::byte* from = rows.slab(tile, slab);
#pragma unroll
  for (int turn = 0; turn < turns; ++turn) {
    const int byte = (turn * threads + static_cast<int>(threadIdx.x)) * chunk_bytes;
    if (span.has(tile * tile_rows + vector_of_turn(turn)))
      __pipeline_memcpy_async(to.bytes + byte, from + byte, chunk_bytes);
  }
}

__device__ void copy_header(const Arguments& arguments, Span span, int tile, TileHeader<float>& to) {
  const auto& from = static_cast<const TileHeader<float>*>(arguments.rows.headers)[tile];
  const auto thread = static_cast<int>(threadIdx.x);
  if (thread < tile_rows) {
    const int position = tile * tile_rows + thread;
    const int place = bias_place(thread);
    if (span.has(position) &&
        (arguments.mask == nullptr || passes(arguments.mask, arguments.rows.order[position]))) {
      __pipeline_memcpy_async(to.biases + place, from.biases + place, sizeof(float));
    } else {
      to.biases[place] = nanf("");
    }
  } else if (const unsigned chunk = thread - tile_rows; chunk < sizeof(TileTerms) / chunk_bytes) {
    __pipeline_memcpy_async(reinterpret_cast<uint4*>(&to.terms) + chunk,
                            reinterpret_cast<const uint4*>(&from.terms) + chunk, chunk_bytes);
  }
}

__device__ void gather_queries(const Codes& queries, const Shared& shared, int pairs, int slab, Slab& to) {
#pragma unroll
  for (int turn = 0; turn < turns; ++turn) {
    const int vector = vector_of_turn(turn);
    if (vector >= pairs) continue;
    const std::byte* from = queries.data + shared.slots[vector] * queries.vector_bytes() + slab * slab_bytes;
    __pipeline_memcpy_async(to.bytes + swizzled(vector, team_lane() * chunk_bytes),
                            from + team_lane() * chunk_bytes, chunk_bytes);
  }
}

__device__ void write_estimates(const Arguments& arguments, int slot, int side, const Scores<float>& scores,
                                const Interval& interval, int tile) {
  float* row = arguments.estimates + (std::int64_t{slot} * arguments.rows.tiles + tile) * tile_rows;
#pragma unroll
  for (int member = 0; member < group_rows; member += 2) {
    *reinterpret_cast<float2*>(row + row_in_tile(member)) = {interval.lower(scores.at(side, member)),
                                                             interval.lower(scores.at(side, member + 1))};
  }
}

/// A query's neighbours crowd into its first lists, so a bin takes only eight rows of a tile.
__device__ void raise_bins(const Slots& slots, int slot, int side, const Scores<float>& scores,
                           const Interval& interval, int tile) {
  constexpr int bin_rows = 8;
  constexpr int lane_bins = group_rows / bin_rows;
  float* bins = slots.bins + std::int64_t{slot} * slots.bin_count +
                (tile * lanes_per_query * lane_bins & (slots.bin_count - 1));
#pragma unroll
  for (int bin = 0; bin < lane_bins; ++bin) {
    float best = -HUGE_VALF;
#pragma unroll
    for (int member = 0; member < bin_rows; ++member)
      best = fmaxf(best, scores.at(side, bin * bin_rows + member));
    if (best > -HUGE_VALF) raise_atomically(bins + bin * lanes_per_query + quad_lane(), interval.lower(best));
  }
}

#endif

template <Route Multiplier, bool IsCoded>
__global__ __launch_bounds__(threads, 2) void lists_kernel(const __grid_constant__ Arguments arguments) {
#if __CUDA_ARCH__ >= 800
  extern __shared__ __align__(1024) std::byte shared_bytes[];
  auto& shared = *reinterpret_cast<Shared*>(shared_bytes);
  follow_previous_kernel();
  const Slots& slots = arguments.slots;
  const bool estimates = arguments.sweep == ListSweep::estimate;
  const auto number = static_cast<int>(blockIdx.x);
  Item item = {0, number * item_pairs, min(item_pairs, slots.count - number * item_pairs)};
  Span span = {0, arguments.centroids};
  if (!estimates) {
    item = arguments.grouping.items[number];
    if (number >= arguments.grouping.totals[1]) return;
    span = {arguments.starts[item.list], arguments.starts[item.list + 1]};
  }
  const auto thread = static_cast<int>(threadIdx.x);
  int own_slot = slots.count;
  if (thread < item.pairs)
    own_slot = estimates ? item.first_pair + thread : arguments.grouping.slots[item.first_pair + thread];
  const int all_end = divide_up(span.end, tile_rows);
  const int part =
      max(arguments.least_part, divide_up(all_end - span.begin / tile_rows, static_cast<int>(gridDim.y)));
  const int begin = span.begin / tile_rows + static_cast<int>(blockIdx.y) * part;
  const int end = min(all_end, begin + part);
  if (begin >= end || span.begin == span.end) return;
  if (thread < item_pairs) shared.slots[thread] = own_slot;
  __syncthreads();

  const int slabs = arguments.rows.codes.slabs();
  const bool queries_stay = slabs <= stages;
  int next_tile = begin;
  int next_slab = 0;
  const auto fetch = [&](int stage) {
    if (next_tile < end) {
      if (next_tile == begin || !queries_stay)
        gather_queries(slots.codes, shared, item.pairs, next_slab, shared.queries[stage]);
      if (next_slab == slabs - 1) copy_header(arguments, span, next_tile, shared.headers[stage]);
      if constexpr (IsCoded) {
        decode_slab(arguments, item.list, span, next_tile, next_slab, shared.rows[stage]);
      } else {
        copy_slab(arguments.rows.codes, span, next_tile, next_slab, shared.rows[stage]);
      }
      if (++next_slab == slabs) next_slab = 0, ++next_tile;
    }
    __pipeline_commit();
  };
#pragma unroll 1
  for (int stage = 0; stage < stages - 1; ++stage) fetch(stage);

  const int first_pair = block_warp() * warp_queries;
  const int own_slots[2] = {shared.slots[slot_of_side(first_pair, 0)],
                            shared.slots[slot_of_side(first_pair, 1)]};
  const ProductBound bound(slots.terms[own_slots[0]], slots.terms[own_slots[1]]);
  CollectEpilogue collect(slots, own_slots[0], own_slots[1]);
  const bool multiplies =
      __shfl_sync(whole_warp, first_pair / 64 * 64, 0) < item.pairs;  // with its warpgroup
  int stage = stages - 1;
#pragma unroll 1
  for (int tile = begin; tile < end; ++tile) {
    Scores<float> scores;
#pragma unroll 1
    for (int slab = 0; slab < slabs; ++slab) {
      const int freed = stage;
      stage = stage == stages - 1 ? 0 : stage + 1;
      __pipeline_wait_prior(stages - 2);
      publish<Multiplier>();
      __syncthreads();
      fetch(freed);
      if (!multiplies) continue;
      start_multiplying<Multiplier, mma::OfCodes>(scores, shared.queries[queries_stay ? slab : stage],
                                                  shared.rows[stage], slab > 0);
      finish_multiplying<Multiplier>(scores);
    }
    if (first_pair >= item.pairs) continue;
    Interval intervals[2];
    bound.apply(shared.headers[stage], scores, intervals);
    if (arguments.sweep == ListSweep::collect) {
      collect.add(scores, intervals, tile);
      continue;
    }
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      if (own_slots[side] == slots.count) continue;
      if (!IsCoded && estimates) {
        write_estimates(arguments, own_slots[side], side, scores, intervals[side], tile);
      } else {
        raise_bins(slots, own_slots[side], side, scores, intervals[side], tile);
      }
    }
  }
  collect.finish();
#else
  __trap();
#endif
}

}  // namespace

void screen_lists(Queue queue, const Slots& slots, const Lists& lists, const Probing& probing,
                  ListSweep sweep, const std::uint32_t* mask) {
  const bool estimates = sweep == ListSweep::estimate;
  const Grouping& grouping = sweep == ListSweep::sample ? probing.of_sample : probing.of_probes;
  const int items = estimates ? divide_up(slots.count, item_pairs) : grouping.most_items;
  const int usual_tiles = estimates ? lists.packed_centroids.tiles : 1 + lists.packed.tiles / lists.count;
  const int most_tiles = estimates ? usual_tiles : divide_up(lists.longest, tile_rows) + 1;

  // Parts are short enough to keep the chip busy to the end, and blocks that have none are not too many.
  const std::int64_t blocks_wanted = std::int64_t{estimates ? 2 : 8} * queue.processors;
  const auto part = static_cast<int>(
      std::clamp<std::int64_t>(divide_up(std::int64_t{items} * usual_tiles, blocks_wanted), 1, 64));
  const int parts = std::clamp(divide_up(most_tiles, part), 1,
                               std::min(4096, std::max(divide_up(usual_tiles, part), 16'384 / items)));
  const Arguments arguments{slots,
                            estimates ? lists.packed_centroids : lists.packed,
                            lists.coded,
                            lists.frame,
                            lists.starts,
                            grouping,
                            sweep,
                            part,
                            estimates ? nullptr : mask,
                            probing.estimates,
                            lists.count};
  const bool is_coded = !estimates && lists.coded.codes != nullptr;
  const auto kernel = queue.is_hopper
                          ? (is_coded ? lists_kernel<Route::wgmma, true> : lists_kernel<Route::wgmma, false>)
                          : (is_coded ? lists_kernel<Route::mma, true> : lists_kernel<Route::mma, false>);
  launch_chained(kernel, queue, dim3(items, parts), threads, sizeof(Shared), arguments);
}

}  // namespace nearcode::kernels::cuda
