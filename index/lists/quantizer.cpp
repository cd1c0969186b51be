#include "index/lists/quantizer.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/pipeline.hpp"
#include "index/backends.hpp"
#include "index/codecs/batches.hpp"
#include "index/codecs/parts.hpp"

namespace nearcode::lists {
namespace {

namespace jobs = kernels::codecs;
using codecs::Batches;
using codecs::matrix;

constexpr double searched_length = std::numbers::sqrt2 / 2;

/// Writes rows × rotation. All three are dense, and in the site's memory.
void rotate(const Site& site, const float* rows, std::int64_t count, std::int64_t dimension,
            const float* rotation, float* to) {
  engine::run(
      site, jobs::Multiply{matrix(site, rows, count, dimension), matrix(site, rotation, dimension, dimension),
                           matrix(site, to, count, dimension)});
}

/// Writes dense float32 rows: of `length`, or as they are if that is 0.
void convert(const Site& site, const Batches::Batch& batch, double length, float* to) {
  if (length == 0) return engine::run(site, jobs::Convert{batch.input, to, batch.bad});
  engine::run(site, jobs::Normalize{batch.input, to, batch.bad, length});
}

/// Below this no row overflows: it is a centroid plus at most 256 codewords or steps, and a rotation
/// lengthens a centroid's values at most 256 times.
bool has_huge_value(const std::vector<float>& values) {
  return std::ranges::any_of(values, [](float value) { return std::fabs(value) > 0x1p118F; });
}

}  // namespace

Quantizer::Quantizer(const Context& context, Metric metric, std::int64_t dimension,
                     std::vector<float> centroids, std::optional<Codec> codec)
    : metric_(metric), dimension_(dimension), centroids_(std::move(centroids)), codec_(std::move(codec)) {
  if (!codec_) return;
  const double scale = normalizes() ? searched_length : 1;
  searched_parts_ = codec_->parts();
  searched_parts_.codebooks = codecs::scaled(searched_parts_.codebooks, scale);
  searched_centroids_ = codecs::scaled(centroids_, scale);
  may_overflow_ = has_huge_value(searched_parts_.codebooks) || has_huge_value(searched_centroids_);
  if (searched_parts_.rotation.empty()) return;
  const std::vector<float> unturned = searched_centroids_;
  rotate(Site(context, Device::cpu()), unturned.data(), lists(), dimension, searched_parts_.rotation.data(),
         searched_centroids_.data());
  within_range([&] { check_values(context, "centroids", searched_centroids()); });
}

Vectors Quantizer::searched_centroids() const {
  return {(codec_ ? searched_centroids_ : centroids_).data(), ElementType::float32, lists(), dimension_};
}

Coding Quantizer::allocate_coding(const Context& context, std::int64_t rows) const {
  const Site host(context, Device::cpu());
  Coding coding;
  if (lists() > 0) coding.lists = allocate(host, Coding::list_type, rows, 1);
  if (codec_) coding.codes = allocate(host, ElementType::uint8, rows, codec_->code_bytes());
  return coding;
}

Coding Quantizer::encode(const Site& site, const Vectors& rows) const {
  Coding coding = allocate_coding(site.context(), rows.rows);
  const TakeResiduals write_codes = [&](std::int64_t first, const Vectors& residuals) {
    const std::int64_t bytes = codec_->code_bytes();
    within_range([&] {
      codec_->encode(site.context(), residuals,
                     {coding.codes.to_fill<std::uint8_t>() + first * bytes, residuals.rows, bytes});
    });
  };
  place_rows(site, metric_, {centroids_.data(), ElementType::float32, lists(), dimension_}, rows,
             coding.lists.to_fill<std::int32_t>(), codec_ ? write_codes : TakeResiduals());
  return coding;
}

Held Quantizer::decode(const Context& context, const Coding& coding) const {
  const Site host(context, Device::cpu());
  Held rows = allocate(host, ElementType::float32, coding.codes.view.rows, dimension_);
  auto* row = rows.to_fill<float>();
  codec_->decode(host.context(), coding.codes.view, {row, rows.view.rows, dimension_});
  for (const std::int32_t list : coding.of_rows())
    row = std::transform(row, row + dimension_, &centroids_[list * dimension_], row, std::plus());
  return rows;
}

void Quantizer::check_sums(const Context& context, const Coding& coding) const {
  if (!may_overflow_) return;
  CodecParts unturned = searched_parts_;
  unturned.rotation.clear();
  if (unturned.spec.kind == CodecKind::opq) unturned.spec.kind = CodecKind::pq;
  const Codec codec(std::move(unturned));
  const Context host = context.with_device(Device::cpu());
  std::vector<float> row(dimension_);
  for (std::int64_t number = 0; number < coding.codes.view.rows; ++number) {
    codec.decode(host, coding.codes.view.slice(number, 1), {row.data(), 1, dimension_});
    for (std::int64_t column = 0; column < dimension_; ++column) {
      const float centroid =
          lists() > 0 ? searched_centroids_[coding.of_rows()[number] * dimension_ + column] : 0;
      if (!std::isfinite(centroid + row[column]))
        throw InvalidInput(
            "a row's code decodes to a value beyond float32's range; a codec expects smaller values");
    }
  }
}

Held Quantizer::searched_queries(const Site& site, const Vectors& queries, const float* rotation) const {
  if (!moves_queries()) return {queries};
  const bool rotates = !searched_parts_.rotation.empty();
  Held moved = allocate(site, ElementType::float32, queries.rows, dimension_);
  const Batches batches(site, queries, {moved.to_fill(), 4 * dimension_, site.device()},
                        rotates ? 4 * dimension_ : 0);
  const auto unturned =
      site.array<float>(rotates ? batches.capacity() * dimension_ : 0, "a batch of queries");
  batches.run([&](const Batches::Batch& batch) {
    auto* to = static_cast<float*>(batch.output);
    convert(site, batch, normalizes() ? searched_length : 0, rotates ? unturned.data() : to);
    if (rotates) rotate(site, unturned.data(), batch.input.rows, dimension_, rotation, to);
  });
  return moved;
}

void place_rows(const Site& site, Metric metric, const Vectors& centroids, const Vectors& rows,
                std::int32_t* lists, const TakeResiduals& take) {
  if (rows.rows == 0) return;
  const bool is_cosine = metric == Metric::cosine;
  const bool has_lists = centroids.rows > 0;
  if (!has_lists && !is_cosine) return take(0, rows);
  const std::unique_ptr<engine::Backend> nearest =
      has_lists ? make_backend(site.context(), centroids, Device::cpu(),
                               {.metric = is_cosine ? Metric::cosine : Metric::sqeuclidean})
                : nullptr;
  const std::int64_t dimension = rows.dimension;
  const int copies = !take ? 0 : has_lists ? 2 : 1;
  const Batches batches(site, rows, {}, 12 + 4 * copies * dimension);
  const auto scratch = site.array<float>(copies * batches.capacity() * dimension, "a batch of rows");
  const HeldResults found(site, batches.capacity(), 1, ElementType::float32);
  std::int64_t first = 0;
  batches.run([&](const Batches::Batch& batch) {
    const std::int64_t count = batch.input.rows;
    if (has_lists) {
      engine::search_view(site.context(), *nearest, batch.input, found.view().slice(0, count));
      std::ranges::copy(site.download(found.view().ids, count), lists + first);
    }
    if (take) {
      float* residuals = scratch.data() + (has_lists ? count * dimension : 0);
      convert(site, batch, is_cosine ? 1 : 0, scratch.data());
      if (has_lists) {
        engine::run(site,
                    jobs::Residuals{.rows = codecs::reading(matrix(site, scratch.data(), count, dimension)),
                                    .beams = {found.view().ids, nullptr, 1, 1},
                                    .width = 1,
                                    .stages = 1,
                                    .codewords = static_cast<int>(centroids.rows),
                                    .codebooks = static_cast<const float*>(nearest->rows().data),
                                    .residuals = residuals});
      }
      take(first, matrix(site, residuals, count, dimension));
    }
    first += count;
  });
}

}  // namespace nearcode::lists
