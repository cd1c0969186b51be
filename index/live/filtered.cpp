#include "index/live/filtered.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "engine/segments.hpp"
#include "index/checks.hpp"

namespace nearcode::live {
namespace {

constexpr std::int64_t most_staged_ids = 1 << 22;

/// Gives `use` the list where the site can read it. A GPU reads a host's list from pinned pieces.
template <class Use>
void on_site(const engine::Site& site, const char* what, const Integers& list, const Use& use) {
  if (!site.device().is_cuda())
    return use(HostIntegers(site.context(), what, list).values().data(), list.size);
  check_integers(site.context(), what, list);
  checks::reachable(what, list.device, site.device());
  if (list.size == 0) return;
  if (list.device.is_cuda()) return use(list.data, list.size);
  const std::int64_t step = std::min(list.size, most_staged_ids);
  const std::size_t bytes = step * sizeof *list.data;
  const engine::Block piece = site.staging_pool().borrow(bytes, bytes);
  for (std::int64_t first = 0; first < list.size; first += step) {
    const engine::Site::Guard guard(site);
    const std::int64_t count = std::min(step, list.size - first);
    site.copy(list.data + first, Device::cpu(), piece.data<std::int64_t>(), Device::cpu(), count);
    use(piece.data<std::int64_t>(), count);
  }
}

std::int64_t rows_of(const Filtered::Target& target) { return target.body->host_ids().count; }

}  // namespace

Filtered::Filtered(const Context& context, const Snapshot& snapshot, const Filter& filter,
                   const Probing& probing)
    : site_(context, snapshot.device), snapshot_(snapshot), probing_(probing) {
  for (const Segment& segment : snapshot.segments)
    targets_.push_back({&segment.body(), segment.mask(), nullptr});
  const bool is_empty = snapshot.size() == 0;
  if (filter.labels) {
    if (!snapshot.has_labels && !is_empty)
      throw InvalidInput("the queries have labels but the index's rows have none to match them with");
    labels_.emplace(context, "labels", *filter.labels);
  }
  if (is_empty) {
    targets_.resize(1);
    return;
  }
  if (filter.allow || filter.deny) mark(filter);
  const Target first = targets_.front();
  std::erase_if(targets_, [](const Target& target) { return target.mask.bits && target.mask.count == 0; });
  if (targets_.empty()) targets_.push_back(first);
  if (labels_) {
    const engine::Site home(context, snapshot.quantizer ? Device::cpu() : snapshot.device);
    for (Target& target : targets_) target.groups = &target.body->groups(home);
  }
}

void Filtered::mark(const Filter& filter) {
  // One array holds each segment's change in the number of rows that pass, and then all their bits.
  std::array<int, kernels::most_segments> changes = {};
  std::vector<std::int64_t> starts = {std::ssize(changes)};
  for (const Target& target : targets_) starts.push_back(starts.back() + engine::mask_words(rows_of(target)));
  bits_ = site_.array<std::uint32_t>(starts.back(), "a filter");
  int* site_changes = reinterpret_cast<int*>(bits_.data());
  const engine::Site::Guard guard(site_);

  site_.fill_bytes(bits_.data(), 0, (filter.allow ? starts.back() : starts.front()) * sizeof(int));
  for (std::size_t i = 0; i < targets_.size() && !filter.allow; ++i) {
    const std::int64_t words = starts[i + 1] - starts[i];
    if (targets_[i].mask.bits == nullptr) {
      site_.fill_bytes(bits_.data() + starts[i], 0xff, words * sizeof(std::uint32_t));
    } else {
      site_.copy(targets_[i].mask.bits, site_.device(), bits_.data() + starts[i], site_.device(), words);
    }
  }
  const auto apply = [&](const char* what, const Integers& list, bool sets) {
    on_site(site_, what, list, [&](const std::int64_t* ids, std::int64_t count) {
      for (std::size_t i = 0; i < targets_.size(); ++i) {
        engine::mark_ids(
            site_,
            {ids, count, targets_[i].body->site_ids(), targets_[i].mask.bits, bits_.data() + starts[i], sets},
            site_changes + i);
      }
    });
  };
  if (filter.allow) apply("allowed ids", *filter.allow, true);
  if (filter.deny) apply("denied ids", *filter.deny, false);

  site_.copy(site_changes, site_.device(), changes.data(), Device::cpu(), std::ssize(targets_));
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    engine::Mask& mask = targets_[i].mask;
    const std::int64_t live = mask.bits == nullptr ? rows_of(targets_[i]) : mask.count;
    const std::int64_t passing = (filter.allow ? 0 : live) + changes.at(i);
    if (passing < live) mask = {bits_.data() + starts[i], passing};
  }
}

bool is_plain(std::span<const Filtered::Target> targets) {
  const kernels::IdView ids = targets.front().body->host_ids();
  return targets.size() == 1 && ids.array == nullptr && ids.first == 0;
}

engine::Filter Filtered::filter_of(const Target& target, std::int64_t first_query) const {
  return {target.mask, target.groups,
          target.groups == nullptr ? nullptr : labels_->values().data() + first_query};
}

void Filtered::require_labels(std::int64_t queries, bool are_all) const {
  const std::int64_t labels = labels_ ? std::ssize(labels_->values()) : queries;
  if (labels < queries || (are_all && labels > queries)) {
    throw InvalidInput(fmt::format("there are {} labels for {}{} queries; expected one for each", labels,
                                   are_all ? "" : "at least ", queries));
  }
}

}  // namespace nearcode::live
