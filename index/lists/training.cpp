#include "index/lists/training.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "engine/frame.hpp"
#include "index/checks.hpp"
#include "index/codecs/training.hpp"
#include "index/sampling.hpp"

namespace nearcode::lists {
namespace {

/// A codec learns from at least this many rows, of which `sq` takes its ranges.
constexpr std::int64_t least_codec_sample = 1 << 16;
constexpr std::int64_t most_codec_sample = 1 << 21;

/// More rows than this hardly improve the lists. Many lists get fewer each, as k-means takes their square.
std::int64_t kmeans_sample(std::int64_t lists) {
  return std::max(64 * lists, std::clamp<std::int64_t>(256 * lists, 1 << 16, 1 << 20));
}

Held sample_of(const Site& site, const Vectors& rows, std::int64_t count, std::uint64_t seed) {
  return count >= rows.rows ? Held{rows}
                            : picked(site.context(), rows, draw_rows<std::int32_t>(rows.rows, count, seed));
}

Vectors view_of(const std::vector<float>& values, std::int64_t dimension) {
  return {values.data(), ElementType::float32, std::ssize(values) / dimension, dimension};
}

void check_options(const Vectors& rows, const IndexOptions& options) {
  check_metric(options.metric);
  const auto* count = std::get_if<std::int64_t>(&options.lists);
  if (count != nullptr && *count < 0)
    throw InvalidInput(fmt::format("lists is {}; expected 1 or more, or 0 for none", *count));
  if (count == nullptr) {
    const auto& centroids = std::get<Vectors>(options.lists);
    checks::same_dimension("centroids", centroids.dimension, "base", rows.dimension);
    if (centroids.rows < 1 || centroids.rows > max_rows)
      throw InvalidInput(fmt::format("there are {} centroids; expected 1 to {}", centroids.rows, max_rows));
    checks::vectors("centroids", centroids);
  }
  const bool learns_lists = count != nullptr && *count > 0;
  if (const auto* codec = std::get_if<Codec>(&options.codec)) {
    checks::same_dimension("rows of the base", rows.dimension, "codec", codec->dimension());
    if (learns_lists) {
      throw InvalidInput(fmt::format(
          "lists is {} and the codec is trained already, but codes are of differences from the centroids; "
          "expected a spec such as {}, or the centroids that the codec was trained for",
          *count, to_string(codec->spec())));
    }
  }
  const auto* spec = std::get_if<CodecSpec>(&options.codec);
  if (spec != nullptr) codecs::check_settings({.spec = *spec, .dimension = rows.dimension});
  if (rows.rows == 0 && (learns_lists || spec != nullptr)) {
    throw InvalidInput(
        learns_lists ? "the base has no rows to learn the lists from; expected some, or centroids"
                     : "the base has no rows to learn the codec from; expected some, or a trained codec");
  }
}

std::vector<float> given_centroids(const Context& context, const Vectors& given) {
  check_values(context, "centroids", given);
  const Site host(context, Device::cpu());
  const Held here = copied(host, given);
  std::vector<float> centroids(given.rows * given.dimension);
  engine::run(host, codecs::jobs::Convert{here.view, centroids.data()});
  return centroids;
}

/// They are sorted by their distance from the centre, so that outliers share tiles with each other.
std::vector<float> learned_centroids(const Site& site, const Vectors& rows, std::int64_t lists,
                                     const IndexOptions& options) {
  const std::int64_t dimension = rows.dimension;
  std::vector<float> found(lists * dimension);
  const bool is_cosine = options.metric == Metric::cosine;
  try {
    kmeans(site.context(), sample_of(site, rows, kmeans_sample(lists), options.seed).view,
           {found.data(), lists}, {.seed = options.seed, .spherical = is_cosine, .measure = false});
  } catch (const InvalidInput&) {
    if (!is_cosine) throw;
    return found;  // The rows have been checked, so none has a direction, and zeros serve as well as any.
  }

  const std::vector<double> centre =
      engine::choose_frame(engine::frame_sample(view_of(found, dimension)), Metric::sqeuclidean, false)
          .centre;
  std::vector<std::pair<double, std::int64_t>> order(lists);
  for (std::int64_t list = 0; list < lists; ++list) {
    order[list] = {kernels::ordered_sum(kernels::AddSquaredDifference(), &found[list * dimension],
                                        centre.data(), dimension),
                   list};
  }
  std::ranges::sort(order);
  std::vector<float> sorted(found.size());
  for (std::int64_t place = 0; place < lists; ++place)
    std::copy_n(&found[order[place].second * dimension], dimension, &sorted[place * dimension]);
  return sorted;
}

/// Under cosine, gives the centroids the one length that leaves the least of rows of length 1: their mean
/// cosine. Being equally long, they are then as near by distance as by cosine.
void fit_length(const Site& site, const Vectors& sample, std::vector<float>& centroids) {
  constexpr double least_length = 1.0 / 16;
  const std::vector<float> directions = centroids;
  const Vectors given = view_of(directions, sample.dimension);
  std::vector<double> distances(sample.rows);
  std::vector<std::int64_t> lists(sample.rows);
  search(site.context(), given, sample, {distances.data(), lists.data(), sample.rows, 1}, Metric::cosine);
  const double mean =
      std::accumulate(distances.begin(), distances.end(), 0.0) / static_cast<double>(sample.rows);
  engine::run(Site(site.context(), Device::cpu()),
              codecs::jobs::Normalize{given, centroids.data(), {}, std::max(1 - mean, least_length)});
}

Codec learned_codec(const Site& site, const Vectors& rows, CodecSpec spec, std::vector<float>& centroids,
                    const IndexOptions& options) {
  const bool is_cosine = options.metric == Metric::cosine;
  // The direction of a residual says nothing of its row's scores, so only whole rows get a score-aware codec.
  if (centroids.empty() && !is_cosine)
    return train_codec(site.context(), rows, spec, {.seed = options.seed, .metric = options.metric});
  const Held sample = sample_of(
      site, rows, std::clamp(codecs::rows_a_codeword << spec.bits, least_codec_sample, most_codec_sample),
      options.seed + 1);
  if (is_cosine && !centroids.empty()) fit_length(site, sample.view, centroids);
  const std::int64_t dimension = rows.dimension;
  const Site host(site.context(), Device::cpu());
  const Held residuals = allocate(host, ElementType::float32, sample.view.rows, dimension);
  std::vector<std::int32_t> lists(sample.view.rows);
  place_rows(site, options.metric, view_of(centroids, dimension), sample.view, lists.data(),
             [&](std::int64_t first, const Vectors& chunk) {
               host.bring(chunk, residuals.to_fill<float>() + first * dimension);
             });
  return train_codec(site.context(), residuals.view, spec, {.seed = options.seed});
}

}  // namespace

bool is_approximate(const IndexOptions& options) {
  const auto* count = std::get_if<std::int64_t>(&options.lists);
  return count == nullptr || *count != 0 || !std::holds_alternative<std::monostate>(options.codec);
}

void check_metric(Metric metric) {
  if (metric != Metric::manhattan && metric != Metric::hamming) return;
  throw InvalidInput(
      fmt::format("metric is {}; lists and codecs take sqeuclidean, euclidean, cosine or inner_product",
                  to_string(metric)));
}

std::shared_ptr<const Quantizer> train(const Site& site, const Vectors& rows, const IndexOptions& options) {
  check_options(rows, options);
  site.wait();  // the caller's stream may still be writing host memory
  check_values(site.context(), "base", rows);
  std::vector<float> centroids;
  if (const auto* given = std::get_if<Vectors>(&options.lists)) {
    centroids = given_centroids(site.context(), *given);
  } else if (const auto lists = std::get<std::int64_t>(options.lists); lists > 0) {
    centroids = learned_centroids(site, rows, std::min(lists, rows.rows), options);
  }
  std::optional<Codec> codec;
  if (const auto* given = std::get_if<Codec>(&options.codec)) codec = *given;
  if (const auto* spec = std::get_if<CodecSpec>(&options.codec))
    codec = within_range([&] { return learned_codec(site, rows, *spec, centroids, options); });
  return std::make_shared<const Quantizer>(site.context(), options.metric, rows.dimension,
                                           std::move(centroids), std::move(codec));
}

}  // namespace nearcode::lists
