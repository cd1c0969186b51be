#include "engine/cuda/list_rows.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "engine/copy.hpp"
#include "engine/cuda/backend.hpp"
#include "engine/frame.hpp"
#include "engine/site.hpp"

namespace nearcode::engine::cuda {
namespace {

/// Codes go to the GPU, and are decoded there for their headers, in pieces of about this size.
constexpr std::int64_t piece_bytes = 32 << 20;

}  // namespace

/// What building either kind of index shares. Each array goes to the GPU while the budget has room, and
/// otherwise to host memory, where kernels read it in place.
class GpuLists::Builder {
 public:
  Builder(GpuLists& built, const Context& context, const Partition& partition)
      : built_(built),
        lists_(built.lists_),
        site_(context, built.device()),
        gpu_(Gpu::of(context, built.device().ordinal)),
        queue_(gpu_.queue(context.stream())),
        order_(partition),
        guard_(queue_.stream) {
    if (const Route route = built.shape().route; route != Route::wgmma && route != Route::mma)
      throw DeviceError(
          "an index with lists or a codec needs the wgmma or the mma route: compute capability 8.0 or later");
    std::vector<std::int64_t>& sums = built.longest_sums_;
    sums.resize(order_.starts.size());
    std::adjacent_difference(order_.starts.begin(), order_.starts.end(), sums.begin());
    std::sort(sums.begin() + 1, sums.end(), std::greater());
    lists_.longest = static_cast<int>(sums.at(1));
    std::partial_sum(sums.begin(), sums.end(), sums.begin());
    lists_.count = static_cast<int>(partition.centroids.rows);
    lists_.starts = upload(order_.starts);
  }

  /// Takes the frame from `sample`, in host memory, and packs the centroids in it.
  void frame_centroids(const Vectors& sample, const Vectors& centroids) {
    const Metric metric = built_.shape().metric;
    CentredFrame chosen = choose_frame(sample, metric, false);
    chosen.frame.unit = std::clamp(chosen.frame.unit, 0x1p-60, 0x1p60);  // decoding divides by it in float32
    chosen.centre.resize(round_up<std::int64_t>(sample.dimension, gpu::slab_bytes));
    lists_.frame = {chosen.frame, upload(chosen.centre)};

    const Vectors here =
        site_.bring(centroids, take<std::byte>(static_cast<std::int64_t>(dense_bytes(centroids))));
    double* squares = metric == Metric::cosine ? take<double>(here.rows) : nullptr;
    if (squares != nullptr) gpu::check_rows(queue_, here, squares, nullptr);
    lists_.centroids = {here, metric, squares};
    lists_.packed_centroids = make_packed(in_order(here.rows), true);
    gpu::pack_rows(queue_, lists_.centroids, lists_.frame, lists_.packed_centroids);
  }

  /// Every query sweeps it, so it has its room before the rows do.
  void reserve_copy() { lists_.packed = make_packed(order_.rows, true); }

  void pack(const gpu::StoredRows& rows) {
    if (rows.vectors.rows > 0) gpu::pack_rows(queue_, rows, lists_.frame, lists_.packed);
    guard_.wait();
  }

  void take_codes(const CodedRows& rows, const DecoderTables& tables) {
    gpu::CodedRows& coded = lists_.coded;
    coded.decoder = tables.decoder();
    coded.decoder.table = upload(tables.table);
    coded.decoder.indices = upload(tables.indices);
    coded.centroids = upload(tables.centroids);
    coded.starts = lists_.starts;
    const std::int64_t count = built_.shape().rows;
    std::vector<std::int32_t> tile_lists(divide_up<std::int64_t>(count, gpu::tile_rows));
    for (std::int64_t tile = 0; tile < std::ssize(tile_lists); ++tile) {
      tile_lists[tile] = static_cast<std::int32_t>(
          std::ranges::upper_bound(order_.starts, tile * gpu::tile_rows) - order_.starts.begin() - 1);
    }
    coded.tile_lists = upload(tile_lists);
    lists_.packed = make_packed(order_.rows, false);
    coded.codes = upload_by_position(rows.codes, coded.decoder.layout.bytes());
    if (count > 0) make_headers();
    guard_.wait();
  }

 private:
  static std::vector<std::int32_t> in_order(std::int64_t count) {
    std::vector<std::int32_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }

  template <class T>
  T* take(std::int64_t count) {
    const std::size_t bytes = std::max<std::size_t>(1, count * sizeof(T));
    const bool fits = HomeChooser(*gpu_.memory, Searches::are_awaited).choose(bytes) == Home::gpu;
    return built_.memory_
        .emplace_back((fits ? gpu_.memory : gpu_.pinned)->await_and_allocate(bytes, "the index"))
        .template data<T>();
  }

  template <class T>
  T* upload(const std::vector<T>& values, std::int64_t room = 0) {
    T* here = take<T>(std::max(room, std::ssize(values)));
    site_.copy(values.data(), Device::cpu(), here, site_.device(), std::ssize(values));
    return here;
  }

  void pad_order(std::int32_t* order, std::int64_t count) {
    const std::size_t bytes = (round_up<std::int64_t>(count, gpu::tile_rows) - count) * sizeof *order;
    gpu::check(cudaMemsetAsync(order + count, 0xff, bytes, queue_.stream), "to clear memory");
  }

  gpu::PackedRows make_packed(const std::vector<std::int32_t>& rows, bool has_codes) {
    gpu::PackedRows packed{
        .codes = {nullptr, Precision::float16, static_cast<int>(built_.shape().dimension), gpu::tile_rows},
        .tiles = static_cast<int>(divide_up<std::int64_t>(std::ssize(rows), gpu::tile_rows))};
    packed.headers = take<gpu::TileHeader<float>>(packed.tiles);
    std::int32_t* order = upload(rows, std::int64_t{packed.tiles} * gpu::tile_rows);
    pad_order(order, std::ssize(rows));
    packed.order = order;
    if (has_codes) packed.codes.data = take<std::byte>(packed.tiles * tile_bytes(packed.codes));
    return packed;
  }

  const std::uint8_t* upload_by_position(const std::uint8_t* by_row, std::int64_t bytes) {
    constexpr std::int64_t task_rows = 4096;
    const auto count = std::ssize(order_.rows);
    const std::int64_t step = std::min(count, divide_up(piece_bytes, bytes));
    auto* codes = take<std::uint8_t>(count * bytes);
    const Block piece = gpu_.pinned->allocate(step * bytes, "the index");
    for (std::int64_t first = 0; first < count; first += step) {
      site_.context().throw_if_cancelled();
      const std::int64_t length = std::min(step, count - first);
      site_.context().resources().threads.for_each(divide_up(length, task_rows), [&](std::int64_t task, int) {
        for (std::int64_t i = task * task_rows; i < std::min(length, (task + 1) * task_rows); ++i)
          std::memcpy(piece.data() + i * bytes, by_row + order_.rows[first + i] * bytes, bytes);
      });
      site_.copy(piece.data<std::uint8_t>(), Device::cpu(), codes + first * bytes, site_.device(),
                 length * bytes);
    }
    return codes;
  }

  /// Packs the decoded rows a piece at a time, and keeps the headers alone.
  void make_headers() {
    const std::int64_t count = built_.shape().rows;
    const std::int64_t dimension = built_.shape().dimension;
    gpu::PackedRows piece = lists_.packed;
    const std::int64_t each_tile =
        gpu::tile_rows * (dimension + 1) * std::int64_t{sizeof(float)} + tile_bytes(piece.codes);
    const auto room = static_cast<std::int64_t>(std::min<std::size_t>(site_.room() / 2, 4 * piece_bytes));
    const std::int64_t step = std::clamp<std::int64_t>(room / each_tile, 1, piece.tiles) * gpu::tile_rows;
    const auto decoded = site_.array<float>(step * dimension, "the index");
    const auto codes = site_.array<std::byte>(step * piece.codes.vector_bytes(), "the index");
    const auto order = site_.array<std::int32_t>(step, "the index");
    const Site::Guard guard(site_);
    site_.copy(in_order(step).data(), Device::cpu(), order.data(), site_.device(), step);
    piece.codes.data = codes.data();
    piece.order = order.data();
    for (std::int64_t first = 0; first < count; first += step) {
      const std::int64_t length = std::min(step, count - first);
      if (length < step) pad_order(order.data(), length);
      piece.tiles = static_cast<int>(divide_up<std::int64_t>(length, gpu::tile_rows));
      piece.headers = static_cast<gpu::TileHeader<float>*>(lists_.packed.headers) + first / gpu::tile_rows;
      gpu::decode_rows(queue_, lists_.coded, static_cast<int>(first), static_cast<int>(length),
                       static_cast<int>(dimension), decoded.data());
      gpu::pack_rows(
          queue_,
          {{decoded.data(), ElementType::float32, length, dimension, site_.device()}, built_.shape().metric},
          lists_.frame, piece);
    }
  }

  GpuLists& built_;
  gpu::Lists& lists_;
  const Site site_;
  Gpu& gpu_;
  const gpu::Queue queue_;
  const ListOrder order_;
  StreamGuard guard_;
};

GpuLists::GpuLists(const Context& context, int ordinal, const Vectors& rows, const IndexShape& shape,
                   bool borrow, const Partition& partition)
    : Backend(shape, Device::cuda(ordinal)) {
  Builder builder(*this, context, partition);
  builder.reserve_copy();
  kept_ = std::make_unique<GpuRows>(
      context, ordinal, rows, IndexShape{shape.rows, shape.dimension, shape.metric, Route::direct}, borrow);
  stored_ = kept_->stored();
  const Vectors sample = frame_sample(stored_.vectors);
  std::vector<double> values(sample.rows * sample.dimension);  // room for any type
  download(context, sample, values.data());
  builder.frame_centroids({values.data(), sample.type, sample.rows, sample.dimension}, partition.centroids);
  builder.pack(stored_);
}

GpuLists::GpuLists(const Context& context, int ordinal, const CodedRows& rows, const IndexShape& shape,
                   const Partition& partition)
    : Backend(shape, Device::cuda(ordinal)),
      stored_{{nullptr, ElementType::float32, shape.rows, shape.dimension, device()}, shape.metric} {
  const DecoderTables tables(rows.parts, partition.centroids);
  const kernels::Decoder decoder = tables.decoder();
  const std::int64_t count = frame_sample(stored_.vectors).rows;
  std::vector<float> sample;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t row = shape.rows / count * i;
    const float* centroid = &tables.centroids[std::int64_t{partition.of_rows[row]} * decoder.width];
    for (int column = 0; column < shape.dimension; ++column)
      sample.push_back(decoder(rows.codes + row * decoder.layout.bytes(), centroid, column));
  }
  Builder builder(*this, context, partition);
  builder.frame_centroids({sample.data(), ElementType::float32, count, shape.dimension}, partition.centroids);
  builder.take_codes(rows, tables);
}

std::unique_ptr<Backend> make_list_backend(const Context& context, int ordinal, const Vectors& rows,
                                           const IndexShape& shape, bool borrow, const Partition& partition) {
  const DeviceScope scope(ordinal);
  return std::make_unique<GpuLists>(context, ordinal, rows, shape, borrow, partition);
}

std::unique_ptr<Backend> make_list_backend(const Context& context, int ordinal, const CodedRows& rows,
                                           const IndexShape& shape, const Partition& partition) {
  const DeviceScope scope(ordinal);
  return std::make_unique<GpuLists>(context, ordinal, rows, shape, partition);
}

}  // namespace nearcode::engine::cuda
