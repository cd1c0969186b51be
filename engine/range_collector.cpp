#include "engine/range_collector.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace nearcode::engine {

void RangeCollector::make_room(std::int64_t count) {
  if (count > room_ - std::ssize(neighbors_)) throw Full();
  const std::size_t needed = neighbors_.size() + count;
  if (needed > neighbors_.capacity()) neighbors_.reserve(std::max(needed, 2 * neighbors_.size()));
}

RangeBatch RangeCollector::finish(std::int64_t queries, ThreadPool& threads) {
  RangeBatch batch{.offsets = std::vector<std::int64_t>(queries + 1), .neighbors = {}};
  std::vector<std::int64_t>& offsets = batch.offsets;
  for (const Run& run : runs_) offsets[run.query + 1] += run.count;
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  if (std::ranges::adjacent_find(runs_, std::greater_equal(), &Run::query) == runs_.end()) {
    batch.neighbors = std::move(neighbors_);
    return batch;
  }

  batch.neighbors.resize(neighbors_.size());
  const auto neighbors_at = [&](std::int64_t offset) { return batch.neighbors.begin() + offset; };
  std::vector<std::int64_t> ends = offsets;
  std::vector<std::int64_t> in_several_runs;
  auto from = neighbors_.begin();
  for (const Run& run : runs_) {
    std::int64_t& end = ends[run.query];
    std::copy_n(from, run.count, neighbors_at(end));
    if (end > offsets[run.query] && end + run.count == offsets[run.query + 1])
      in_several_runs.push_back(run.query);
    from += run.count;
    end += run.count;
  }
  threads.for_each(std::ssize(in_several_runs), [&](std::int64_t index, int /*worker*/) {
    const std::int64_t query = in_several_runs[index];
    std::sort(neighbors_at(offsets[query]), neighbors_at(offsets[query + 1]));
  });
  return batch;
}

}  // namespace nearcode::engine
