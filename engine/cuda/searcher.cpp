// The pipeline's stages over all the rows of a GPU's index.
#include <algorithm>
#include <cstddef>

#include "engine/copy.hpp"
#include "engine/cuda/batch_searcher.hpp"
#include "engine/cuda/screen.hpp"
#include "engine/range_collector.hpp"

namespace nearcode::engine::cuda {
namespace {

/// With fewer queries than this, a screen of codes is quicker than the link that streams them.
constexpr std::int64_t queries_for_the_link = 16'384;

/// The exhaustive pass looks for cancellation after about this many products.
constexpr std::int64_t products_between_polls = std::int64_t{1} << 36U;

class GpuSearcher final : public BatchSearcher {
 public:
  GpuSearcher(const GpuRows& rows, const Context& context, const Job& job)
      : BatchSearcher(rows, rows.stored(), context, job), rows_(rows), range_(job.scope.range) {
    packed_for(job.passes.front());  // its home decides the layout, and it gets its room before the scratch
    const PassLayout first = layout_of(job.passes.front());
    const PassLayout last = layout_of(job.passes.back());
    const std::size_t last_bytes = last.least_bytes(1);
    borrow_scratch([&](std::int64_t queries) { return std::max(first.least_bytes(queries), last_bytes); },
                   [&](std::int64_t queries) {
                     return std::max(first.ample_bytes(queries),
                                     std::min(last.ample_bytes(queries), spare_scratch));
                   });
  }

  std::int64_t start_pass(const Pass& pass) override {
    pass_ = pass;
    packed_ = packed_for(pass);
    layout_ = layout_of(pass);

    if (uses_codes(pass.precision) && packed_ == nullptr) return 0;
    const std::int64_t countable = INT32_MAX / (range_ == nullptr ? 1 : pass.capacity + 1);  // of its finds
    return std::min(countable,
                    begin_pass([&](std::int64_t queries) { return layout_.least_bytes(queries); }));
  }

  [[nodiscard]] std::int64_t worthwhile_slice() const override {
    return packed_ != nullptr && layout_.is_streamed() ? queries_for_the_link : 1;
  }

  void prepare(Slice slice) override {
    guard_.mark_busy();
    slice_ = layout_.carve(slice, pass_memory(), pass_room());
    is_fused_ = pass_.route == Route::wgmma && pass_.method == Method::nearest && !layout_.is_streamed() &&
                batch_.selection.mask == nullptr &&
                gpu::suits_assign_wgmma(queue_, batch_, slice.count, stored_, rows_.frame().frame);
    if (!is_fused_) gpu::prepare(queue_, batch_, slice_.slots, rows_.frame());
  }

  void threshold() override {
    if (pass_.sample.rank == 0) return;
    sweep(layout_.sample_sweep(slice_.slots.count));
    gpu::raise_thresholds(queue_, slice_.slots, static_cast<int>(pass_.sample.rank));
  }

  void screen() override {
    if (is_fused_) return gpu::assign_wgmma(queue_, batch_, slice_.slots, stored_, rows_.frame(), *packed_);
    sweep(layout_.full_sweep());
  }

  void verify() override {
    if (is_fused_) return;
    const gpu::Slots& slots = slice_.slots;
    const std::int32_t* order = packed_ == nullptr ? nullptr : packed_->order;
    const bool many_want_one =
        batch_.k == 1 && batch_.open == nullptr && slots.count >= 8192 && pass_.sample.stride > 1;
    if (range_ != nullptr) {
      verify_range(0, slots.count, order);
    } else if (pass_.method == Method::nearest || many_want_one) {
      gpu::verify_nearest(queue_, batch_, slots, stored_, order);
    } else {
      verify_top(slots, slice_.entries, order);
    }
  }

  void exhaust() override {
    const std::int64_t rows = batch_.k == 0 && range_ == nullptr ? 0 : layout_.columns();
    Feed feed(*station_, queue_.stream, slice_.buffers);
    const std::int64_t rows_between_polls =
        products_between_polls / (slice_.slots.count * (rows_.shape().dimension + 64));
    for (std::int64_t first = 0, polled_at = 0; first < rows; first += slice_.chunk) {
      if (first - polled_at > rows_between_polls) {
        guard_.wait();
        context_.throw_if_cancelled();
        guard_.mark_busy();
        polled_at = first;
      }
      const gpu::KeyMatrix matrix{slice_.keys, static_cast<int>(first),
                                  static_cast<int>(std::min(slice_.chunk, rows - first))};
      gpu::compute_keys(queue_, batch_, slice_.slots, feed.bring(stored_, first, matrix.row_count), matrix);
      if (range_ == nullptr) {
        gpu::merge_keys(queue_, batch_, slice_.slots, matrix, slice_.entries);
      } else {
        collect(count_finds([&] { gpu::find_keys(queue_, batch_, slice_.slots, matrix, slice_.finds); }));
      }
    }
    if (range_ == nullptr) gpu::deliver(queue_, batch_, slice_.slots, stored_.metric, slice_.entries);
  }

 private:
  /// Makes the copy that a pass sweeps, if it needs one that is not there yet.
  const gpu::PackedRows* packed_for(const Pass& pass) {
    return uses_codes(pass.precision) ? rows_.packed(pass.precision, queue_) : nullptr;
  }

  [[nodiscard]] PassLayout layout_of(const Pass& pass) const {
    return {rows_, pass, job_.k, gpu_.processors, job_.scope};
  }

  void fetch(void* to, const void* from, std::size_t bytes) {
    guard_.mark_busy();
    gpu::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue_.stream), "to copy memory");
    guard_.wait();
  }

  /// Calls `launch`, whose kernel adds to the slice's finds, and returns how many it found.
  template <class Launch>
  std::int64_t count_finds(const Launch& launch) {
    guard_.mark_busy();
    gpu::check(cudaMemsetAsync(slice_.finds.count, 0, sizeof(int), queue_.stream), "to clear memory");
    launch();
    fetch(&batch_.signals->count, slice_.finds.count, sizeof(int));
    return batch_.signals->count;
  }

  /// For `count` slots from `first`, or for parts of them if they find too many.
  void verify_range(int first, int count, const std::int32_t* order) {
    const std::int64_t found = count_finds(
        [&] { gpu::verify_range(queue_, batch_, slice_.slots, first, count, stored_, order, slice_.finds); });
    if (found <= slice_.finds.room) return collect(found);
    const auto step = static_cast<int>(std::max<std::int64_t>(1, count * slice_.finds.room / (2 * found)));
    for (int done = 0; done < count; done += step)
      verify_range(first + done, std::min(step, count - done), order);
  }

  /// Sorts the finds, and hands each query's to the collector.
  void collect(std::int64_t count) {
    using kernels::Neighbor;
    static_assert(sizeof(gpu::Entry) == sizeof(Neighbor) &&
                  offsetof(gpu::Entry, row) == offsetof(Neighbor, row));
    if (count == 0) return;
    const std::span<Neighbor> found = range_->reserve(count);
    guard_.mark_busy();
    gpu::Slots as_one;
    as_one.count = 1;
    gpu::sort_entries(queue_, as_one, {slice_.finds.entries, count, slice_.finds.sort_space});
    fetch(found.data(), slice_.finds.entries, found.size_bytes());
    const auto* entries = reinterpret_cast<const gpu::Entry*>(found.data());
    std::vector<RangeCollector::Run> runs;
    runs.reserve(std::min<std::int64_t>(count, slice_.slots.count));
    for (std::int64_t first = 0, end = 0; first < count; first = end) {
      while (end < count && entries[end].slot == entries[first].slot) ++end;
      runs.push_back({first_query_ + entries[first].slot, found.subspan(first, end - first)});
    }
    range_->add(runs);
  }

  void sweep(const gpu::Sweep& sweep) const {
    Screen{pass_.route, queue_, *station_, batch_, slice_, stored_, packed_}.run(sweep);
  }

  const GpuRows& rows_;
  RangeCollector* const range_;
  Pass pass_;
  PassLayout layout_;
  const gpu::PackedRows* packed_ = nullptr;
  PassLayout::Scratch slice_;
  bool is_fused_ = false;  ///< one kernel prepares, screens and verifies the slice
};

}  // namespace

std::unique_ptr<Searcher> GpuRows::searcher(const Context& context, const Job& job) const {
  return std::make_unique<GpuSearcher>(*this, context, job);
}

}  // namespace nearcode::engine::cuda
