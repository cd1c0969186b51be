// The pipeline's stages over the lists of a GPU's index. Every pass screens in float16, and chooses the
// probes anew. The last has room for every row that a query probes, and so settles all.
#include <algorithm>

#include "engine/cuda/batch_searcher.hpp"
#include "engine/cuda/list_rows.hpp"

namespace nearcode::engine::cuda {
namespace {

/// Pairs are counted in 32 bits.
constexpr std::int64_t most_pairs = 1 << 30;

/// `prepare` takes whole blocks of this many slots.
constexpr std::int64_t slot_block = 16;

/// The arrays of one slice.
struct ListScratch {
  gpu::Slots slots;
  gpu::Entries entries;
  gpu::Probing probing;
  std::size_t counter_bytes = 0;  ///< from `probing.of_probes.totals` on, which are cleared together
  std::size_t bytes = 0;
};

class ListSearcher final : public BatchSearcher {
 public:
  ListSearcher(const GpuLists& index, const Context& context, const Job& job)
      : BatchSearcher(index, index.stored(), context, job),
        index_(index),
        lists_(index.lists()),
        probes_(probes_in(index.shape(), job.scope.probes)) {
    const std::size_t last_bytes = lay_out(job.passes.back(), 1, nullptr).bytes;
    const auto least = [&](std::int64_t queries) {
      return std::max(lay_out(job.passes.front(), queries, nullptr).bytes, last_bytes);
    };
    borrow_scratch(least, [&](std::int64_t queries) {
      return std::max(least(queries), std::min(queries * last_bytes, spare_scratch));
    });
  }

  std::int64_t start_pass(const Pass& pass) override {
    pass_ = pass;
    return std::min(divide_up(most_pairs, probes_),
                    begin_pass([&](std::int64_t queries) { return lay_out(pass, queries, nullptr).bytes; }));
  }

  void prepare(Slice slice) override {
    guard_.mark_busy();
    slice_ = lay_out(pass_, slice.count, pass_memory());
    slice_.slots.first = static_cast<int>(slice.first);
    gpu::check(cudaMemsetAsync(slice_.probing.of_probes.totals, 0, slice_.counter_bytes, queue_.stream),
               "to clear memory");
    gpu::prepare(queue_, batch_, slice_.slots, lists_.frame);
    sweep(gpu::ListSweep::estimate);
    gpu::choose_probes(queue_, batch_, slice_.slots, lists_, slice_.probing);
  }

  void threshold() override {
    if (pass_.sample.rank == 0) return;
    sweep(gpu::ListSweep::sample);
    gpu::raise_thresholds(queue_, slice_.slots, static_cast<int>(pass_.sample.rank));
  }

  void screen() override { sweep(gpu::ListSweep::collect); }

  void verify() override {
    verify_top(slice_.slots, slice_.entries, lists_.packed.order,
               lists_.coded.codes == nullptr ? nullptr : &lists_.coded);
  }

  void exhaust() override { throw Error("lists have no exhaustive pass on a GPU"); }

 private:
  void sweep(gpu::ListSweep sweep) const {
    gpu::screen_lists(queue_, slice_.slots, lists_, slice_.probing, sweep, batch_.selection.mask);
  }

  [[nodiscard]] ListScratch lay_out(const Pass& pass, std::int64_t queries, std::byte* memory) const {
    Carver carver(memory);
    ListScratch scratch;
    gpu::Probing& probing = scratch.probing;
    probing.probes = static_cast<int>(probes_);
    probing.sampled = pass.sample.rank == 0 ? 0 : static_cast<int>(divide_up(probes_, pass.sample.stride));
    for (gpu::Grouping* grouping : {&probing.of_probes, &probing.of_sample}) {
      grouping->totals = carver.take<int>(2);
      grouping->counts = carver.take<int>(lists_.count);
    }
    scratch.counter_bytes = carver.used();
    for (const auto& [grouping, each] :
         {std::pair(&probing.of_probes, probing.probes), {&probing.of_sample, probing.sampled}}) {
      const std::int64_t pairs = queries * each;
      const std::int64_t items = std::min(pairs, pairs / gpu::item_pairs + lists_.count);
      grouping->most_items = static_cast<int>(items);
      grouping->slots = carver.take<std::int32_t>(pairs);
      grouping->items = carver.take<gpu::Item>(items);
    }
    probing.estimates = carver.take<float>(queries * lists_.packed_centroids.tiles * gpu::tile_rows);
    probing.chosen = carver.take<gpu::Probe>(queries * probes_);

    const std::int64_t capacity =
        std::max<std::int64_t>(job_.k, std::min(pass.capacity, index_.most_rows(probes_)));
    gpu::Slots& slots = scratch.slots;
    slots = carve_slots(carver, queries, round_up(queries + 1, slot_block), capacity);
    slots.may_be_short = true;
    slots.codes = lists_.packed.codes;
    slots.codes.block_vectors = 1;
    slots.codes.data = carver.take<std::byte>(slots.padded * slots.codes.vector_bytes());
    slots.bin_count = static_cast<int>(pass.sample.bins);
    slots.bins = carver.take<float>(queries * slots.bin_count);
    if (job_.k > gpu::longest_block_result) scratch.entries = carve_entries(carver, queries, capacity, true);
    scratch.bytes = carver.used();
    return scratch;
  }

  const GpuLists& index_;
  const gpu::Lists& lists_;
  const std::int64_t probes_;
  Pass pass_;
  ListScratch slice_;
};

}  // namespace

std::unique_ptr<Searcher> GpuLists::searcher(const Context& context, const Job& job) const {
  return std::make_unique<ListSearcher>(*this, context, job);
}

}  // namespace nearcode::engine::cuda
