// The end of lookup_tiles.cu: a warp verifies what the running best of its 16 rows has left, a team to a
// codeword. A row with one codeword left needs no key; one with none is compared with them all.
#pragma once

#include "kernels/cuda/lookup.cuh"
#include "kernels/cuda/lookup_parts.cuh"
#include "kernels/cuda/runners.cuh"

namespace nearcode::kernels::cuda {

/// A reader of keys.cuh for a vector of any type and stride.
struct ByBits {
  struct Four {
    std::uint64_t bits[4];
    ElementType type;
  };
  Reader reader;
  std::int64_t start;

  __device__ Four load(int first, int /*dimension*/) const {
    Four four = {{}, reader.type()};
    const auto load_as = [&]<class Bits>(Bits) {
      Bits bits[4];
      reader.read<team_size>(start, first + team_lane(), bits);
#pragma unroll
      for (int i = 0; i < 4; ++i) four.bits[i] = bits[i];
    };
    switch (size_of(four.type)) {
      case 1: load_as(std::uint8_t{}); break;
      case 2: load_as(std::uint16_t{}); break;
      case 4: load_as(std::uint32_t{}); break;
      default: load_as(std::uint64_t{});
    }
    return four;
  }

  __device__ static ByElements<double>::Four arrange(const Four& four) {
    ByElements<double>::Four wide;
    with_elements(nullptr, four.type, [&]<class T>(const T*) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        T value;
        memcpy(&value, four.bits + i, sizeof value);
        wide.values[i] = checked(value);
      }
    });
    return wide;
  }
};

/// The same for float32, float16 and bfloat16. A branch on the type waits for its loads; these overlap.
struct ByFloats {
  struct Four {
    float wide[4];
    std::uint16_t narrow[4];
    ElementType type;
  };
  Reader reader;
  std::int64_t start;

  __device__ static bool reads(ElementType type) { return size_of(type) == 2 || size_of(type) == 4; }

  __device__ Four load(int first, int /*dimension*/) const {
    Four four = {{}, {}, reader.type()};
    reader.read<team_size>(start, first + team_lane(), four.wide, four.type == ElementType::float32);
    reader.read<team_size>(start, first + team_lane(), four.narrow, four.type != ElementType::float32);
    return four;
  }

  __device__ static ByElements<float>::Four arrange(const Four& four) {
    ByElements<float>::Four floats;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float narrow = four.type == ElementType::float16 ? widen(Float16{four.narrow[i]})
                                                             : widen(BFloat16{four.narrow[i]});
      floats.values[i] = four.type == ElementType::float32 ? four.wide[i] : narrow;
    }
    return floats;
  }
};

class Settler {
 public:
  __device__ Settler(const Lookup& lookup, unsigned head, std::int64_t first_row)
      : lookup_(lookup), head_(head), first_row_(first_row) {}

  __device__ void settle(RunningBest<Runners>& running, bool is_screened, const Parts& parts) const {
    drop_overflowed(running);
    if (!is_screened) running.thresholds[0] = running.thresholds[1] = HUGE_VALF;
    parts.fold(running.thresholds, Larger());
    std::int32_t names[2];
    int held[2];  // by all who have the row; 2 also stands for more
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      names[side] = exists(side) ? take_own_name(running, side) : -1;
      held[side] = fold<lanes_per_query>(names[side] < 0 ? 0 : (has_own_name(running, side) ? 2 : 1), Sum());
    }
    parts.fold(held, Sum());
    Neighbor nearest[2];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const bool is_alone = held[side] == 1 && names[side] >= 0;
      nearest[side] = is_alone ? Neighbor{0, position_of(names[side])} : no_neighbor();
      if (is_alone) names[side] = -1;
    }
    verify_held(running, names, nearest);
#pragma unroll
    for (Neighbor& neighbor : nearest) neighbor = nearest_across<lanes_per_query>(neighbor);
    parts.fold(nearest, [](Neighbor left, Neighbor right) { return nearer(left, right); });

    unsigned open = 0;  // bit 4 i + side is row i + 8 side
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int code = nearest[side].row;
      const bool is_writer =
          quad_lane() == side && exists(side) && slot_of_side(0, side) % Parts::count() == Parts::own();
      if (is_writer && code >= 0) lookup_.write(head_, first_row_ + slot_of_side(0, side), code);
      open |= __ballot_sync(whole_warp, is_writer && code < 0);
    }
#pragma unroll 1
    for (; open != 0; open &= open - 1) {
      const int bit = __ffs(static_cast<int>(open)) - 1;
      compare_with_all(bit / 4 + bit % 4 * 8);
    }
  }

 private:
  static constexpr int teams = warp_size / team_size;

  __device__ bool exists(int side) const {
    return first_row_ + slot_of_side(0, side) < lookup_.rows.first.rows;
  }

  /// By a team. With a `code` of -1, it verifies the row against itself.
  template <class By, int Runs>
  __device__ Neighbor verify(int slot, int code) const {
    return verified(lookup_.metric, code, [&](auto add, bool left_is_row, bool right_is_row) {
      const auto vector = [&](bool is_row) {
        const Reader reader(is_row ? lookup_.rows : lookup_.codebooks, head_);
        return By{reader, reader.start(is_row ? first_row_ + slot : code)};
      };
      return sum_of_readers<Runs>(add, vector(left_is_row || code < 0), vector(right_is_row || code < 0),
                                  static_cast<int>(lookup_.rows.first.dimension));
    });
  }

  /// In each round the first four lanes that hold a name hand one to a team each.
  __device__ void verify_held(RunningBest<Runners>& running, std::int32_t (&names)[2],
                              Neighbor (&nearest)[2]) const {
    const bool are_long_floats = lookup_.rows.first.dimension > team_run &&
                                 ByFloats::reads(lookup_.rows.first.type) &&
                                 ByFloats::reads(lookup_.codebooks.first.type);
#pragma unroll 1
    for (unsigned holders = 0; (holders = __ballot_sync(whole_warp, names[0] >= 0 || names[1] >= 0)) != 0;) {
      const int side = names[0] >= 0 ? 0 : 1;
      const int code = position_of(side == 0 ? names[0] : names[1]);
      unsigned rest = holders;
#pragma unroll
      for (int team = 1; team < teams; ++team) rest &= team <= warp_lane() / team_size ? rest - 1 : rest;
      const int holder = __ffs(static_cast<int>(rest != 0 ? rest : holders)) - 1;
      const int its_slot = __shfl_sync(whole_warp, slot_of_side(0, side), holder);
      const int its_code = __shfl_sync(whole_warp, code, holder);
      const double key =
          (are_long_floats ? verify<ByFloats, 4>(its_slot, its_code) : verify<ByBits, 1>(its_slot, its_code))
              .key;
      const int rank = __popc(holders & ((1U << warp_lane()) - 1));
      const Neighbor found = {__shfl_sync(whole_warp, key, rank % teams * team_size), code};
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        if (i != side || names[i] < 0 || rank >= teams) continue;
        nearest[i] = nearer(nearest[i], found);
        names[i] = take_own_name(running, i);
      }
    }
  }

  /// It stops at once for a row that is not acceptable.
  __device__ void compare_with_all(int slot) const {
    const auto count = static_cast<int>(lookup_.codebooks.first.rows);
    Neighbor best = no_neighbor();
#pragma unroll 1
    for (int first = -teams; first < count; first += teams) {
      const Neighbor found =
          verify<ByBits, 1>(slot, first < 0 ? -1 : min(first + warp_lane() / team_size, count - 1));
      if (first >= 0) best = nearer(best, found);
      if (first < 0 && found.key == HUGE_VAL) break;
    }
    best = nearest_across<warp_size>(best);
    if (warp_lane() == 0) lookup_.write(head_, first_row_ + slot, best.row);
  }

  const Lookup& lookup_;
  unsigned head_;
  std::int64_t first_row_;
};

}  // namespace nearcode::kernels::cuda
