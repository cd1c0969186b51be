#include "engine/cuda/feed.hpp"

#include <algorithm>
#include <utility>

#include "engine/copy.hpp"
#include "engine/cuda/rows.hpp"

namespace nearcode::engine::cuda {
namespace {

void record(const Event& event, cudaStream_t stream) {
  gpu::check(cudaEventRecord(event.get(), stream), "to record an event");
}

/// The wait is for the latest record, whatever is recorded afterwards.
void wait_for(const Event& event, cudaStream_t stream) {
  gpu::check(cudaStreamWaitEvent(stream, event.get()), "to wait for an event");
}

}  // namespace

Feed::Feed(Station& station, cudaStream_t stream, const FeedBuffers& buffers)
    : stream_(stream), buffers_(buffers) {
  if (buffers[0].vectors == nullptr) return;
  copies_ = &station.copy_stream();
  guard_.emplace(copies_->stream.get());
  record(copies_->freed, stream_);  // earlier kernels may use the same scratch
  wait_for(copies_->freed, copies_->stream.get());
}

gpu::PackedRows Feed::bring(gpu::PackedRows rows, const gpu::Sweep& part) {
  if (copies_ == nullptr) return rows;
  guard_->mark_busy();
  const Items tiles{part.begin, part.end - part.begin, 1};
  rows.codes.data = copy(rows.codes.data, tile_bytes(rows.codes), tiles, buffers_[0].vectors);
  rows.headers = copy(rows.headers, header_bytes(rows.codes), tiles, buffers_[0].terms);
  hand_over();

  return rows;
}

gpu::StoredRows Feed::bring(const gpu::StoredRows& rows, gpu::Sweep& part) {
  if (copies_ == nullptr) return rows;
  const int stride = std::exchange(part.stride, 1);

  const std::int64_t first = std::int64_t{part.begin} * gpu::tile_rows;
  const std::int64_t end =
      std::min(std::int64_t{part.end} * gpu::tile_rows, divide_up<std::int64_t>(rows.vectors.rows, stride));
  return bring(rows, first, end - first, stride);
}

gpu::StoredRows Feed::bring(gpu::StoredRows rows, std::int64_t first, std::int64_t count, int stride) {
  if (copies_ == nullptr) return rows;
  guard_->mark_busy();
  const Items items{first, count, stride};
  Vectors& vectors = rows.vectors;  // dense, as rows on the host always are
  vectors.data =
      copy(vectors.data, static_cast<std::int64_t>(row_bytes(vectors)), items, buffers_[0].vectors);
  vectors.rows = divide_up<std::int64_t>(vectors.rows, stride);
  if (rows.squares != nullptr) {
    rows.squares = reinterpret_cast<double*>(copy(rows.squares, sizeof(double), items, buffers_[0].terms));
  }
  hand_over();
  return rows;
}

std::byte* Feed::copy(const void* array, std::int64_t item_bytes, const Items& items,
                      std::byte* buffer) const {
  const std::byte* from = static_cast<const std::byte*>(array) + items.first * items.stride * item_bytes;
  cudaStream_t stream = copies_->stream.get();
  gpu::check(items.stride == 1 || items.count == 1
                 ? cudaMemcpyAsync(buffer, from, items.count * item_bytes, cudaMemcpyDefault, stream)
                 : cudaMemcpy2DAsync(buffer, item_bytes, from, items.stride * item_bytes, item_bytes,
                                     items.count, cudaMemcpyDefault, stream),
             "to copy rows to the GPU");
  return buffer - items.first * item_bytes;
}

void Feed::hand_over() {
  // The kernels queued so far are the last to read the other buffer. Both events are recorded before either
  // is waited for, so that neither stream waits for its own work by way of the other.
  cudaStream_t copy_stream = copies_->stream.get();
  record(copies_->landed, copy_stream);
  record(copies_->freed, stream_);
  wait_for(copies_->landed, stream_);
  wait_for(copies_->freed, copy_stream);
  guard_->dismiss();
  std::swap(buffers_[0], buffers_[1]);
}

}  // namespace nearcode::engine::cuda
