// Searches of a source. While one lane searches a batch, another reads the next and a third writes the last.
#include <fmt/format.h>

#include <array>
#include <utility>

#include "engine/copy.hpp"
#include "engine/lanes.hpp"
#include "engine/pipeline.hpp"
#include "engine/resources.hpp"
#include "index/live/search.hpp"

namespace nearcode::live {
namespace {

constexpr int lanes = 3;
constexpr std::size_t batch_bytes = 16U << 20U;

struct Batch {
  engine::Block query_block;
  engine::Block result_block;
  std::int64_t first = 0;
  Vectors queries;
};

/// `work` and `write` each take one batch at a time, and `write` takes them in order.
void stream(const Filtered& filtered, Source& source, std::size_t result_bytes_a_query,
            const std::function<void(Batch&)>& work, const std::function<void(Batch&)>& write) {
  const Vectors layout(nullptr, source.type(), 1, source.dimension());
  const auto capacity =
      static_cast<std::int64_t>(divide_up(batch_bytes, engine::row_bytes(layout) + result_bytes_a_query));
  engine::MemoryPool& memory = *filtered.site().context().resources().host_memory;
  std::array<Batch, lanes> batches;
  std::int64_t next = 0;
  std::mutex turn;
  const auto read = [&](int lane) {
    Batch& batch = batches.at(lane);
    if (batch.query_block.size() == 0) {
      batch.query_block = memory.allocate(capacity * engine::row_bytes(layout), "a batch of queries");
      batch.result_block = memory.allocate(capacity * result_bytes_a_query, "a batch of results");
    }
    const std::int64_t count = source.read(batch.query_block.data(), capacity);
    if (count < 0 || count > capacity)
      throw InvalidInput(fmt::format("the source returned {} rows; expected 0 to {}", count, capacity));
    batch.queries = {batch.query_block.data(), layout.type, count, layout.dimension};
    batch.first = std::exchange(next, next + count);
    filtered.require_labels(next, count == 0);
    return count > 0;
  };
  engine::run_lanes(lanes, {.read = read,
                            .work =
                                [&](int lane) {
                                  const std::lock_guard lock(turn);
                                  work(batches.at(lane));
                                },
                            .write = [&](int lane) { write(batches.at(lane)); }});
}

}  // namespace

SearchReport search(const Filtered& filtered, Source& source, std::int64_t k, Sink& sink) {
  const Filtered::Target& first = filtered.targets().front();
  if (filtered.is_plain() && first.mask.bits == nullptr && !filtered.has_labels())
    return engine::search_stream(filtered.site().context(), first.body->backend(), source, k, sink);

  Results layout;
  layout.k = k;
  layout.distance_type = sink.distance_type();
  const auto results_of = [&](const Batch& batch) {
    Results results = layout;
    results.queries = batch.queries.rows;
    return engine::results_in(batch.result_block.data(), results, Device::cpu());
  };
  SearchReport report;
  stream(
      filtered, source, engine::row_bytes(layout),
      [&](Batch& batch) { add_to(report, search(filtered, batch.queries, results_of(batch), batch.first)); },
      [&](Batch& batch) { sink.write(batch.first, results_of(batch)); });
  return report;
}

SearchReport search_range(const Filtered& filtered, Source& source, double radius, const RangeSink& sink) {
  SearchReport report;
  // A batch's results have no bound, so they are written as they are found.
  stream(
      filtered, source, 0, [](Batch&) {},
      [&](Batch& batch) {
        add_to(report, search_range(filtered, batch.queries, radius, sink, batch.first));
      });
  return report;
}

}  // namespace nearcode::live
