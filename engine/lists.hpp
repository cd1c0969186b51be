// Back ends whose rows are cut into *lists*, one for each centroid, of which a query *probes* the nearest.
//
// A search through the pipeline takes `Scope::probes` and perhaps a mask, but no labels, members or range. It
// returns exactly what a search of the probed lists' rows would, with padding if fewer than k of them pass.
// The probed lists are those of the centroids that an exact search by the index's metric returns.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/backend.hpp"
#include "kernels/decoder.hpp"
#include "nearcode/codec.hpp"

namespace nearcode::engine {

/// In host memory. A back end keeps no reference to it.
struct Partition {
  /// Dense float32, with acceptable values. Lists share tiles with their neighbours, so outliers should be
  /// side by side.
  Vectors centroids;
  std::span<const std::int32_t> of_rows;  ///< each row's list
};

/// The rows sorted by list, and within it by number. A *position* is a place in that order.
struct ListOrder {
  explicit ListOrder(const Partition& partition);

  std::vector<std::int32_t> starts;  ///< each list's first position, and then the number of rows
  std::vector<std::int32_t> rows;    ///< at each position
};

/// Rows that are their centroid plus a decoded code. The metric is Euclidean or the inner product, and
/// `Backend::rows` has no rows.
struct CodedRows {
  const CodecParts& parts;    ///< its rotation is the caller's to apply, to centroids and queries
  const std::uint8_t* codes;  ///< dense, in host memory, by row. They must outlive a back end on the CPU.
};

/// The arrays of a Decoder in host memory, and the centroids padded as it wants them.
class DecoderTables {
 public:
  DecoderTables(const CodecParts& parts, const Vectors& given_centroids);

  [[nodiscard]] kernels::Decoder decoder() const;

  std::vector<float> table;
  std::vector<std::int32_t> indices;
  std::vector<float> centroids;

 private:
  kernels::Decoder shape_;
};

/// `shape` comes from `choose_route` for `device`, and the metric is neither manhattan nor hamming. `rows`
/// and `borrow` are as for an exact back end there. A GPU must have the wgmma or the mma route.
std::unique_ptr<Backend> make_list_backend(const Context& context, Device device, const Vectors& rows,
                                           IndexShape shape, bool borrow, const Partition& partition);
std::unique_ptr<Backend> make_list_backend(const Context& context, Device device, const CodedRows& rows,
                                           IndexShape shape, const Partition& partition);

}  // namespace nearcode::engine
