// Keeps the list of open queries, and shares out the scratch memory: that list first, then the pass in hand.
#include "engine/cpu/searcher.hpp"

#include <optional>

#include "engine/cpu/exhaustive_pass.hpp"
#include "engine/cpu/list_pass.hpp"
#include "engine/cpu/screen_pass.hpp"
#include "engine/resources.hpp"

namespace nearcode::engine::cpu {
namespace {

constexpr std::size_t most_scratch = 256U << 20U;
constexpr std::int64_t largest_batch = 65'536;

/// Few queries reach the later passes, so less scratch is asked for on their account.
constexpr std::int64_t later_slice_a_thread = 48;

constexpr std::int64_t least_to_make_tiles = 8;

std::size_t open_list_bytes(std::int64_t queries) {
  Carver carver;
  carver.take<OpenQuery>(queries);
  return carver.used();
}

/// What a searcher of all the rows is made of.
struct OfRows {
  using Stored = Rows;
  using Screening = ScreenPass;
  using Exhaustive = ExhaustivePass;

  /// The queries of a slice for each thread: a few groups, whose state stays in cache between the stages.
  static constexpr std::int64_t slice_a_thread = 600;

  static bool makes_tiles(const Rows& rows, const Pass& pass) {
    return pass.method != Method::exhaustive && rows.tiles(pass.precision) == nullptr;
  }
};

struct OfLists {
  using Stored = Lists;
  using Screening = ListPass;
  using Exhaustive = ListPass;

  /// The longer a slice, the more queries share the reading of a list.
  static constexpr std::int64_t slice_a_thread = 16'384;

  static bool makes_tiles(const Lists& /*lists*/, const Pass& /*pass*/) { return false; }
};

template <class Kind>
class CpuSearcher final : public Searcher {
 public:
  CpuSearcher(const Context& context, const typename Kind::Stored& stored,
              const kernels::cpu::Kernels& kernels, Metric metric, const Job& job)
      : threads_(context.resources().threads),
        stored_(stored),
        scope_(job.scope),
        batch_{kernels, job.k, scope_.before_root ? kernels::without_root(metric) : metric, scope_.range,
               scope_.probes} {
    const std::int64_t queries = std::min(job.queries.rows, largest_batch);
    std::size_t wanted = 0;
    for (const Pass& pass : job.passes) {
      const std::int64_t each = &pass == job.passes.data() ? Kind::slice_a_thread : later_slice_a_thread;
      wanted = std::max(wanted,
                        bytes_for(pass, {std::min(queries, each * threads_.threads()), threads_.threads()}));
    }
    const std::size_t least = bytes_for(job.passes.back(), {1, 1});
    scratch_ = context.resources().host_scratch->borrow(
        least + open_list_bytes(1), std::min(wanted + open_list_bytes(queries), most_scratch), job.lanes);
    const std::size_t list_room = std::min(scratch_.size() - least, scratch_.size() / 4);
    capacity_ = std::max<std::int64_t>(1, most_that_fit(queries, list_room, open_list_bytes));
  }

  [[nodiscard]] std::int64_t batch_capacity() const override { return capacity_; }

  void start_batch(const Vectors& queries, const Results& results, std::int64_t first) override {
    batch_.selection = scope_.selection.from_query(first);
    batch_.first_query = first;
    batch_.queries = queries;
    batch_.results = results;
    open_ = {scratch_.data<OpenQuery>(), static_cast<std::size_t>(queries.rows)};
    const double bar = scope_.range == nullptr ? HUGE_VAL : scope_.range->limit();
    for (std::int32_t query = 0; query < queries.rows; ++query) open_[query] = {bar, query, false};
  }

  std::int64_t start_pass(const Pass& pass) override {
    // Making tiles takes longer than the exhaustive pass of a few queries.
    if (Kind::makes_tiles(stored_, pass) && std::ssize(open_) < least_to_make_tiles) return 0;
    const std::size_t room = scratch_.size() - open_list_bytes(capacity_);
    const std::size_t least = bytes_for(pass, {1, 1});
    if (least > room) return 0;
    // Under a tight budget the workers and the queries get half each.
    const std::int64_t queries = std::min(std::ssize(open_), Kind::slice_a_thread * threads_.threads());
    const std::size_t for_queries = std::min(bytes_for(pass, {queries, 1}) - least, (room - least) / 2);
    Extent extent = {};
    extent.workers = most_that_fit(threads_.threads(), room - for_queries, [&](std::int64_t workers) {
      return bytes_for(pass, {1, static_cast<int>(workers)});
    });
    extent.queries = most_that_fit(queries, room, [&](std::int64_t count) {
      return bytes_for(pass, {count, extent.workers});
    });
    Carver carver(scratch_.data() + open_list_bytes(capacity_));
    screening_.reset();
    if (pass.method == Method::exhaustive) {
      exhaustive_.emplace(batch_, stored_, pass, threads_, extent, carver);
    } else {
      screening_.emplace(batch_, stored_, pass, threads_, extent, carver);
    }
    return extent.queries;
  }

  void prepare(Slice slice) override {
    batch_.slice = open_.subspan(slice.first, slice.count);
    if (is_sound()) screening_ ? screening_->prepare() : exhaustive_->prepare();
  }

  void threshold() override {
    if (is_sound()) screening_->threshold();
  }

  void screen() override {
    if (is_sound()) screening_->screen();
  }

  void verify() override {
    if (is_sound()) screening_->verify();
  }

  void exhaust() override {
    if (is_sound()) exhaustive_->exhaust();
  }

  Progress finish_pass() override {
    open_ = open_.first(open_.size() - std::ranges::remove_if(open_, &OpenQuery::is_settled).size());
    return {std::ssize(open_), batch_.bad_query.get()};
  }

  void finish_batch() override {}  // a query's results are written when it is settled

 private:
  /// After a bad query there is nothing left to do but report it.
  [[nodiscard]] bool is_sound() const { return !batch_.bad_query.get(); }

  std::size_t bytes_for(const Pass& pass, Extent extent) {
    Carver carver;
    if (pass.method == Method::exhaustive) {
      const typename Kind::Exhaustive measured(batch_, stored_, pass, threads_, extent, carver);
    } else {
      const typename Kind::Screening measured(batch_, stored_, pass, threads_, extent, carver);
    }
    return carver.used();
  }

  ThreadPool& threads_;
  const typename Kind::Stored& stored_;
  const Scope scope_;
  Batch batch_;
  Block scratch_;
  std::int64_t capacity_ = 1;
  std::span<OpenQuery> open_;
  std::optional<typename Kind::Screening> screening_;
  std::optional<typename Kind::Exhaustive> exhaustive_;
};

}  // namespace

std::unique_ptr<Searcher> make_searcher(const Context& context, const Rows& rows, const Job& job) {
  return std::make_unique<CpuSearcher<OfRows>>(context, rows, rows.kernels(), rows.metric(), job);
}

std::unique_ptr<Searcher> make_searcher(const Context& context, const Lists& lists, const Job& job) {
  return std::make_unique<CpuSearcher<OfLists>>(context, lists, lists.rows->kernels(),
                                                lists.rows->frame().frame.metric, job);
}

}  // namespace nearcode::engine::cpu
