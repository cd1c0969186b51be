#include "engine/cuda/scratch.hpp"

#include <algorithm>

#include "engine/copy.hpp"

namespace nearcode::engine::cuda {
namespace {

/// Beyond this a matrix for a chunk is no quicker.
constexpr std::int64_t ample_matrix_bytes = 256 << 20;

/// A streamed chunk: enough to be worth its launches, and so much that they no longer show.
constexpr std::int64_t least_streamed_bytes = 128 << 10;
constexpr std::int64_t ample_streamed_bytes = 16 << 20;

/// So few queries make one block, and only more bins can spread their sample over the chip.
constexpr std::int64_t few_queries = 64;

/// No screen's block of queries is larger.
constexpr int largest_block = 256;

}  // namespace

BatchScratch::BatchScratch(const Job& job, std::int64_t queries, std::byte* memory) {
  const Vectors& given = job.queries;
  const bool is_wide = given.type == ElementType::float32 || given.type == ElementType::float64;
  Carver carver(memory);
  statuses = carver.take<gpu::Status>(queries);
  bars = carver.take<double>(queries);
  open = carver.take<std::int32_t>(queries);
  select_space = carver.take<std::byte>(static_cast<std::int64_t>(gpu::select_space_bytes(queries)));
  if (!given.device.is_cuda() || (is_wide && given.column_stride != 1)) {
    dense_queries = carver.take<std::byte>(queries * static_cast<std::int64_t>(row_bytes(given)));
  }
  if (!is_wide) widened_queries = carver.take<float>(queries * given.dimension);
  if (!job.results.device.is_cuda()) {
    results = carver.take<std::byte>(queries * static_cast<std::int64_t>(row_bytes(job.results)));
  }
  bytes = carver.used();
}

gpu::Slots carve_slots(Carver& carver, std::int64_t queries, std::int64_t padded, std::int64_t capacity) {
  gpu::Slots slots;
  slots.count = static_cast<int>(queries);
  slots.padded = static_cast<int>(padded);
  slots.terms = carver.take<kernels::QueryTerms>(padded);
  slots.scales = carver.take<kernels::ScoreScale>(padded);
  slots.squares = carver.take<double>(padded);
  slots.thresholds = carver.take<float>(padded);
  slots.counts = carver.take<int>(padded);
  slots.capacity = static_cast<int>(capacity);
  slots.candidates = carver.take<kernels::Candidate>(queries * capacity);
  return slots;
}

gpu::Entries carve_entries(Carver& carver, std::int64_t queries, std::int64_t width, bool are_sorted) {
  const auto space = static_cast<std::int64_t>(are_sorted ? gpu::sort_space_bytes(queries * width) : 0);
  return {carver.take<gpu::Entry>(queries * width), width, carver.take<std::byte>(space)};
}

PassLayout::PassLayout(const GpuRows& rows, const Pass& pass, std::int64_t k, int processors,
                       const Scope& scope)
    : pass_(pass),
      rows_(scope.selection.columns(rows.shape().rows)),
      k_(k),
      processors_(processors),
      is_masked_(scope.selection.mask != nullptr),
      is_range_(scope.range != nullptr) {
  const gpu::PackedRows packed = rows.packed_layout(pass.precision);
  codes_ = packed.codes;
  tiles_ = uses_codes(pass.precision) ? packed.tiles
                                      : static_cast<int>(divide_up<std::int64_t>(rows_, gpu::tile_rows));
  // Listed rows are read in place, wherever they are.
  if (rows.home(pass.precision) == Home::gpu || scope.selection.members != nullptr) return;
  if (uses_codes(pass.precision)) {
    streamed_ = {tile_bytes(codes_), header_bytes(codes_)};
  } else {
    const std::int64_t count = pass.method == Method::exhaustive ? 1 : gpu::tile_rows;
    streamed_ = {count * static_cast<std::int64_t>(row_bytes(rows.stored().vectors)),
                 rows.stored().squares == nullptr ? 0 : count * std::int64_t{sizeof(double)}};
  }
}

int PassLayout::block_queries(std::int64_t queries) const {
  if (pass_.method == Method::exhaustive) return 1;
  switch (pass_.route) {
    case Route::wgmma: return gpu::wgmma_block_queries(codes_, queries);
    case Route::mma: return gpu::mma_block_queries;
    case Route::cublas: return gpu::dense_block_queries;
    default: return gpu::direct_block_queries;
  }
}

gpu::Sweep PassLayout::full_sweep() const {
  return {.epilogue = pass_.method == Method::nearest ? gpu::Epilogue::nearest : gpu::Epilogue::collect,
          .end = tiles_};
}

gpu::Sweep PassLayout::sample_sweep(std::int64_t queries) const {
  const auto stride = static_cast<int>(pass_.sample.stride);
  const int steps = divide_up(tiles_, stride);
  const std::int64_t bins = std::max<std::int64_t>(
      pass_.sample.bins, queries <= few_queries ? processors_ * gpu::lanes_per_query : 1);
  // A feed would renumber the rows of a strided sample, which a mask could not follow.
  const bool takes_the_first = uses_codes(pass_.precision) || (is_masked_ && is_streamed());
  return {.epilogue = gpu::Epilogue::sample,
          .end = steps,
          .stride = takes_the_first ? 1 : stride,
          .steps_per_bin =
              static_cast<int>(std::max<std::int64_t>(1, std::int64_t{steps} * gpu::lanes_per_query / bins)),
          // Counts of bits often tie, and a threshold at the k-th one itself could not be proven.
          .cautious = pass_.sample.safe || codes_.are_bits};
}

int PassLayout::longest_bin() const {
  return pass_.sample.rank > 0 ? sample_sweep(INT32_MAX).steps_per_bin : 1;
}

ChunkRange PassLayout::chunk_range(std::int64_t queries) const {
  const ChunkRange matrix = matrix_range(queries);
  if (!is_streamed()) return matrix;
  const ChunkRange limit = matrix.most > 0 ? matrix : ChunkRange{tiles_, tiles_};
  const auto length = [&](std::int64_t bytes) {
    return std::max<std::int64_t>(longest_bin(), bytes / (streamed_.vectors + streamed_.terms));
  };
  // The buffers grow with the slice, or its lists would leave them only the least.
  const std::int64_t share =
      std::clamp(queries * (2048 + 8 * k_), least_streamed_bytes, ample_streamed_bytes);
  return {std::min(limit.least, length(share)), std::min(limit.most, length(ample_streamed_bytes))};
}

ChunkRange PassLayout::matrix_range(std::int64_t queries) const {
  if (pass_.method == Method::exhaustive) {
    const std::int64_t least = std::min(rows_, std::max<std::int64_t>(4096, 2 * k_));
    return {least, std::clamp<std::int64_t>(4 * ample_matrix_bytes / 8 / queries, least, rows_)};
  }
  if (pass_.route != Route::cublas) return {0, 0};
  // The running best wants all the rows at once; a sample wants whole bins.
  const std::int64_t least =
      pass_.method == Method::nearest ? tiles_ : std::min(tiles_, std::max(16, longest_bin()));
  const std::int64_t product_bytes =
      round_up<std::int64_t>(queries, gpu::dense_block_queries) * gpu::tile_rows * 4;
  return {least, std::clamp<std::int64_t>(ample_matrix_bytes / product_bytes, least, tiles_)};
}

PassLayout::Scratch PassLayout::lay_out(std::int64_t queries, int block_queries, std::int64_t chunk,
                                        std::byte* memory) const {
  const std::int64_t padded = round_up<std::int64_t>(queries, block_queries);
  // A block to each of a few queries would leave the chip idle through a long verification.
  const bool is_spread = pass_.method == Method::top_k && queries <= few_queries &&
                         k_ * codes_.dimension >= 65'536 &&
                         (pass_.capacity * codes_.dimension <= 2'000'000 || k_ > 1100);
  const bool is_long = k_ > gpu::longest_block_result || is_spread;
  Carver carver(memory);
  Scratch scratch;
  gpu::Slots& slots = scratch.slots;
  slots = carve_slots(carver, queries, padded, pass_.capacity);
  if (uses_codes(pass_.precision)) {
    slots.codes = {carver.take<std::byte>(padded * codes_.vector_bytes()), codes_.precision, codes_.dimension,
                   pass_.route == Route::cublas ? 1 : block_queries, codes_.are_bits};
    if (is_masked_ && !is_streamed())
      scratch.masked_headers = carver.take<std::byte>(tiles_ * header_bytes(codes_));
  }
  if (pass_.sample.rank > 0) {
    slots.bin_count = sample_sweep(queries).runs() * gpu::lanes_per_query;
    slots.bins = carver.take<float>(padded * slots.bin_count);
  }
  if (pass_.route == Route::cublas) {
    scratch.products = carver.take<float>(padded * chunk * gpu::tile_rows);
    scratch.cublas_space = carver.take<std::byte>(Cublas::workspace_bytes);
  }
  if (pass_.method == Method::exhaustive) scratch.keys = carver.take<double>(queries * chunk);
  if (is_range_) {
    // Lists are seldom full. Any one of them fits, and a slice that finds more is verified in parts.
    gpu::Finds& finds = scratch.finds;
    finds.room = pass_.method == Method::exhaustive ? queries * chunk
                                                    : pass_.capacity + queries * (pass_.capacity / 16);
    finds.entries = carver.take<gpu::Entry>(finds.room);
    finds.count = carver.take<int>(1);
    finds.sort_space = carver.take<std::byte>(static_cast<std::int64_t>(gpu::sort_space_bytes(finds.room)));
  } else if (pass_.method == Method::exhaustive) {
    scratch.entries.width = is_long ? k_ + chunk : k_;
  } else if (is_long) {
    scratch.entries.width = pass_.capacity;
  }
  scratch.entries = carve_entries(carver, queries, scratch.entries.width, is_long);
  if (is_streamed()) {
    for (FeedBuffer& buffer : scratch.buffers) {
      buffer = {carver.take<std::byte>(chunk * streamed_.vectors),
                carver.take<std::byte>(chunk * streamed_.terms)};
    }
  }
  scratch.chunk = chunk;
  scratch.bytes = carver.used();
  return scratch;
}

std::size_t PassLayout::least_bytes(std::int64_t queries) const {
  // A shorter slice may be padded further than this one, or have more bins.
  const std::int64_t chunk = chunk_range(queries).least;
  const auto bytes = [&](std::int64_t count) {
    const bool blocks_vary = pass_.route == Route::wgmma && count > few_queries;
    return lay_out(count, blocks_vary ? static_cast<int>(count) + largest_block : block_queries(count), chunk,
                   nullptr)
        .bytes;
  };
  return std::max(bytes(queries), bytes(std::min(queries, few_queries)));
}

std::size_t PassLayout::ample_bytes(std::int64_t queries) const {
  return std::max(least_bytes(queries),
                  lay_out(queries, block_queries(queries), chunk_range(queries).most, nullptr).bytes);
}

PassLayout::Scratch PassLayout::carve(Slice slice, std::byte* memory, std::size_t room) const {
  const int block = block_queries(slice.count);
  const std::int64_t chunk = most_that_fit(chunk_range(slice.count).most, room, [&](std::int64_t length) {
    return lay_out(slice.count, block, length, nullptr).bytes;
  });
  Scratch scratch = lay_out(slice.count, block, chunk, memory);
  scratch.slots.first = static_cast<int>(slice.first);
  return scratch;
}

}  // namespace nearcode::engine::cuda
