// Searches of a source, a batch at a time.
#include <mutex>

#include "engine/copy.hpp"
#include "engine/resources.hpp"
#include "index/live/search.hpp"

namespace nearcode::live {
namespace {

constexpr std::size_t batch_bytes = 16U << 20U;

}  // namespace

SearchReport search(const Filtered& filtered, Source& source, std::int64_t k, Sink& sink) {
  const engine::Site& site = filtered.site();
  const Filtered::Target& only = filtered.targets().front();
  if (!filtered.snapshot().quantizer && is_plain(filtered.targets()) && only.mask.bits == nullptr &&
      !filtered.has_labels())
    return engine::search_stream(site.context(), only.body->backend(), source, k, sink);

  SearchReport report;
  std::int64_t count = 0;
  std::mutex turn;  // the lanes share the context's stream, and each would take a share of the budget
  engine::stream_batches(site.context(), site.device(), source, k, sink,
                         [&](std::int64_t first, const Vectors& queries, const Results& results) {
                           const std::lock_guard lock(turn);
                           filtered.require_labels(first + queries.rows, false);
                           engine::add_report(report, search(filtered, queries, results, first));
                           count += queries.rows;
                         });
  filtered.require_labels(count, true);
  return report;
}

SearchReport search_range(const Filtered& filtered, Source& source, double radius, RangeOutput& output) {
  Vectors queries(nullptr, source.type(), 0, source.dimension());
  const auto capacity = static_cast<std::int64_t>(batch_bytes / engine::row_bytes(queries));
  const engine::Block memory =
      filtered.site().context().resources().host_memory->allocate(batch_bytes, "a batch of queries");
  queries.data = memory.data();
  SearchReport report;
  for (std::int64_t first = 0;; first += queries.rows) {
    queries.rows = engine::checked_count(source.read(memory.data(), capacity), capacity);
    filtered.require_labels(first + queries.rows, queries.rows == 0);
    if (queries.rows == 0) return report;
    engine::add_report(report, search_range(filtered, queries, radius, output, first));
  }
}

}  // namespace nearcode::live
