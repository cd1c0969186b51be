#include "engine/lists.hpp"

#include <algorithm>
#include <numeric>

#include "engine/cpu/lists.hpp"
#include "engine/cuda/lists.hpp"

namespace nearcode::engine {

ListOrder::ListOrder(const Partition& partition)
    : starts(partition.centroids.rows + 1), rows(partition.of_rows.size()) {
  for (const std::int32_t list : partition.of_rows) ++starts[list + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::int32_t> next = starts;
  for (std::int32_t row = 0; row < std::ssize(rows); ++row) rows[next[partition.of_rows[row]]++] = row;
}

DecoderTables::DecoderTables(const CodecParts& parts, const Vectors& given_centroids) {
  const auto dimension = static_cast<int>(parts.dimension);
  const auto [kind, books, bits] = parts.spec;
  const std::int64_t width = round_up(dimension, kernels::Decoder::padding);
  const auto padded = [&](const float* values, std::int64_t count) {
    std::vector<float> rows(count * width);
    for (std::int64_t row = 0; row < count; ++row)
      std::copy_n(values + row * dimension, dimension, &rows[row * width]);
    return rows;
  };
  shape_ = {.layout = {kind == CodecKind::sq ? dimension : books, bits},
            .width = static_cast<int>(width),
            .stages = kind == CodecKind::rq ? books : 1,
            .is_scalar = kind == CodecKind::sq,
            .has_fours = kind == CodecKind::rq || (kind != CodecKind::sq && dimension % (4 * books) == 0)};
  centroids = padded(static_cast<const float*>(given_centroids.data), given_centroids.rows);
  indices.resize(width);
  const std::int64_t codewords = shape_.layout.codewords();
  if (kind == CodecKind::sq) {
    table = padded(parts.codebooks.data(), 2);
    std::iota(indices.begin(), indices.begin() + dimension, 0);
  } else if (kind == CodecKind::rq) {
    table = padded(parts.codebooks.data(), books * codewords);
  } else {
    const kernels::codecs::Split split(dimension, books);
    table.resize(codewords * width);
    for (int book = 0; book < split.filled_books(); ++book) {
      std::fill_n(&indices[split.first(book)], split.width(book), book);
      for (std::int64_t word = 0; word < codewords; ++word) {
        std::copy_n(&parts.codebooks[(book * codewords + word) * split.width(0)], split.width(book),
                    &table[word * width + split.first(book)]);
      }
    }
  }
}

kernels::Decoder DecoderTables::decoder() const {
  kernels::Decoder decoder = shape_;
  decoder.table = table.data();
  decoder.indices = indices.data();
  return decoder;
}

std::unique_ptr<Backend> make_list_backend(const Context& context, Device device, const Vectors& rows,
                                           IndexShape shape, bool borrow, const Partition& partition) {
  shape.lists = partition.centroids.rows;
  if (!device.is_cuda()) return cpu::make_list_backend(context, rows, shape, borrow, partition);
  return cuda::make_list_backend(context, device.ordinal, rows, shape, borrow, partition);
}

std::unique_ptr<Backend> make_list_backend(const Context& context, Device device, const CodedRows& rows,
                                           IndexShape shape, const Partition& partition) {
  shape.lists = partition.centroids.rows;
  if (!device.is_cuda()) return cpu::make_list_backend(context, rows, shape, partition);
  return cuda::make_list_backend(context, device.ordinal, rows, shape, partition);
}

}  // namespace nearcode::engine
