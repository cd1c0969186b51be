#include "engine/cpu/rows.hpp"

#include "engine/backend.hpp"
#include "engine/copy.hpp"
#include "engine/resources.hpp"

namespace nearcode::engine::cpu {
namespace {

/// Building polls for cancellation after each thread has taken about this many values.
constexpr std::int64_t values_between_polls = 16 << 20;

/// In the units of Workers.
constexpr double cost_of_a_value = 150;

/// The frame of a sample, or any frame if the sample has a bad value, which is refused later.
CentredFrame frame_of(const kernels::cpu::Kernels& kernels, const Vectors& rows, Metric metric) {
  const std::int64_t length = kernels::cpu::widened_length(rows.dimension);
  std::vector<double> values(length);
  Vectors sample = frame_sample(rows);
  for (std::int64_t row = 0; row < sample.rows; ++row) {
    if (!kernels.widen(sample, row, values.data())) sample.rows = 0;
  }
  // With a scale for each row, codes are finest about the true centre, even if bytes do not stay whole.
  CentredFrame frame = choose_frame(sample, metric, false);
  frame.centre.resize(length);
  return frame;
}

}  // namespace

void build_in_steps(const Context& context, std::int64_t tiles, std::int64_t tile_values,
                    const std::function<void(Range tiles)>& task) {
  ThreadPool& threads = context.resources().threads;
  const std::int64_t step = threads.threads() * divide_up(values_between_polls, tile_values);
  for (std::int64_t first = 0; first < tiles; first += step) {
    context.throw_if_cancelled();
    Workers(threads).split(std::min(step, tiles - first), cost_of_a_value * tile_values,
                           [&](Range part, int /*worker*/) {
                             task({first + part.first, first + part.end});
                           });
  }
}

Rows::Rows(const Context& context, const Vectors& given, const IndexShape& shape, bool borrow)
    : kernels_(kernels::cpu::best_kernels()),
      vectors_(given),
      frame_(frame_of(kernels_, given, shape.metric)) {
  MemoryPool& memory = *context.resources().host_memory;
  if (!borrow || given.column_stride != 1) {
    copy_ = memory.allocate(dense_bytes(given), "the base");
    vectors_ = {copy_.data(), given.type, given.rows, given.dimension};
  }
  if (shape.metric == Metric::cosine)
    squares_ = memory.allocate(given.rows * sizeof(double), "the base's lengths");
  const auto keep = [&](Precision precision) {
    const std::size_t bytes = tile_count() * screen(precision).tile_bytes(given.dimension);
    packed_.push_back({precision, memory.allocate(bytes, "the base's codes")});
  };
  const bool has_codes = shape.metric != Metric::manhattan && shape.metric != Metric::hamming;
  if (has_codes && shape.precision <= Precision::int8) keep(Precision::int8);
  // As a later pass float32 is rare, and its tiles are made as they are needed.
  if (plan_passes(shape, 1, 1).front().precision == Precision::float32) keep(Precision::float32);

  Lowest bad_row;
  build_in_steps(context, tile_count(), kernels_.tile_rows * (length() + 32), [&](Range tiles) {
    if (bad_row.get().value_or(INT64_MAX) < tiles.first * kernels_.tile_rows) return;
    std::vector<double> values(length());
    for (std::int64_t tile = tiles.first; tile < tiles.end; ++tile) {
      if (const auto row = take_in(given, tile, values.data())) return bad_row.report(*row);
    }
  });
  if (const auto row = bad_row.get()) throw RefusedValue("base", *row);
}

const std::byte* Rows::tiles(Precision precision) const {
  const auto found = std::ranges::find(packed_, precision, &Packed::precision);
  return found == packed_.end() ? nullptr : found->tiles.data();
}

void Rows::pack(Precision precision, std::int64_t tile, double* values, std::byte* to) const {
  for (int place = 0; place < kernels_.tile_rows; ++place) {
    const std::int64_t row = std::min(tile * kernels_.tile_rows + place, vectors_.rows - 1);
    kernels_.widen(vectors_, row, values);
    screen(precision).pack_row(space(), values, squares_.size() > 0 ? *squares(row) : 0, to, place);
  }
}

std::optional<std::int64_t> Rows::take_in(const Vectors& given, std::int64_t tile, double* values) {
  const std::int64_t first = tile * kernels_.tile_rows;
  const std::int64_t end = std::min(first + kernels_.tile_rows, given.rows);
  if (copy_.size() > 0) {
    ThreadPool this_thread(1);
    copy_dense(this_thread, given.slice(first, end - first), copy_.data() + first * row_bytes(given));
  }
  for (std::int64_t row = first; row < end; ++row) {
    if (!kernels_.widen(vectors_, row, values)) return row;
    if (squares_.size() > 0) squares_.data<double>()[row] = kernels_.squares(values, length());
  }
  for (const auto& [precision, tiles] : packed_) {
    pack(precision, tile, values, tiles.data() + tile * screen(precision).tile_bytes(given.dimension));
  }
  return std::nullopt;
}

}  // namespace nearcode::engine::cpu
