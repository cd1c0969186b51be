// The pipeline's stages on a GPU. Each queues kernels; the only waits are at the end of a pass and of a
// batch, and where a range search fetches what it has found.
#include <algorithm>
#include <bit>

#include "engine/copy.hpp"
#include "engine/cuda/screen.hpp"
#include "engine/cuda/transfer.hpp"
#include "engine/range_collector.hpp"
#include "kernels/cuda/selection.hpp"

namespace nearcode::engine::cuda {
namespace {

constexpr std::int64_t longest_batch = 1 << 22;

/// What a search takes of a generous budget at most, and what it sets aside for passes that it may not need.
constexpr std::size_t ample_scratch = std::size_t{2} << 30U;
constexpr std::size_t spare_scratch = 64U << 20U;

/// With fewer queries than this, a screen of codes is quicker than the link that streams them.
constexpr std::int64_t queries_for_the_link = 16'384;

/// The exhaustive pass looks for cancellation after about this many products.
constexpr std::int64_t products_between_polls = std::int64_t{1} << 36U;

/// What a range search finds comes to the host in pieces of this many.
constexpr std::int64_t finds_in_a_piece = 1 << 19;

class GpuSearcher final : public Searcher {
 public:
  GpuSearcher(const GpuRows& rows, const Context& context, const Job& job)
      : context_(context),
        rows_(rows),
        job_(job),
        range_(job.scope.range),
        stored_(rows.stored()),
        gpu_(Gpu::of(context, rows.device().ordinal)),
        scope_(rows.device().ordinal),
        station_(gpu_.borrow_station()),
        queue_{job.lanes > 1 ? station_->stream() : context.stream(), gpu_.processors,
               rows.shape().route == Route::wgmma},
        transfer_(context, gpu_, queue_.stream),
        guard_(queue_.stream) {
    if (job.scope.before_root) stored_.metric = kernels::without_root(stored_.metric);
    packed_for(job.passes.front());  // its home decides the layout, and it gets its room before the scratch
    const PassLayout first = layout_of(job.passes.front());
    const PassLayout last = layout_of(job.passes.back());
    const std::size_t last_bytes = last.least_bytes(1);
    const auto batch_bytes = [&](std::int64_t queries) { return BatchScratch(job, queries, nullptr).bytes; };
    const auto least = [&](std::int64_t queries) {
      return batch_bytes(queries) + std::max(first.least_bytes(queries), last_bytes);
    };
    const std::int64_t queries = std::min(job.queries.rows, longest_batch);
    const std::size_t wanted =
        batch_bytes(queries) +
        std::max(first.ample_bytes(queries), std::min(last.ample_bytes(queries), spare_scratch));
    scratch_ = gpu_.memory->borrow(least(1), std::min(wanted, ample_scratch), job.lanes);
    batch_capacity_ = most_that_fit(queries, scratch_.size(), least);
    batch_scratch_ = BatchScratch(job, batch_capacity_, scratch_.data());
  }

  [[nodiscard]] std::int64_t batch_capacity() const override { return batch_capacity_; }

  void start_batch(const Vectors& queries, const Results& results, std::int64_t first) override {
    guard_.mark_busy();
    if (queries.device.is_cuda()) check_on_device("queries", queries.data, queries.device);
    if (results.device.is_cuda() && range_ == nullptr) {
      check_on_device("ids", results.ids, results.device);
      check_on_device("distances", results.distances, results.device);
    }
    const BatchScratch& scratch = batch_scratch_;
    destination_ = results;
    batch_ = {.queries = queries,
              .results =
                  scratch.results == nullptr ? results : results_in(scratch.results, results, rows_.device()),
              .k = static_cast<int>(job_.k),
              .statuses = scratch.statuses,
              .bars = scratch.bars,
              .signals = station_->signals(),
              .selection = job_.scope.selection.from_query(first),
              .limit = range_ == nullptr ? HUGE_VAL : range_->limit()};
    first_query_ = first;
    open_ = queries.rows;
    if (scratch.dense_queries != nullptr) {
      transfer_.to_device(queries, scratch.dense_queries);
      batch_.queries = {scratch.dense_queries, queries.type, queries.rows, queries.dimension, rows_.device()};
    }
    if (scratch.widened_queries != nullptr) {
      gpu::gather(queue_, batch_.queries, scratch.widened_queries, ElementType::float32);
      batch_.queries = {scratch.widened_queries, ElementType::float32, queries.rows, queries.dimension,
                        rows_.device()};
    }
  }

  std::int64_t start_pass(const Pass& pass) override {
    pass_ = pass;
    packed_ = packed_for(pass);
    layout_ = layout_of(pass);
    *batch_.signals = {};
    if (uses_codes(pass.precision) && packed_ == nullptr) return 0;
    return most_that_fit(open_, pass_room(),
                         [&](std::int64_t queries) { return layout_.least_bytes(queries); });
  }

  [[nodiscard]] std::int64_t worthwhile_slice() const override {
    return packed_ != nullptr && layout_.is_streamed() ? queries_for_the_link : 1;
  }

  void prepare(Slice slice) override {
    guard_.mark_busy();
    slice_ = layout_.carve(slice, scratch_.data() + batch_scratch_.bytes, pass_room());
    is_fused_ = pass_.route == Route::wgmma && pass_.method == Method::nearest && !layout_.is_streamed() &&
                batch_.selection.mask == nullptr &&
                gpu::suits_assign_wgmma(queue_, batch_, slice.count, stored_, rows_.frame().frame);
    if (range_ != nullptr) forget_finds();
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
      gpu::verify_range(queue_, batch_, slots, stored_, order, finds());
      collect_finds();
    } else if (pass_.method == Method::nearest || many_want_one) {
      gpu::verify_nearest(queue_, batch_, slots, stored_, order);
    } else if (slice_.entries.width == 0) {
      gpu::verify_best(queue_, batch_, slots, stored_, order);
    } else {
      gpu::verify_all(queue_, batch_, slots, stored_, order, slice_.entries);
      gpu::sort_entries(queue_, slots, slice_.entries);
      gpu::deliver(queue_, batch_, slots, stored_.metric, slice_.entries);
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
        gpu::find_keys(queue_, batch_, slice_.slots, matrix, finds());
        collect_finds();
        forget_finds();
      }
    }
    if (range_ == nullptr) gpu::deliver(queue_, batch_, slice_.slots, stored_.metric, slice_.entries);
  }

  Progress finish_pass() override {
    guard_.wait();
    if (batch_.signals->any_bad != 0) {
      list(gpu::Status::bad);
      std::int32_t first = 0;
      transfer_.to_host(Vectors(batch_scratch_.open, ElementType::uint8, 1, sizeof first, rows_.device()),
                        &first);
      return {.bad_query = first};
    }
    open_ = batch_.signals->any_open == 0 ? 0 : list(gpu::Status::open);
    batch_.open = batch_scratch_.open;
    return {.open = open_};
  }

  void finish_batch() override {
    if (batch_scratch_.results != nullptr) transfer_.to_host(batch_.results, destination_);
  }

 private:
  /// Makes the copy that a pass sweeps, if it needs one that is not there yet.
  const gpu::PackedRows* packed_for(const Pass& pass) {
    return uses_codes(pass.precision) ? rows_.packed(pass.precision, queue_) : nullptr;
  }

  [[nodiscard]] PassLayout layout_of(const Pass& pass) const {
    return {rows_, pass, job_.k, gpu_.processors, job_.scope};
  }
  [[nodiscard]] std::size_t pass_room() const { return scratch_.size() - batch_scratch_.bytes; }

  /// Puts the queries with `status` in the open list, and returns how many they are.
  std::int64_t list(gpu::Status status) {
    guard_.mark_busy();
    gpu::select_status(queue_, batch_, status, batch_scratch_.open, batch_scratch_.select_space);
    guard_.wait();
    return batch_.signals->count;
  }

  [[nodiscard]] gpu::Finds finds() const { return {slice_.entries.data, slice_.find_count}; }

  void forget_finds() {
    guard_.mark_busy();
    gpu::check(cudaMemsetAsync(slice_.find_count, 0, sizeof(int), queue_.stream), "to clear memory");
  }

  void fetch(void* to, const void* from, std::size_t bytes) {
    guard_.mark_busy();
    gpu::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue_.stream), "to copy memory");
    guard_.wait();
  }

  /// Sorts the finds, and hands each query's to the collector.
  void collect_finds() {
    fetch(&batch_.signals->count, slice_.find_count, sizeof(int));
    gpu::Entries sorted = slice_.entries;
    sorted.width = batch_.signals->count;
    if (sorted.width == 0) return;
    guard_.mark_busy();
    gpu::Slots as_one;
    as_one.count = 1;
    gpu::sort_entries(queue_, as_one, sorted);
    range_->expect(sorted.width);
    const std::size_t bytes = std::bit_ceil(std::min(sorted.width, finds_in_a_piece) * sizeof(gpu::Entry));
    const Block pinned = gpu_.pinned->borrow(bytes, bytes);
    for (std::int64_t first = 0; first < sorted.width; first += finds_in_a_piece) {
      std::span piece(pinned.data<gpu::Entry>(), std::min(finds_in_a_piece, sorted.width - first));
      fetch(piece.data(), sorted.data + first, piece.size_bytes());
      while (!piece.empty()) {
        const std::int32_t query = piece.front().slot;
        const auto end =
            std::ranges::find_if(piece, [&](const gpu::Entry& entry) { return entry.slot != query; });
        range_->add(first_query_ + query, std::span(piece.begin(), end));
        piece = {end, piece.end()};
      }
    }
  }

  void sweep(const gpu::Sweep& sweep) const {
    Screen{pass_.route, queue_, *station_, batch_, slice_, stored_, packed_}.run(sweep);
  }

  const Context& context_;
  const GpuRows& rows_;
  const Job& job_;
  RangeCollector* const range_;
  gpu::StoredRows stored_;  ///< with the metric whose distances the results have
  Gpu& gpu_;
  const DeviceScope scope_;
  const Gpu::BorrowedStation station_;
  const gpu::Queue queue_;
  Block scratch_;
  Transfer transfer_;
  StreamGuard guard_;

  std::int64_t batch_capacity_ = 0;
  BatchScratch batch_scratch_;
  gpu::Batch batch_;
  Results destination_;
  std::int64_t first_query_ = 0;
  std::int64_t open_ = 0;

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
