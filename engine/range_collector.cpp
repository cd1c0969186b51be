#include "engine/range_collector.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "engine/cpu/workers.hpp"

namespace nearcode::engine {
namespace {

using kernels::Neighbor;

constexpr std::int64_t least_block = 4096;

/// In the units of Workers.
constexpr double cost_of_a_result = 400;

}  // namespace

Block RangeCollector::borrow(std::int64_t count) {
  const std::size_t bytes = std::bit_ceil(std::max(count, least_block) * sizeof(Neighbor));
  return memory_.borrow(bytes, bytes);
}

std::span<Neighbor> RangeCollector::reserve(std::int64_t count) {
  const std::lock_guard lock(mutex_);
  if (count > room_ - reserved_) throw Full();
  if (count > std::ssize(unused_)) {
    const Block& block = blocks_.emplace_back(borrow(std::max(count, reserved_)));
    unused_ = {block.data<Neighbor>(), block.size() / sizeof(Neighbor)};
  }
  reserved_ += count;
  return std::exchange(unused_, unused_.subspan(count)).first(count);
}

void RangeCollector::add(std::span<const Run> runs) {
  const std::lock_guard lock(mutex_);
  runs_.insert(runs_.end(), runs.begin(), runs.end());
}

RangeBatch RangeCollector::finish(std::int64_t queries, ThreadPool& threads) {
  RangeBatch batch{.offsets = std::vector<std::int64_t>(queries + 1), .neighbors = {}, .memory = {}};
  std::vector<std::int64_t>& offsets = batch.offsets;
  for (const Run& run : runs_) offsets[run.query + 1] += std::ssize(run.neighbors);
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  if (runs_.empty()) return batch;

  // A GPU that settles every query in one slice has laid the batch out already.
  const bool is_laid_out =
      blocks_.size() == 1 && std::ranges::all_of(runs_, [&](const Run& run) {
        return run.neighbors.data() == blocks_[0].data<Neighbor>() + offsets[run.query] &&
               std::ssize(run.neighbors) == offsets[run.query + 1] - offsets[run.query];
      });
  batch.memory = is_laid_out ? std::move(blocks_[0]) : borrow(reserved_);
  auto* neighbors = batch.memory.data<Neighbor>();
  batch.neighbors = {neighbors, static_cast<std::size_t>(reserved_)};
  if (is_laid_out) return batch;

  std::vector<std::int64_t> ends = offsets;
  std::vector<std::int64_t> places;
  std::vector<std::int64_t> in_several_runs;
  places.reserve(runs_.size());
  for (const auto& [query, found] : runs_) {
    places.push_back(std::exchange(ends[query], ends[query] + std::ssize(found)));
    if (places.back() > offsets[query] && ends[query] == offsets[query + 1]) in_several_runs.push_back(query);
  }
  const double run_cost =
      cost_of_a_result * static_cast<double>(reserved_) / static_cast<double>(runs_.size());
  cpu::Workers(threads).split(std::ssize(runs_), run_cost, [&](cpu::Range part, int) {
    for (std::int64_t i = part.first; i < part.end; ++i)
      std::ranges::copy(runs_[i].neighbors, neighbors + places[i]);
  });
  threads.for_each(std::ssize(in_several_runs), [&](std::int64_t index, int /*worker*/) {
    const std::int64_t query = in_several_runs[index];
    std::sort(neighbors + offsets[query], neighbors + offsets[query + 1]);
  });
  return batch;
}

}  // namespace nearcode::engine
