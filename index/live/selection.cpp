#include "index/live/selection.hpp"

#include <algorithm>
#include <bit>

#include "engine/copy.hpp"
#include "engine/resources.hpp"
#include "engine/segments.hpp"

namespace nearcode::live {
namespace {

constexpr std::size_t most_staged_bytes = 16U << 20U;
constexpr std::int64_t written_bytes_a_batch = 8 << 20;

std::int64_t rows_in(std::span<const TaggedRows> sources) {
  std::int64_t rows = 0;
  for (const TaggedRows& source : sources) rows += source.ids.count;
  return rows;
}

/// Walks the live rows of a source.
class Cursor {
 public:
  explicit Cursor(const TaggedRows& source) : source_(source) { move_to(0); }

  [[nodiscard]] bool has_ended() const { return place_ == source_.ids.count; }
  [[nodiscard]] std::int32_t place() const { return place_; }
  [[nodiscard]] std::int64_t id() const { return source_.ids.at(place_); }

  /// Passes the consecutive live rows whose ids are at most `limit`, as the first must be, and counts them.
  std::int32_t take(std::int64_t limit) {
    std::int32_t count = live_end_ - place_;
    if (const std::int64_t* ids = source_.ids.array; ids == nullptr) {
      if (limit - id() < count) count = static_cast<std::int32_t>(limit - id() + 1);
    } else {
      // The run is about to be copied, so reading it costs little. Counting in blocks spares the branches.
      constexpr std::int32_t block = 8;
      std::int32_t passed = 0;
      while (passed + block < count && ids[place_ + passed + block] <= limit) passed += block;
      const std::span last(ids + place_ + passed, std::min(block, count - passed));
      count = passed + static_cast<std::int32_t>(
                           std::ranges::count_if(last, [&](std::int64_t at) { return at <= limit; }));
    }
    move_to(place_ + count);
    return count;
  }

 private:
  void move_to(std::int32_t place) {
    place_ = place;
    if (place_ < live_end_) return;
    place_ = next(place_, true);
    live_end_ = next(place_, false);
  }

  /// The first place from `from` on that is live, or removed; or the end.
  [[nodiscard]] std::int32_t next(std::int32_t from, bool live) const {
    const std::int32_t end = source_.ids.count;
    if (source_.live == nullptr) return live ? from : end;
    constexpr int width = kernels::mask_word_rows;
    for (; from < end; from += width - from % width) {
      const std::uint32_t word = source_.live[from / width];
      const std::uint32_t ahead = (live ? word : ~word) >> (from % width);
      if (ahead != 0) return std::min(end, from + std::countr_zero(ahead));
    }
    return end;
  }

  const TaggedRows& source_;
  std::int32_t place_ = 0;
  std::int32_t live_end_ = 0;
};

}  // namespace

ElementType common_type(ElementType one, ElementType other) {
  if (one == other) return one;
  return one == ElementType::float64 || other == ElementType::float64 ? ElementType::float64
                                                                      : ElementType::float32;
}

void Selection::append(std::int32_t source, std::int32_t first, std::int32_t count) {
  const bool goes_on =
      !runs.empty() && runs.back().source == source && first - runs.back().from == rows - runs.back().to;
  if (!goes_on) runs.push_back({rows, source, first});
  rows += count;
}

void Selection::copy(const engine::Site& site, std::int64_t first, std::int64_t count, void* to,
                     ElementType type, Device memory) const {
  if (count == 0) return;
  const auto row_bytes = static_cast<std::int64_t>(sources[0].dimension * size_of(type));
  const bool is_direct = memory == site.device();
  const std::size_t scratch = sizeof(kernels::Run) + (is_direct ? 0 : row_bytes);
  const auto step = std::clamp<std::int64_t>(
      static_cast<std::int64_t>(std::min(most_staged_bytes, site.room() / 4) / scratch), 1, count);
  const auto site_runs = site.array<kernels::Run>(std::min(step, std::ssize(runs)), "a list of rows");
  const auto staging = site.array<std::byte>(is_direct ? 0 : step * row_bytes, "a batch of rows");
  const engine::Site::Guard guard(site);

  kernels::RowCopy job;
  std::ranges::copy(sources, job.sources);
  job.runs = site_runs.data();
  job.type = type;
  for (std::int64_t done = 0; done < count; done += step) {
    site.context().throw_if_cancelled();
    job.first = first + done;
    job.count = std::min(step, count - done);
    const auto begin = std::ranges::upper_bound(runs, job.first, {}, &kernels::Run::to) - 1;
    const auto end = std::ranges::lower_bound(runs, job.first + job.count, {}, &kernels::Run::to);
    job.run_count = static_cast<std::int32_t>(end - begin);
    site.copy(&*begin, Device::cpu(), site_runs.data(), site.device(), job.run_count);
    std::byte* part = static_cast<std::byte*>(to) + done * row_bytes;
    job.to = is_direct ? part : staging.data();
    engine::copy_rows(site, job);
    if (!is_direct) site.copy(staging.data(), site.device(), part, memory, job.count * row_bytes);
  }
  site.wait();
}

void Selection::write(const engine::Site& site, ElementType type, std::string_view section,
                      file::Writer& writer) const {
  const auto row_bytes = static_cast<std::int64_t>(sources[0].dimension * size_of(type));
  const std::int64_t step = std::min<std::int64_t>(rows, written_bytes_a_batch / row_bytes);
  const engine::Block batch =
      site.context().resources().host_memory->allocate(step * row_bytes, "a batch of rows");
  writer.begin(section);
  for (std::int64_t first = 0; first < rows; first += step) {
    const std::int64_t count = std::min(step, rows - first);
    copy(site, first, count, batch.data(), type, Device::cpu());
    writer.append(batch.data(), count * row_bytes);
  }
}

TaggedRows tagged_rows(const Body& body, const std::uint32_t* live) {
  return {.rows = body.rows(),
          .ids = body.host_ids(),
          .labels = body.labels().empty() ? nullptr : body.labels().data(),
          .live = live,
          .coding = body.backend().shape().lists > 0 ? &body.listing().coding : nullptr};
}

std::vector<TaggedRows> tagged_rows(std::span<const Segment> segments) {
  std::vector<TaggedRows> sources;
  for (const Segment& segment : segments) sources.push_back(tagged_rows(segment.body(), segment.host_bits()));
  return sources;
}

Merged::Merged(std::span<const TaggedRows> sources) : ids(rows_in(sources)) {
  if (!sources.empty() && sources[0].labels != nullptr) labels.reserve(rows_in(sources));
  std::int64_t largest = 0;
  for (const TaggedRows& source : sources) largest = std::max<std::int64_t>(largest, source.ids.count);
  selection.runs.reserve(2 * (rows_in(sources) - largest) + 1);  // as many as interleaved ids can make
  std::vector<Cursor> cursors;
  for (const TaggedRows& source : sources) {
    selection.sources.push_back(source.rows);
    cursors.emplace_back(source);
  }
  for (;;) {
    // The source with the lowest id gives all its rows up to the lowest id of the others.
    int lowest = -1;
    std::int64_t limit = INT64_MAX;
    for (int i = 0; i < std::ssize(cursors); ++i) {
      if (cursors[i].has_ended()) continue;
      if (lowest >= 0) limit = std::min(limit, std::max(cursors[i].id(), cursors[lowest].id()));
      if (lowest < 0 || cursors[i].id() < cursors[lowest].id()) lowest = i;
    }
    if (lowest < 0) return;

    const TaggedRows& source = sources[lowest];
    const std::int32_t first = cursors[lowest].place();
    const std::int32_t count = cursors[lowest].take(limit);
    ids.append(source.ids, first, count);
    const auto append = [&](std::int32_t row, std::int32_t rows) {
      selection.append(lowest, row, rows);
      if (source.labels != nullptr)
        labels.insert(labels.end(), source.labels + row, source.labels + row + rows);
    };
    if (source.order == nullptr) {
      append(first, count);
    } else {
      for (const std::int32_t row : std::span(source.order + first, count)) append(row, 1);
    }
  }
}

}  // namespace nearcode::live
