#include "index/live/segment.hpp"

#include <algorithm>
#include <numeric>

namespace nearcode::live {
namespace {

constexpr std::int32_t ids_between_fences = 32;

/// Empty for the CPU, which reads the host's array.
template <class T>
engine::Array<T> copy_for_gpu(const engine::Site& site, const T* values, std::int64_t count,
                              const char* purpose) {
  return site.device().is_cuda() ? site.copy_of(values, Device::cpu(), count, purpose) : engine::Array<T>();
}

}  // namespace

void SortedIds::append(const kernels::IdView& ids, std::int32_t first, std::int32_t count) {
  if (count == 0) return;
  if (count_ == 0) first_ = ids.at(first);
  if (ids.at(first + count - 1) - first_ != count_ + count - 1) {
    const auto count_up = [&](std::int64_t from, std::int32_t size) {
      array_.resize(array_.size() + size);
      std::iota(array_.end() - size, array_.end(), from);
    };
    if (array_.empty()) {
      array_.reserve(most_);
      count_up(first_, count_);
    }
    if (ids.array == nullptr) {
      count_up(ids.at(first), count);
    } else {
      array_.insert(array_.end(), ids.array + first, ids.array + first + count);
    }
  }
  count_ += count;
}

Body::Body(const Context& context, std::unique_ptr<engine::Backend> backend,
           std::shared_ptr<const void> storage, SortedIds ids, std::vector<std::int64_t> labels,
           std::shared_ptr<const lists::Listing> listing)
    : storage_(std::move(storage)),
      listing_(std::move(listing)),
      backend_(std::move(backend)),
      ids_(std::move(ids)),
      labels_(std::move(labels)) {
  const kernels::IdView view = ids_.view();
  if (view.array == nullptr) return;
  gpu_ids_ = copy_for_gpu(engine::Site(context, backend_->device()), view.array, view.count, "the ids");
  if (view.count < ids_between_fences) return;
  for (std::int32_t row = 0; row < view.count; row += ids_between_fences) fences_.push_back(view.array[row]);
}

void Body::find(std::span<const std::int64_t> ids, std::int32_t* rows) const {
  const kernels::IdView view = ids_.view();
  const auto size = static_cast<int>(ids.size());
  if (fences_.empty()) return view.find(ids.data(), size, rows);
  const kernels::IdView fences{fences_.data(), 0, static_cast<std::int32_t>(fences_.size())};
  std::fill_n(rows, size, 0);
  fences.narrow(fences.count, ids.data(), size, rows);
  for (std::int32_t& row : std::span(rows, size)) {
    row = std::min(row * ids_between_fences, view.count - ids_between_fences);
    __builtin_prefetch(view.array + row + ids_between_fences / 2);
  }
  view.find_within(ids_between_fences, ids.data(), size, rows);
}

kernels::IdView Body::site_ids() const {
  kernels::IdView view = ids_.view();
  if (gpu_ids_.size() > 0) view.array = gpu_ids_.data();
  return view;
}

const engine::Labels& Body::groups(const engine::Site& site) const {
  const std::lock_guard lock(groups_mutex_.get());
  if (!groups_) groups_ = std::make_unique<engine::Labels>(site, labels_);
  return *groups_;
}

const Outline& Body::outline(const Context& context) const {
  const std::lock_guard lock(outline_mutex_.get());
  if (!outline_) outline_.emplace(context, backend_->rows(), backend_->shape().metric);
  return *outline_;
}

engine::Mask Segment::mask() const {
  if (!live_) return {};
  return {live_->gpu_bits.size() > 0 ? live_->gpu_bits.data() : live_->bits.data(), live_->count};
}

std::vector<std::int32_t> Segment::find(std::span<const std::int64_t> ids) const {
  constexpr std::size_t step = 256;
  std::vector<std::int32_t> rows(ids.size());
  for (std::size_t first = 0; first < ids.size(); first += step)
    body_->find(ids.subspan(first, std::min(step, ids.size() - first)), &rows[first]);
  for (std::int32_t& row : rows) row = kernels::is_live(host_bits(), row) ? row : -1;
  return rows;
}

Segment Segment::without(const engine::Site& site, std::span<const std::int64_t> ids) const {
  std::vector<std::int32_t> rows = find(ids);
  std::erase(rows, -1);
  if (rows.empty()) return *this;

  const auto live = std::make_shared<Live>();
  live->bits = live_ ? live_->bits : std::vector<std::uint32_t>(engine::mask_words(stored()), ~0U);
  live->count = size();
  for (const std::int32_t row : rows) {
    if (kernels::is_live(live->bits.data(), row)) --live->count;  // an id may be listed twice
    live->bits[row / kernels::mask_word_rows] &= ~kernels::bit_of(row);
  }
  live->gpu_bits = copy_for_gpu(site, live->bits.data(), std::ssize(live->bits), "a mask of removed rows");
  Segment smaller = *this;
  smaller.live_ = live;
  return smaller;
}

}  // namespace nearcode::live
