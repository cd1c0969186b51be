#include "nearcode/kmeans.hpp"

#include <fmt/format.h>

#include "index/checks.hpp"
#include "index/kmeans/seeding.hpp"
#include "index/kmeans/trainer.hpp"
#include "nearcode/ranks.hpp"

namespace nearcode {
namespace {

using namespace training;

bool is_given(const Vectors& vectors) { return vectors.data != nullptr || vectors.dimension != 0; }

void check_arguments(const Shard& shard, const VectorSets& rows, const Clusters& clusters,
                     const KMeansOptions& options) {
  const std::int64_t count = rows.first.rows;
  const std::int64_t dimension = rows.first.dimension;
  checks::shape("rows", count, dimension);
  if (shard.total() < 1 || shard.total() > max_rows)
    throw InvalidInput(
        fmt::format("there are {} rows to cluster; expected 1 to {}", shard.total(), max_rows));
  if (rows.count < 0)
    throw InvalidInput(fmt::format("there are {} problems; expected 0 or more", rows.count));
  const std::int64_t most = max_rows / std::max<std::int64_t>(rows.count, 1);
  if (clusters.k < 1 || clusters.k > most)
    throw InvalidInput(fmt::format("k is {}; expected 1 to {}", clusters.k, most));
  checks::output_type("centroid", clusters.centroid_type);

  if (const VectorSets& initial = options.initial; is_given(initial.first)) {
    if (initial.count != rows.count || initial.first.rows != clusters.k ||
        initial.first.dimension != dimension) {
      throw InvalidInput(fmt::format(
          "the initial centroids are {} x {} x {}; expected {} x {} x {} (problems x k x dimension)",
          initial.count, initial.first.rows, initial.first.dimension, rows.count, clusters.k, dimension));
    }
  }
  if (const Vectors& weights = options.weights; is_given(weights)) {
    if (weights.rows != count || weights.dimension != 1) {
      throw InvalidInput(fmt::format("the weights are {} x {}; expected {} x 1, one for each row",
                                     weights.rows, weights.dimension, count));
    }
  }
}

Device choose_device(const Context& context, const VectorSets& rows, const Clusters& clusters,
                     const KMeansOptions& options, double reads) {
  const auto values = static_cast<double>(rows.count * rows.first.dimension);
  const auto count = static_cast<double>(rows.first.rows);
  const double products =
      reads * static_cast<double>(clusters.k + 128) * (values + 16.0 * static_cast<double>(rows.count));
  // A GPU's launches and waits over all the steps take as long as a few cores do for this many products.
  constexpr double latency = 5e9;
  const Vectors& initial = options.initial.first;
  const Vectors& weights = options.weights;
  return checks::place_call(
      context,
      {checks::operand("rows", rows),
       {"centroids", clusters.centroids, size_of(clusters.centroid_type), clusters.device, false},
       {"labels", clusters.labels, sizeof(std::int64_t), clusters.device, clusters.labels == nullptr},
       {"initial centroids", initial.data, size_of(initial.type), initial.device, !is_given(initial)},
       {"weights", weights.data, size_of(weights.type), weights.device,
        weights.rows == 0 || !is_given(weights)}},
      {std::max(0.0, products - latency), count * values, count * values});
}

void write_centroids(const State& state, const Clusters& clusters) {
  Supply supply(state.site, state.centroids(), clusters.centroid_type, 0, "centroids");
  const VectorSets ready = supply.take(deal(clusters.k), clusters.k);
  state.site.copy(static_cast<const std::byte*>(ready.first.data), state.site.device(),
                  static_cast<std::byte*>(clusters.centroids), clusters.device,
                  ready.count * ready.stride * static_cast<std::int64_t>(size_of(clusters.centroid_type)));
}

std::vector<KMeansFit> fit(const Context& context, const Shard& shard, const VectorSets& rows,
                           const Clusters& clusters, const KMeansOptions& options) {
  const Schedule schedule(shard.total(), clusters.k, rows.first.dimension, options);
  const bool labels_all = options.measure || clusters.labels != nullptr;
  const double training_reads = schedule.reads(schedule.steps());
  const double reads = training_reads + static_cast<double>(labels_all ? shard.total() : 0);
  const auto report = [&](double done) {
    if (options.progress && done < reads) options.progress(done / reads);
  };

  const Site site(context, choose_device(context, rows, clusters, options, reads / shard.ranks()));
  const bool is_float32 = clusters.centroid_type == ElementType::float32;
  const ElementType type =
      rows.first.type == ElementType::float64 ? ElementType::float64 : clusters.centroid_type;
  const State state(site, {rows.count, clusters.k, rows.first.dimension, type}, options.spherical,
                    is_float32);
  Feed feed(site, shard, rows, options.weights, type, reads);
  std::int64_t distinct = clusters.k;
  if (is_given(options.initial.first)) {
    plant_seeds(state, options.initial);
  } else {
    distinct = draw_seeds(state, feed, options.seed);
  }

  Trainer trainer(state, feed, distinct, schedule.largest_batch());
  bool is_done = distinct < clusters.k;
  for (std::int64_t number = 0; number < schedule.steps() && !is_done; ++number) {
    const Step step = schedule[number];
    trainer.take(step, number);
    is_done = schedule.is_lloyd() && trainer.has_converged(step, number);
    report(schedule.reads(number + 1));
  }
  std::vector<KMeansFit> fits;
  if (labels_all) {
    fits = trainer.finish(clusters.labels, clusters.device,
                          [&](std::int64_t done) { report(training_reads + static_cast<double>(done)); });
  }
  write_centroids(state, clusters);
  site.wait();
  if (options.progress) options.progress(1);
  return fits;
}

}  // namespace

std::vector<KMeansFit> kmeans(const Context& context, const VectorSets& rows, const Clusters& clusters,
                              const KMeansOptions& options) {
  LoneRank alone;
  return kmeans(context, alone, rows, clusters, options);
}

std::vector<KMeansFit> kmeans(const Context& context, Ranks& ranks, const VectorSets& rows,
                              const Clusters& clusters, const KMeansOptions& options) {
  return checks::reporting_memory("k-means", [&] {
    const Shard shard(ranks, rows);
    check_arguments(shard, rows, clusters, options);
    return rows.count == 0 ? std::vector<KMeansFit>() : fit(context, shard, rows, clusters, options);
  });
}

}  // namespace nearcode
