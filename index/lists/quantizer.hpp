// What an approximate index has learned, and all its segments share: centroids, a codec, or both.
//
// With a codec, a row stands for its centroid plus its decoded code. Under cosine those are of the row at
// length 1. The back ends work in a *searched space*, which is turned by the rotation of `opq`, and under
// cosine shrunk by the root of 2, so that a squared distance there is a cosine distance.
#pragma once

#include <functional>
#include <optional>

#include "engine/refusals.hpp"
#include "index/lists/held.hpp"
#include "nearcode/index.hpp"

namespace nearcode::lists {

/// Some rows' lists and codes: dense, in host memory, by row. What an index has not has no columns.
struct Coding {
  static constexpr ElementType list_type =
      ElementType::float32;  ///< as large as the int32 that it stands for

  Held lists = {};
  Held codes = {};

  [[nodiscard]] std::span<const std::int32_t> of_rows() const {
    return {static_cast<const std::int32_t*>(lists.view.data), static_cast<std::size_t>(lists.view.rows)};
  }
};

class Quantizer {
 public:
  /// The values of the centroids, which may be none, are acceptable.
  Quantizer(const Context& context, Metric metric, std::int64_t dimension, std::vector<float> centroids,
            std::optional<Codec> codec);

  [[nodiscard]] std::int64_t lists() const { return std::ssize(centroids_) / dimension_; }
  [[nodiscard]] const std::vector<float>& centroids() const { return centroids_; }
  [[nodiscard]] const std::optional<Codec>& codec() const { return codec_; }

  /// Room for so many rows.
  [[nodiscard]] Coding allocate_coding(const Context& context, std::int64_t rows) const;

  /// The rows may be in any memory, and their values are acceptable.
  [[nodiscard]] Coding encode(const Site& site, const Vectors& rows) const;

  /// To float32 in host memory.
  [[nodiscard]] Held decode(const Context& context, const Coding& coding) const;

  // ---- The searched space ----

  [[nodiscard]] Metric searched_metric() const { return normalizes() ? Metric::sqeuclidean : metric_; }
  [[nodiscard]] const CodecParts& searched_parts() const { return searched_parts_; }
  [[nodiscard]] Vectors searched_centroids() const;
  [[nodiscard]] bool moves_queries() const { return normalizes() || !searched_parts_.rotation.empty(); }

  /// Refuses codes whose rows, which are sums, pass float32's range there.
  void check_sums(const Context& context, const Coding& coding) const;

  /// `rotation` is that of the parts, in the site's memory.
  [[nodiscard]] Held searched_queries(const Site& site, const Vectors& queries, const float* rotation) const;

 private:
  [[nodiscard]] bool normalizes() const { return codec_ && metric_ == Metric::cosine; }

  Metric metric_;
  std::int64_t dimension_;
  std::vector<float> centroids_;
  std::optional<Codec> codec_;
  CodecParts searched_parts_ = {};
  std::vector<float> searched_centroids_;  ///< empty without a codec
  bool may_overflow_ = false;
};

/// Takes the number of a chunk's first row, and what a codec is to encode of it, in the site's memory.
using TakeResiduals = std::function<void(std::int64_t first, const Vectors& residuals)>;

/// Goes through acceptable rows in chunks. If there are centroids, it writes each row's list to `lists`, in
/// host memory. `take` may be empty.
void place_rows(const Site& site, Metric metric, const Vectors& centroids, const Vectors& rows,
                std::int32_t* lists, const TakeResiduals& take);

/// Returns what `call` returns. It gives residuals to a codec, which refuses those that have overflowed.
template <class Call>
auto within_range(const Call& call) {
  try {
    return call();
  } catch (const engine::RefusedValue&) {
    throw InvalidInput(
        "a row's difference from its centroid, or its rotation, is beyond float32's range; a codec expects "
        "smaller values");
  }
}

}  // namespace nearcode::lists
