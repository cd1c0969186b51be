// The tasks of k-means that work on clusters. tasks.hpp says what a task and a team are.
//
// A step first *measures* its rows, which bounds each cluster's weights and its rows' differences from the
// centroid. It then *accumulates* those differences as integers, in a unit of that cluster's own. Maxima and
// integer sums do not depend on order, no sum can overflow, and a huge row costs only its own cluster digits.
//
// To know what a split would gain, a cluster follows the direction in which its rows spread most. Each row is
// added on its own side of the centroid, and the difference between the two sides turns the direction.
#pragma once

#include "kernels/kmeans/rows.hpp"

namespace nearcode::kernels::kmeans {

/// What one step has learnt of a cluster. The maxima are the bits of float64 values, which have their order.
struct Tally {
  std::uint64_t heaviest;  ///< weight
  std::uint64_t worst;     ///< weight times key
  std::int64_t weight;
  std::int64_t spread;  ///< weighted squares of the differences along the direction
};

/// What a cluster remembers of past steps, all as decaying sums.
struct Record {
  double mass;  ///< the weight behind the centroid
  double size;  ///< the weight of recent rows
  double spread;
  double pull;  ///< the length of the sum behind the direction
};

/// Arrays with an entry for each of the `k` clusters of each problem.
struct Model {
  void* centroids = nullptr;     ///< of the task's `Value`
  float* directions = nullptr;   ///< of length 1, or 0
  std::int64_t* sums = nullptr;  ///< two rows a cluster, one for each side
  Tally* tallies = nullptr;
  Record* records = nullptr;
  std::int64_t k = 0;
  bool is_spherical = false;
  bool is_float32 = true;  ///< centroids are rounded to it, even if they are held in float64

  template <class Value>
  [[nodiscard]] NEARCODE_SHARED Value* centroid(std::int64_t cluster, std::int64_t dimension) const {
    return static_cast<Value*>(centroids) + cluster * dimension;
  }

  template <class Value>
  [[nodiscard]] NEARCODE_SHARED Value rounded(double value) const {
    const double within = value > FLT_MAX ? FLT_MAX : value < -FLT_MAX ? -FLT_MAX : value;
    return is_float32 ? static_cast<float>(within) : static_cast<Value>(within);
  }

  /// Sets a centroid to `value(i)`, brought to length 1 if it is spherical. `value` may read the centroid.
  /// Returns whether this member of the team changed anything.
  template <class Value, class Team, class Formula>
  NEARCODE_SHARED bool place(const Team& team, std::int64_t cluster, std::int64_t dimension, bool is_wanted,
                             const Formula& value) const {
    const auto add_square = [&](double sum, std::int64_t i) { return AddProduct()(sum, value(i), value(i)); };
    const double scale = is_spherical ? inverse_length(team.sum(dimension, 0.0, add_square)) : 1;
    auto* values = centroid<Value>(cluster, dimension);
    unsigned changes = 0;
    team.each(is_wanted && scale != 0 ? dimension : 0, [&](std::int64_t i) {
      const auto placed = rounded<Value>(value(i) * scale);
      changes |= static_cast<unsigned>(placed != values[i]);
      values[i] = placed;
    });
    return changes != 0;
  }
};

NEARCODE_SHARED double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52U);
}

/// The nearest integer to a value below 2^51, by an addition that every vector unit has.
NEARCODE_SHARED std::int64_t nearest_integer(double value) {
  constexpr double shift = 0x1.8p52;
  return std::bit_cast<std::int64_t>(value + shift) - std::bit_cast<std::int64_t>(shift);
}

/// Exponents for one cluster and step. Its weights are below 2^weight. A weight over that bound, times a
/// difference, is below 2^reach, and times its square below 2^(2 reach).
struct Bounds {
  int weight;
  int reach;

  NEARCODE_SHARED Bounds(const Tally& tally, bool is_spherical)
      : weight(static_cast<int>(tally.heaviest >> 52U) - 1022),
        reach(is_spherical ? 2 : (static_cast<int>(tally.worst >> 52U) - 1022 - weight + 2) >> 1) {
    constexpr int least_reach = -480;  // above the differences whose squares underflow
    if (reach < least_reach) reach = least_reach;
  }
};

/// Makes rows of the chunk the centroids. `picks` has a place in the batch, or -1, for each cluster.
struct Plant : Extent {
  Model model;
  Chunk chunk;
  const std::int64_t* picks;  ///< null: each cluster takes the row of its own number

  template <class Value, class Team>
  NEARCODE_SHARED void run(const Team& team, std::int64_t problem, std::int64_t item) const {
    const std::int64_t cluster = problem * model.k + item;
    const std::int64_t place = (picks == nullptr ? item : picks[cluster]) - chunk.first;
    const bool is_here = place >= 0 && place < chunk.rows.first.rows;
    const auto* row = chunk.row<Value>(problem, is_here ? place : 0);
    model.place<Value>(team, cluster, dimension, is_here, [&](std::int64_t i) -> double { return row[i]; });
  }
};

/// Raises the maxima of each row's cluster. Labels and keys are dense arrays of (problems, items).
struct Measure : Extent {
  Model model;
  Chunk chunk;
  const std::int64_t* labels;
  double* keys;
  bool has_keys;  ///< if not, it writes them

  template <class Value, class Team>
  NEARCODE_SHARED void run(const Team& team, std::int64_t problem, std::int64_t item) const {
    const std::int64_t mark = problem * items + item;
    const std::int64_t cluster = problem * model.k + labels[mark];
    const double key =
        has_keys ? keys[mark]
                 : key_between(team, chunk.row<Value>(problem, item),
                               model.centroid<Value>(cluster, dimension), dimension, model.is_spherical);
    if (!team.leads()) return;
    if (!has_keys) keys[mark] = key;
    const double weight = chunk.weight(item);
    team.raise(&model.tallies[cluster].heaviest, std::bit_cast<std::uint64_t>(weight));
    team.raise(&model.tallies[cluster].worst, std::bit_cast<std::uint64_t>(weight * key));
  }
};

/// What `Accumulate` and `Update` must agree on.
struct Summing {
  int bits = 0;          ///< of one term: at most 50, and 62 less those of the batch's count
  bool follows = false;  ///< the clusters' directions
};

/// Adds each row to its cluster, whose maxima must cover the whole batch.
struct Accumulate : Extent {
  Model model;
  Chunk chunk;
  const std::int64_t* labels;
  Summing summing;
  std::uint64_t salt;

  template <class Value, class Team>
  NEARCODE_SHARED void run(const Team& team, std::int64_t problem, std::int64_t item) const {
    const std::int64_t width = dimension;  // a local, which the sums cannot overwrite
    const std::int64_t cluster = problem * model.k + labels[problem * items + item];
    const auto* row = chunk.row<Value>(problem, item);
    const auto* centroid = model.centroid<Value>(cluster, width);
    const double scale = model.is_spherical ? inverse_length(sum_of_squares(team, row, width)) : 1;
    const auto difference = [&](std::int64_t i) {
      return std::fma(double{row[i]}, scale, -double{centroid[i]});
    };

    Tally& tally = model.tallies[cluster];
    const Bounds bounds(tally, model.is_spherical);
    const double weight = scale == 0 ? 0 : chunk.weight(item) * power_of_two(-bounds.weight);
    const double factor = weight * power_of_two(summing.bits - bounds.reach);
    std::int64_t side = 0;
    if (summing.follows) {
      const float* direction = model.directions + cluster * width;
      const double along = team.sum(width, 0.0, [&](double sum, std::int64_t i) {
        return AddProduct()(sum, difference(i), direction[i]);
      });
      side = along == 0 ? draw(salt + chunk.first + item, 2) : static_cast<std::int64_t>(along > 0);
      if (team.leads())
        team.add(&tally.spread, nearest_integer(factor * along * (along * power_of_two(-bounds.reach))));
    }
    if (team.leads()) team.add(&tally.weight, nearest_integer(weight * power_of_two(summing.bits)));
    std::int64_t* sums = model.sums + (2 * cluster + side) * width;
    team.each(width, [&](std::int64_t i) { team.add(sums + i, nearest_integer(difference(i) * factor)); });
  }
};

/// The shares of their old values that a cluster's sums keep at a step.
struct Decay {
  double mass = 0;
  double size = 0;  ///< and spread
  double pull = 0;
};

/// Moves each centroid, turns its direction, and clears what the step has added up.
struct Update : Extent {
  Model model;
  Summing summing;
  Decay decay;
  std::uint64_t* last_changes;  ///< for each problem; raised to `stamp` if a centroid changes
  std::uint64_t stamp;

  template <class Value, class Team>
  NEARCODE_SHARED void run(const Team& team, std::int64_t problem, std::int64_t item) const {
    const std::int64_t width = dimension;
    const std::int64_t cluster = problem * model.k + item;
    const Tally tally = model.tallies[cluster];
    Record record = model.records[cluster];
    team.meet();
    const auto* centroid = model.centroid<Value>(cluster, width);
    std::int64_t* behind = model.sums + 2 * cluster * width;
    std::int64_t* ahead = behind + width;

    const Bounds bounds(tally, model.is_spherical);
    const double reach = power_of_two(bounds.reach);
    const auto weighed = [&](std::int64_t sum) {
      return static_cast<double>(sum) * power_of_two(-summing.bits) * power_of_two(bounds.weight);
    };
    const double weight = weighed(tally.weight);
    record.mass = std::fma(record.mass, decay.mass, weight);
    const double share = weight > 0 ? weight / record.mass * reach : 0;
    const auto divisor = static_cast<double>(tally.weight);
    const bool has_changed = model.place<Value>(team, cluster, width, weight > 0, [&](std::int64_t i) {
      return std::fma(static_cast<double>(behind[i] + ahead[i]) / divisor, share, double{centroid[i]});
    });
    if (has_changed) team.raise(last_changes + problem, stamp);

    if (summing.follows) {
      float* direction = model.directions + cluster * width;
      const double kept = record.pull * decay.pull;
      const double unit = weighed(1) * reach;
      const auto turned = [&](std::int64_t i) {
        return std::fma(static_cast<double>(ahead[i] - behind[i]), unit, kept * direction[i]);
      };
      const double squares = team.sum(
          width, 0.0, [&](double sum, std::int64_t i) { return AddProduct()(sum, turned(i), turned(i)); });
      const double scale = inverse_length(squares);
      team.each(width, [&](std::int64_t i) { direction[i] = static_cast<float>(turned(i) * scale); });
      record.pull = std::sqrt(squares);

      // Rows that differ from their centroid only by its rounding leave nothing to split.
      const double rounding = sum_of_squares(team, centroid, width) * (model.is_float32 ? 0x1p-47 : 0x1p-102);
      const double spread = weighed(tally.spread) * (reach * reach);
      record.spread = std::fma(record.spread, decay.size, spread > weight * rounding ? spread : 0);
      record.size = std::fma(record.size, decay.size, weight);
    }
    team.each(width, [&](std::int64_t i) { behind[i] = ahead[i] = 0; });
    if (!team.leads()) return;
    model.tallies[cluster] = {};
    model.records[cluster] = record;
  }
};

/// The two nearest centroids of each centroid, itself among them, as a search with k = 2 lists them.
struct Pairs {
  std::int64_t* ids;
  double* keys;
};

/// Fills in as much of the pairs as `Appraise` reads, by trying every centroid.
struct FindPairs : Extent {
  Model model;
  Pairs pairs;

  template <class Value, class Team>
  NEARCODE_SHARED void run(const Team& team, std::int64_t problem, std::int64_t item) const {
    const std::int64_t first = problem * model.k;
    const auto* own = model.centroid<Value>(first + item, dimension);
    Neighbor nearest = no_neighbor();
    for (std::int32_t other = 0; other < model.k; ++other) {
      const double key = key_between(team, own, model.centroid<Value>(first + other, dimension), dimension,
                                     model.is_spherical);
      if (other != item && key < nearest.key) nearest = {key, other};
    }
    if (!team.leads()) return;
    pairs.ids[2 * (first + item)] = nearest.row;
    pairs.keys[2 * (first + item) + 1] = nearest.key;
  }
};

/// The upper halves of two float64 values, which have their order.
struct Appraisal {
  std::uint32_t cost;  ///< of removing the centroid; 0 if it has no rows
  std::uint32_t gain;  ///< from splitting the cluster: all its spread, as if it were two points
};

struct Appraise : Extent {
  Model model;
  Pairs pairs;
  Appraisal* appraisals;

  template <class Value, class Team>
  NEARCODE_SHARED void run(const Team& team, std::int64_t problem, std::int64_t item) const {
    if (!team.leads()) return;
    const std::int64_t first = problem * model.k;
    const auto partner_of = [&](std::int64_t code) {
      const std::int64_t* ids = pairs.ids + 2 * (first + code);
      return ids[0] == code ? ids[1] : ids[0];
    };
    const std::int64_t partner = partner_of(item);
    const Record& record = model.records[first + item];
    const double other_size = model.records[first + partner].size;
    // The cost of a merger with the partner, taken to be no smaller than this cluster, since it may go too.
    const double share = other_size > record.size ? other_size / (record.size + other_size) : 0.5;
    const double squared_distance = pairs.keys[2 * (first + item) + 1] * (model.is_spherical ? 2 : 1);
    // Of two centroids that are each other's partners, the larger stays, so no group loses all of its own.
    const bool is_larger = record.size > other_size || (record.size == other_size && item < partner);
    const bool stays = record.size > 0 && is_larger && partner_of(partner) == item;
    const auto upper_half = [](double value) {
      return static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(value) >> 32U);
    };
    appraisals[first + item] = {stays ? UINT32_MAX : upper_half(record.size * share * squared_distance),
                                upper_half(record.spread)};
  }
};

/// Clusters by their numbers among those of all problems.
struct Move {
  std::int64_t mover;
  std::int64_t host;
};

/// Puts each mover and its host a standard deviation to either side of where the host was.
struct Split : Extent {
  Model model;
  const Move* moves;

  template <class Value, class Team>
  NEARCODE_SHARED void run(const Team& team, std::int64_t /*problem*/, std::int64_t item) const {
    const Move move = moves[item];
    const Record record = model.records[move.host];
    team.meet();
    const auto* centroid = model.centroid<Value>(move.host, dimension);
    const float* direction = model.directions + move.host * dimension;
    const auto shift = [&](std::int64_t cluster, double distance) {
      model.place<Value>(team, cluster, dimension, true, [&](std::int64_t i) {
        return std::fma(double{direction[i]}, distance, double{centroid[i]});
      });
    };
    const double distance = record.size > 0 ? std::sqrt(record.spread / record.size) : 0;
    shift(move.mover, distance);
    shift(move.host, -distance);
    team.each(dimension, [&](std::int64_t i) {
      model.directions[move.mover * dimension + i] = model.directions[move.host * dimension + i] = 0;
    });
    if (!team.leads()) return;
    // Both are light, to find their places soon. The mover has no size, so it moves again if it wins no rows.
    model.records[move.mover] = {record.mass / 4, 0, 0, 0};
    model.records[move.host] = {record.mass / 4, record.size / 2, 0, 0};
  }
};

}  // namespace nearcode::kernels::kmeans
