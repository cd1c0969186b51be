// What every screen does with a tile of scores.
//
// A warp holds the scores of 16 queries and 128 rows in the layout of a tensor-core accumulator. Lane l has
// queries l / 4 and l / 4 + 8 (its two *sides*); for each it has a *group* of 32 rows, 8j + 2 (l % 4) + {0,
// 1}. The common path is one maximum per group and one comparison. Only a group that passes is looked into.
//
// A place with no row, or whose row a mask denies, has NaN for a float score. Integer scores come with the
// header's `members` instead.
#pragma once

#include <algorithm>
#include <type_traits>

#include "kernels/cuda/team.cuh"

namespace nearcode::kernels::cuda {

inline constexpr int warp_queries = 16;
inline constexpr int group_rows = tile_rows / lanes_per_query;

__device__ inline int quad_lane() { return warp_lane() % lanes_per_query; }
__device__ inline int slot_of_side(int warp_slot, int side) { return warp_slot + warp_lane() / 4 + 8 * side; }
__device__ inline int row_in_tile(int member) { return member / 2 * 8 + quad_lane() * 2 + member % 2; }

/// An atomic maximum: floats order as signed integers from +0 up, and as unsigned ones reversed below it.
__device__ inline void raise_atomically(float* target, float value) {
  if (__float_as_int(value) >= 0) {
    atomicMax(reinterpret_cast<int*>(target), __float_as_int(value));
  } else {
    atomicMin(reinterpret_cast<unsigned*>(target), __float_as_uint(value));
  }
}

/// A bit for each member of this lane's group whose integer score counts.
__device__ inline unsigned members_of(const TileHeader<int>& header) { return header.members[quad_lane()]; }
__device__ inline unsigned members_of(const TileHeader<float>& /*header*/) { return ~0U; }

template <class Score>
struct Scores {
  Score values[2 * group_rows];

  __device__ Score& at(int side, int member) { return values[member / 2 * 4 + side * 2 + member % 2]; }
  __device__ Score at(int side, int member) const { return values[member / 2 * 4 + side * 2 + member % 2]; }

  __device__ float best(int side) const {
    Score chains[2] = {at(side, 0), at(side, 1)};
#pragma unroll
    for (int member = 2; member < group_rows; member += 2) {
      Score& chain = chains[member / 2 % 2];
      if constexpr (std::is_same_v<Score, int>) {
        chain = __vimax3_s32(chain, at(side, member), at(side, member + 1));
      } else {
        chain = fmaxf(chain, fmaxf(at(side, member), at(side, member + 1)));
      }
    }
    return static_cast<float>(max(chains[0], chains[1]));
  }

  /// Of the members that have a bit; minus infinity if none has.
  __device__ float best_among(int side, unsigned members) const {
    Score chains[2] = {INT32_MIN, INT32_MIN};
#pragma unroll
    for (int member = 0; member < group_rows; ++member) {
      if ((members & 1U << member) != 0) chains[member % 2] = max(chains[member % 2], at(side, member));
    }
    return members == 0 ? -HUGE_VALF : static_cast<float>(max(chains[0], chains[1]));
  }

  /// A bit for each member above `limit`: the sign of a difference, shifted in. A NaN's sign is clear.
  __device__ unsigned members_above(int side, float limit) const {
    const int whole_limit = __float2int_rd(fminf(fmaxf(limit, -0x1p30F), 0x1p30F));
    unsigned halves[2] = {0, 0};
#pragma unroll
    for (int member = group_rows - 1; member >= 0; --member) {
      unsigned difference = 0;
      if constexpr (std::is_same_v<Score, int>) {
        difference = static_cast<unsigned>(whole_limit - at(side, member));
      } else {
        difference = __float_as_uint(limit - at(side, member));
      }
      halves[member / 16] = __funnelshift_l(difference, halves[member / 16], 1);
    }
    return halves[0] | halves[1] << 16U;
  }
};

/// Turns one query's values in one tile into the ends of their scores' intervals.
struct Interval {
  float upper_scale;
  float upper_shift;
  float inverse_scale;
  float lower_scale;
  float lower_shift;
  float error;  ///< the part of `lower_shift` that is caution

  __device__ float upper(float value) const { return fmaf(value, upper_scale, upper_shift); }
  __device__ float lower(float value) const { return fmaf(value, lower_scale, lower_shift); }
  __device__ float value_with_upper(float upper) const { return (upper - upper_shift) * inverse_scale; }
};

/// The bound of a screen that multiplies codes.
class ProductBound {
 public:
  __device__ ProductBound(const Slots& slots, int warp_slot)
      : terms_{slots.terms[slot_of_side(warp_slot, 0)], slots.terms[slot_of_side(warp_slot, 1)]} {}

  __device__ ProductBound(const QueryTerms& first, const QueryTerms& second) : terms_{first, second} {}

  /// Needs no scores, so it can be done while they are computed.
  template <class Score>
  __device__ void find_intervals(const TileHeader<Score>& header, Interval (&intervals)[2]) const {
    const TileTerms tile = header.terms;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const float error = score_error(terms_[side], tile.rows);
      intervals[side] = {tile.scale, error, tile.inverse_scale, tile.scale, -error, error};
      if constexpr (std::is_same_v<Score, int>) {
        const float one = terms_[side].weight * tile.rows.bias_low;
        const float other = terms_[side].weight * tile.rows.bias_high;
        intervals[side].upper_shift += fmaxf(one, other);
        intervals[side].lower_shift += fminf(one, other);
      }
    }
  }

  /// Adds the rows' biases to the scores, if the header has them.
  template <class Score>
  __device__ void add_biases(const TileHeader<Score>& header, const Interval (&intervals)[2],
                             Scores<Score>& scores) const {
    if constexpr (std::is_same_v<Score, float>) {
      const float weights[2] = {terms_[0].weight * intervals[0].inverse_scale,
                                terms_[1].weight * intervals[1].inverse_scale};
#pragma unroll
      for (int first = 0; first < group_rows; first += 4) {
        const float4 four = *reinterpret_cast<const float4*>(header.biases + first * 4 + quad_lane() * 4);
        const float biases[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          float& score = scores.at(i / 4, first + i % 4);
          score = fmaf(biases[i % 4], weights[i / 4], score);
        }
      }
    }
  }

  template <class Score>
  __device__ void apply(const TileHeader<Score>& header, Scores<Score>& scores,
                        Interval (&intervals)[2]) const {
    find_intervals(header, intervals);
    add_biases(header, intervals, scores);
  }

 private:
  QueryTerms terms_[2];
};

/// The members of one group that passed. They share the upper end of the group's best score, which under a
/// mask may be that of a row that is not among them.
struct Hit {
  float upper;
  std::int32_t group;  ///< the name of member 0; see `position_of`
  unsigned members;

  __device__ static Hit none() { return {-HUGE_VALF, 0, 0}; }

  template <class Score>
  __device__ static Hit above(float threshold, float upper, const Scores<Score>& scores,
                              const Interval& interval, int side, int tile) {
    return {upper, tile * tile_rows + quad_lane() * group_rows,
            scores.members_above(side, interval.value_with_upper(threshold))};
  }

  __device__ int last_member() const { return 31 - __clz(static_cast<int>(members)); }
  __device__ std::int32_t last() const { return group + last_member(); }
  __device__ void drop_last() { members ^= 1U << last_member(); }

  /// Takes places in a list. The result is slow to come, so it is best not needed at once.
  __device__ int reserve(const Slots& slots, int slot) const {
    return atomicAdd(slots.counts + slot, __popc(members));
  }

  /// There must be a member. Nearly always there is just one.
  __device__ void store(const Slots& slots, int slot, int place) {
    const auto store_last = [&](std::int32_t mark) {
      const std::uint64_t first =
          std::uint64_t{static_cast<unsigned>(slot)} * static_cast<unsigned>(slots.capacity);
      if (place < slots.capacity)
        slots.candidates[first + static_cast<unsigned>(place)] = {upper, last() | mark};
      ++place;
    };
    store_last(0);
#pragma unroll 1
    while (__builtin_expect((members & (members - 1)) != 0, 0)) {
      drop_last();
      store_last(follower);
    }
    members = 0;
  }
};

/// Keeps the best score of each group over a run of tiles, for a threshold to be chosen from.
class SampleEpilogue {
 public:
  __device__ SampleEpilogue(const Slots& slots, const Sweep& sweep, int warp_slot)
      : slots_(slots), sweep_(sweep), warp_slot_(warp_slot) {}

  template <class Score>
  __device__ void add(const Scores<Score>& scores, const Interval (&intervals)[2], int step,
                      unsigned members = ~0U) {
    float bests[2];
    if (std::is_same_v<Score, int> && members != ~0U) {
      for (int side = 0; side < 2; ++side) bests[side] = scores.best_among(side, members);
    } else {
      for (int side = 0; side < 2; ++side) bests[side] = scores.best(side);
    }
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const float lower = intervals[side].lower(bests[side]);
      best_[side] = fmaxf(best_[side], sweep_.cautious ? lower : lower + intervals[side].error);
    }
    if (++steps_in_bin_ < sweep_.steps_per_bin && step + 1 < sweep_.end) return;
    const int bin = step / sweep_.steps_per_bin * lanes_per_query + quad_lane();
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      slots_.bins[std::int64_t{slot_of_side(warp_slot_, side)} * slots_.bin_count + bin] = best_[side];
      best_[side] = -HUGE_VALF;
    }
    steps_in_bin_ = 0;
  }

  __device__ void finish() {}
  __device__ static bool is_over() { return false; }

 private:
  const Slots& slots_;
  const Sweep& sweep_;
  int warp_slot_;
  int steps_in_bin_ = 0;
  float best_[2] = {-HUGE_VALF, -HUGE_VALF};
};

/// Lists the rows above a fixed threshold. A hit reserves its places at once and is stored a tile later, so
/// that the warp never waits for the atomic.
class CollectEpilogue {
 public:
  __device__ CollectEpilogue(const Slots& slots, const Sweep& /*sweep*/, int warp_slot)
      : CollectEpilogue(slots, slot_of_side(warp_slot, 0), slot_of_side(warp_slot, 1)) {}

  /// With the slots of this lane's two sides.
  __device__ CollectEpilogue(const Slots& slots, int slot, int other)
      : slots_(slots), slot_(slot), to_other_(other - slot) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      thresholds_[side] = slots.thresholds[slot_ + to_other_ * side];
      give_up_if_full(side, slots.counts[slot_ + to_other_ * side]);
    }
  }

  template <class Score>
  __device__ void add(const Scores<Score>& scores, const Interval (&intervals)[2], int tile,
                      unsigned members = ~0U) {
    const float uppers[2] = {intervals[0].upper(scores.best(0)), intervals[1].upper(scores.best(1))};
    if ((hits_[0].members | hits_[1].members) == 0 && !(uppers[0] > thresholds_[0]) &&
        !(uppers[1] > thresholds_[1])) {
      return;
    }
    finish();
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      if (uppers[side] > thresholds_[side]) {
        hits_[side] = Hit::above(thresholds_[side], uppers[side], scores, intervals[side], side, tile);
        hits_[side].members &= members;
        places_[side] = hits_[side].reserve(slots_, slot_ + to_other_ * side);
      }
    }
  }

  __device__ void finish() {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      if (hits_[side].members == 0) continue;
      give_up_if_full(side, places_[side]);
      hits_[side].store(slots_, slot_ + to_other_ * side, places_[side]);
    }
  }

  /// Whether no further tile can matter to this lane.
  __device__ bool is_over() const { return thresholds_[0] == HUGE_VALF && thresholds_[1] == HUGE_VALF; }

 private:
  __device__ void give_up_if_full(int side, int count) {
    if (count > slots_.capacity) thresholds_[side] = HUGE_VALF;
  }

  const Slots& slots_;
  int slot_;
  int to_other_;
  float thresholds_[2];
  Hit hits_[2] = {Hit::none(), Hit::none()};
  int places_[2] = {0, 0};
};

/// For k = 1: the threshold is the highest lower end so far. A lane holds its latest hit in registers, and
/// hands it to `keeper.keep(side, hit)` only if it is still above the threshold when the next comes.
template <class Keeper>
struct RunningBest {
  Keeper keeper;
  float thresholds[2];
  Hit hits[2] = {Hit::none(), Hit::none()};

  template <class Score>
  __device__ void add(const Scores<Score>& scores, const Interval (&intervals)[2], int tile) {
    const float bests[2] = {scores.best(0), scores.best(1)};
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const float upper = intervals[side].upper(bests[side]);
      if (!__any_sync(whole_warp, upper > thresholds[side])) continue;
      thresholds[side] =
          fold<lanes_per_query>(fmaxf(thresholds[side], intervals[side].lower(bests[side])), Larger());
      if (upper > thresholds[side]) {
        release(side);
        hits[side] = Hit::above(thresholds[side], upper, scores, intervals[side], side, tile);
      }
    }
  }

  __device__ void release(int side) {
    if (hits[side].upper > thresholds[side]) keeper.keep(side, hits[side]);
  }
};

/// Lists what a running best leaves, and records its threshold.
class NearestEpilogue {
 public:
  __device__ NearestEpilogue(const Slots& slots, const Sweep& /*sweep*/, int warp_slot)
      : running_{
            {slots, slot_of_side(warp_slot, 0)},
            {slots.thresholds[slot_of_side(warp_slot, 0)], slots.thresholds[slot_of_side(warp_slot, 1)]}} {}

  template <class Score>
  __device__ void add(const Scores<Score>& scores, const Interval (&intervals)[2], int tile) {
    running_.add(scores, intervals, tile);
  }

  __device__ void finish() {
    const Lists& lists = running_.keeper;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      if (quad_lane() == 0)
        raise_atomically(lists.slots.thresholds + lists.slot + 8 * side, running_.thresholds[side]);
      running_.release(side);
    }
  }

  __device__ static bool is_over() { return false; }

 private:
  struct Lists {
    const Slots& slots;
    int slot;

    __device__ void keep(int side, Hit hit) const {
      if (hit.members == 0) return;
      hit.store(slots, slot + 8 * side, hit.reserve(slots, slot + 8 * side));
    }
  };

  RunningBest<Lists> running_;
};

/// Hands a tile to an epilogue. `members` is from `members_of`.
template <class Epilogue, class Score>
__device__ void add_tile(Epilogue& epilogue, const Scores<Score>& scores, const Interval (&intervals)[2],
                         int step, unsigned members) {
  if constexpr (std::is_same_v<Score, int>) {
    epilogue.add(scores, intervals, step, members);
  } else {
    epilogue.add(scores, intervals, step);
  }
}

/// Calls `function` with a null pointer to the class that does `epilogue`.
template <class Function>
void with_epilogue(Epilogue epilogue, Function function) {
  switch (epilogue) {
    case Epilogue::sample: return function(static_cast<SampleEpilogue*>(nullptr));
    case Epilogue::collect: return function(static_cast<CollectEpilogue*>(nullptr));
    case Epilogue::nearest: return function(static_cast<NearestEpilogue*>(nullptr));
  }
}

/// As `with_epilogue`, with a value of the type of the sums too, and whether the codes are bits as a
/// constant. The planner never pairs int8 with `nearest`.
template <class Function>
void with_screen(const Codes& codes, Epilogue epilogue, Function function) {
  with_epilogue(epilogue, [&]<class Chosen>(Chosen* chosen) {
    if (codes.precision == Precision::float16) return function(chosen, float{}, std::false_type());
    if constexpr (!std::is_same_v<Chosen, NearestEpilogue>) {
      codes.are_bits ? function(chosen, int{}, std::true_type()) : function(chosen, int{}, std::false_type());
    }
  });
}

/// For the running best, each split adds to a short list.
inline constexpr int most_for_nearest = 8;

/// The number of splits with which `places` resident blocks finish `query_blocks` sweeps soonest.
inline int choose_splits(const Sweep& sweep, int query_blocks, int places) {
  constexpr int steps_to_start = 3;

  const int most = std::min(sweep.runs(), sweep.epilogue == Epilogue::nearest ? most_for_nearest : places);
  int chosen = 1;
  std::int64_t least = INT64_MAX;
  for (int splits = 1; splits <= most; ++splits) {
    const std::int64_t waves = divide_up(query_blocks * splits, places);
    const std::int64_t time =
        waves * (divide_up(sweep.runs(), splits) * sweep.steps_per_bin + steps_to_start);
    if (time < least) least = time, chosen = splits;
  }
  return chosen;
}

}  // namespace nearcode::kernels::cuda
