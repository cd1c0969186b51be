// The kernels that search lists. A *pair* is a slot and a list that it probes; an *item* is up to 128 pairs
// of one list. Lists lie side by side in the screen's copy, so the tile at either end is shared.
#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/decoder.hpp"

namespace nearcode::kernels::cuda {

/// The rows of an index of codes, by position.
struct CodedRows {
  const std::uint8_t* codes = nullptr;  ///< null in an index that has its rows
  Decoder decoder;
  const float* centroids = nullptr;  ///< (lists, decoder.width)
  const std::int32_t* starts = nullptr;
  const std::int32_t* tile_lists = nullptr;  ///< the list of each tile's first row

  [[nodiscard]] NEARCODE_SHARED const std::uint8_t* code(std::int64_t position) const {
    return codes + position * decoder.layout.bytes();
  }
  [[nodiscard]] NEARCODE_SHARED const float* centroid(std::int64_t list) const {
    return centroids + list * decoder.width;
  }

  [[nodiscard]] NEARCODE_SHARED int list_at(int position) const {
    int list = tile_lists[position / tile_rows];
    while (starts[list + 1] <= position) ++list;
    return list;
  }
};

/// An index of lists.
struct Lists {
  int count = 0;
  int longest = 0;
  const std::int32_t* starts = nullptr;
  DeviceFrame frame;
  StoredRows centroids;
  PackedRows packed_centroids;  ///< in order
  PackedRows packed;            ///< in an index of codes, the headers alone
  CodedRows coded;
};

inline constexpr int item_pairs = 128;

struct alignas(16) Item {
  int list;
  int first_pair;
  int pairs;
};

/// The pairs that one sweep visits, by list.
struct Grouping {
  int* totals;  ///< of pairs and of items; zeros at first
  int* counts;  ///< the pairs of each list, zeros at first; then where they start
  std::int32_t* slots;
  Item* items;
  int most_items;
};

/// A slot's place among those that probe a list, and among those that sample it, or -1.
struct alignas(16) Probe {
  int list;
  int place;
  int sample_place;
};

struct Probing {
  int probes = 0;
  int sampled = 0;   ///< the nearest of them, from which a threshold is taken
  float* estimates;  ///< [slot][centroids in whole tiles]
  Probe* chosen;     ///< [slot][probes]
  Grouping of_probes;
  Grouping of_sample;
};

// ---- probe.cu ----

/// Chooses each slot's lists by its estimates, clears its bins, and groups the pairs.
void choose_probes(Queue queue, const Batch& batch, const Slots& slots, const Lists& lists,
                   const Probing& probing);

/// Writes the rows at `count` positions from `first`, dense.
void decode_rows(Queue queue, const CodedRows& rows, int first, int count, int dimension, float* to);

// ---- screen_lists.cu. The slots' codes are an ordinary matrix, and the slot at `count` pads items. ----

enum class ListSweep {
  estimate,  ///< of the centroids
  sample,
  collect,
};

void screen_lists(Queue queue, const Slots& slots, const Lists& lists, const Probing& probing,
                  ListSweep sweep, const std::uint32_t* mask);

}  // namespace nearcode::kernels::cuda
