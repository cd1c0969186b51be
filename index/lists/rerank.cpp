#include "index/lists/rerank.hpp"

#include <algorithm>
#include <array>

#include "engine/copy.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/resources.hpp"
#include "kernels/cpu/kernels.hpp"

namespace nearcode::lists {
namespace {

/// Rows are widened this many at a time, while those of the next groups are on their way from memory.
constexpr std::int64_t group = 4;
constexpr std::int64_t rows_ahead = 2 * group;
constexpr std::size_t cache_line = 64;
constexpr std::size_t most_prefetched = 16 * cache_line;

/// For one thread.
class Rescorer {
 public:
  Rescorer(const live::Snapshot& snapshot, std::int64_t most)
      : snapshot_(snapshot),
        kernels_(kernels::cpu::best_kernels()),
        length_(kernels::cpu::widened_length(snapshot.dimension)),
        values_((1 + group) * length_),
        found_(most),
        places_(most),
        candidates_(most) {}

  std::span<Candidate> run(const Vectors& queries, std::int64_t query, const std::int64_t* ids) {
    const std::int64_t count = std::find(ids, ids + places_.size(), -1) - ids;
    locate(ids, count);
    for (std::int64_t i = 0; i < std::min(count, rows_ahead); ++i) prefetch(places_[i]);
    const Metric metric = snapshot_.options.metric;
    std::array<double, 1 + group> squares = {};
    const auto widen = [&](const Vectors& vectors, std::int64_t row, std::int64_t slot) {
      kernels_.widen(vectors, row, &values_[slot * length_]);
      if (metric == Metric::cosine) squares[slot] = kernels_.squares(&values_[slot * length_], length_);
    };
    widen(queries, query, 0);
    for (std::int64_t first = 0; first < count; first += group) {
      const std::int64_t size = std::min(group, count - first);
      for (std::int64_t i = 0; i < size; ++i) {
        if (first + i + rows_ahead < count) prefetch(places_[first + i + rows_ahead]);
        widen(*places_[first + i].rows, places_[first + i].row, 1 + i);
      }
      std::array<double, group> keys = {};
      kernels_.keys(metric, {values_.data(), squares.data()}, {&values_[length_], &squares[1]}, size, length_,
                    keys.data());
      for (std::int64_t i = 0; i < size; ++i) candidates_[first + i] = {keys[i], ids[first + i]};
    }
    return {candidates_.data(), static_cast<std::size_t>(count)};
  }

 private:
  struct Place {
    const Vectors* rows;
    std::int32_t row;
  };

  static void prefetch(const Place& place) {
    const auto* row = static_cast<const char*>(place.rows->slice(place.row, 1).data);
    const std::size_t bytes = std::min(most_prefetched, engine::row_bytes(*place.rows));
    for (std::size_t offset = 0; offset < bytes; offset += cache_line) __builtin_prefetch(row + offset);
    __builtin_prefetch(row + bytes - 1);
  }

  void locate(const std::int64_t* ids, std::int64_t count) {
    for (const live::Segment& segment : snapshot_.segments) {
      segment.body().host_ids().find(ids, static_cast<int>(count), found_.data());
      for (std::int64_t i = 0; i < count; ++i) {
        if (kernels::is_live(segment.host_bits(), found_[i]))
          places_[i] = {&segment.body().listing().rows.view, found_[i]};
      }
    }
  }

  const live::Snapshot& snapshot_;
  const kernels::cpu::Kernels& kernels_;
  const std::int64_t length_;
  std::vector<double> values_;  ///< the widened query, and then a group of rows
  std::vector<std::int32_t> found_;
  std::vector<Place> places_;
  std::vector<Candidate> candidates_;
};

}  // namespace

void rescore(const Context& context, const live::Snapshot& snapshot, const Vectors& queries,
             const Results& candidates, const TakeCandidates& take) {
  const Held here = queries.device.is_cuda() ? copied(Site(context, Device::cpu()), queries) : Held{queries};
  const auto cost = static_cast<double>(candidates.k * (30 * snapshot.dimension + 3000));
  engine::cpu::Workers(context.resources().threads)
      .split(queries.rows, cost, [&](engine::cpu::Range part, int /*worker*/) {
        context.throw_if_cancelled();
        Rescorer rescorer(snapshot, candidates.k);
        for (std::int64_t query = part.first; query < part.end; ++query)
          take(query, rescorer.run(here.view, query, candidates.ids + query * candidates.k));
      });
}

void rerank(const Context& context, const live::Snapshot& snapshot, const Vectors& queries,
            const Results& candidates, const Results& results) {
  const bool is_staged = results.device.is_cuda();
  const Site host(context, Device::cpu());
  const HeldResults staging(host, is_staged ? results.queries : 0, results.k, results.distance_type);
  const Results& to = is_staged ? staging.view() : results;
  rescore(context, snapshot, queries, candidates, [&](std::int64_t query, std::span<Candidate> found) {
    const std::int64_t count = std::min(to.k, std::ssize(found));
    std::partial_sort(found.begin(), found.begin() + count, found.end());
    for (std::int64_t rank = 0; rank < to.k; ++rank) {
      const Candidate next = rank < count ? found[rank] : Candidate{HUGE_VAL, -1};
      kernels::write_result(to, snapshot.options.metric, query, rank, {next.key, 0});
      to.ids[query * to.k + rank] = next.id;
    }
  });
  if (is_staged) host.copy(to, results);
}

}  // namespace nearcode::lists
