#include "engine/cuda/rows.hpp"

#include <numeric>
#include <set>

#include "engine/copy.hpp"
#include "engine/cuda/backend.hpp"
#include "engine/cuda/transfer.hpp"
#include "engine/frame.hpp"

namespace nearcode::engine::cuda {
namespace {

/// The precisions that common searches start in. Their copies are made with the index.
std::set<Precision> first_precisions(const IndexShape& shape) {
  std::set<Precision> precisions;
  for (const std::int64_t k : {1, 10}) {
    const Precision precision = plan_passes(shape, 1'000'000, std::min(k, shape.rows)).front().precision;
    if (uses_codes(precision)) precisions.insert(precision);
  }
  return precisions;
}

std::size_t lay_out(gpu::PackedRows& rows, std::byte* memory) {
  Carver carver(memory);
  rows.codes.data =
      carver.take<std::byte>(std::int64_t{rows.tiles} * gpu::tile_rows * rows.codes.vector_bytes());
  rows.headers = rows.codes.precision == Precision::int8
                     ? static_cast<void*>(carver.take<gpu::TileHeader<int>>(rows.tiles))
                     : carver.take<gpu::TileHeader<float>>(rows.tiles);
  return carver.used();
}

std::size_t lay_out(gpu::RowRanking& ranking, std::int64_t rows, std::byte* memory) {
  Carver carver(memory);
  ranking.keys = carver.take<std::uint64_t>(2 * rows);
  ranking.rows = carver.take<std::int32_t>(2 * rows);
  ranking.class_counts = carver.take<int>(gpu::length_classes);
  ranking.sort_bytes = gpu::ranking_space_bytes(rows);
  ranking.sort_space = carver.take<std::byte>(static_cast<std::int64_t>(ranking.sort_bytes));
  return carver.used();
}

void copy_and_wait(void* to, const void* from, std::size_t bytes, gpu::Queue queue) {
  gpu::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue.stream), "to copy memory");
  StreamGuard(queue.stream).wait();
}

void fill(void* memory, int byte, std::size_t bytes, gpu::Queue queue) {
  gpu::check(cudaMemsetAsync(memory, byte, bytes, queue.stream), "to clear memory");
}

std::int64_t padded_centre(std::int64_t dimension) {
  return round_up<std::int64_t>(dimension, gpu::slab_bytes);
}

}  // namespace

std::unique_ptr<Backend> make_backend(const Context& context, int ordinal, const Vectors& rows,
                                      const IndexShape& shape, bool borrow) {
  const DeviceScope scope(ordinal);
  return std::make_unique<GpuRows>(context, ordinal, rows, shape, borrow);
}

GpuRows::GpuRows(const Context& context, int ordinal, const Vectors& rows, const IndexShape& shape,
                 bool borrow)
    : Backend(shape, Device::cuda(ordinal)), pool_(Gpu::of(context, ordinal).memory) {
  Gpu& gpu = Gpu::of(context, ordinal);
  const gpu::Queue queue{context.stream(), gpu.processors};
  if (rows.device.is_cuda() && rows.rows > 0) check_on_device("base", rows.data);
  const bool is_borrowed = borrow && rows.device.is_cuda() && rows.column_stride == 1;
  tiles_ = static_cast<int>(divide_up<std::int64_t>(rows.rows, gpu::tile_rows));

  std::byte* values = nullptr;
  double* squares = nullptr;
  double* centre = nullptr;
  const auto lay_out_rows = [&](std::byte* memory) {
    Carver carver(memory);
    values = carver.take<std::byte>(is_borrowed ? 0 : static_cast<std::int64_t>(dense_bytes(rows)));
    squares = shape.metric == Metric::cosine ? carver.take<double>(rows.rows) : nullptr;
    centre = carver.take<double>(padded_centre(rows.dimension));
    order_ = carver.take<std::int32_t>(std::int64_t{tiles_ + gpu::length_classes} * gpu::tile_rows);
    return carver.used();
  };
  const std::set<Precision> precisions = first_precisions(shape);
  std::size_t copy_bytes = 0;
  for (const Precision precision : precisions) {
    gpu::PackedRows layout = packed_layout(precision);
    copy_bytes += lay_out(layout, nullptr);
  }
  gpu::RowRanking ranking{};
  pool_->require(lay_out_rows(nullptr) + std::max(copy_bytes, lay_out(ranking, rows.rows, nullptr)),
                 "the index");
  memory_ = pool_->allocate(lay_out_rows(nullptr), "the index");
  lay_out_rows(memory_.data());

  stored_ = {is_borrowed ? rows : Vectors(values, rows.type, rows.rows, rows.dimension, device()),
             shape.metric, squares};
  Transfer transfer(context, gpu, queue.stream);
  StreamGuard guard(queue.stream);
  if (!is_borrowed) transfer.to_device(rows, values);
  check_and_frame(context, queue, squares, centre);
  context.throw_if_cancelled();
  if (rows.rows > 0 && shape.route != Route::direct) put_in_order(queue);
  for (const Precision precision : precisions) pack(precision, queue);
}

void GpuRows::check_and_frame(const Context& context, gpu::Queue queue, double* squares, double* centre) {
  const Vectors& rows = stored_.vectors;
  if (rows.rows > 0) {
    auto* first_bad_on_device = reinterpret_cast<unsigned*>(order_);  // not in use yet
    unsigned first_bad = 0;
    fill(first_bad_on_device, 0xff, sizeof first_bad, queue);
    gpu::check_rows(queue, rows, squares, first_bad_on_device);
    copy_and_wait(&first_bad, first_bad_on_device, sizeof first_bad, queue);
    if (first_bad < rows.rows) refuse_value("base", first_bad);
  }
  const Vectors sample = frame_sample(rows);
  std::vector<double> sample_values(sample.rows * sample.dimension);  // room for any type
  download(context, sample, sample_values.data());
  CentredFrame chosen =
      choose_frame({sample_values.data(), sample.type, sample.rows, sample.dimension}, shape().metric);
  chosen.centre.resize(padded_centre(rows.dimension));
  copy_and_wait(centre, chosen.centre.data(), chosen.centre.size() * sizeof(double), queue);
  frame_ = {chosen.frame, centre};
}

void GpuRows::put_in_order(gpu::Queue queue) {
  const std::int64_t rows = shape().rows;
  gpu::RowRanking ranking{};
  const std::size_t bytes = lay_out(ranking, rows, nullptr);
  const Block scratch = pool_->borrow(bytes, bytes);
  StreamGuard guard(queue.stream);
  lay_out(ranking, rows, scratch.data());

  gpu::ClassCounts counts{};
  fill(ranking.class_counts, 0, sizeof counts, queue);
  gpu::rank_rows(queue, stored_, frame_, ranking);
  copy_and_wait(counts.data(), ranking.class_counts, sizeof counts, queue);
  counts[0] = static_cast<int>(rows) - std::reduce(counts.begin(), counts.end());

  gpu::ClassCounts shifts{};
  std::transform_exclusive_scan(counts.begin(), counts.end(), shifts.begin(), 0, std::plus(),
                                [](int count) { return round_up(count, gpu::tile_rows) - count; });
  tiles_ = divide_up(static_cast<int>(rows) + shifts.back(), gpu::tile_rows);
  fill(order_, 0xff, sizeof *order_ * tiles_ * gpu::tile_rows, queue);
  gpu::order_rows(queue, rows, ranking, shifts, order_);
  guard.wait();
}

gpu::PackedRows GpuRows::packed_layout(Precision precision) const {
  const int block_vectors = shape().route == Route::cublas ? 1 : gpu::tile_rows;
  return {.codes = {nullptr, precision, static_cast<int>(shape().dimension), block_vectors},
          .order = order_,
          .tiles = tiles_};
}

const gpu::PackedRows& GpuRows::pack(Precision precision, gpu::Queue queue) const {
  const std::lock_guard lock(copies_mutex_);
  Copy& copy = copies_.at(precision == Precision::int8 ? 0 : 1);
  if (copy.memory.size() == 0) {
    Copy made{.memory = {}, .rows = packed_layout(precision)};
    made.memory = pool_->allocate(lay_out(made.rows, nullptr), "the index");
    lay_out(made.rows, made.memory.data());
    StreamGuard guard(queue.stream);
    gpu::pack_rows(queue, stored_, frame_, made.rows);
    guard.wait();
    copy = std::move(made);
  }
  return copy.rows;
}

const gpu::PackedRows* GpuRows::packed(Precision precision, gpu::Queue queue) const {
  try {
    return &pack(precision, queue);
  } catch (const OutOfMemory&) {
    return nullptr;
  }
}

}  // namespace nearcode::engine::cuda
