#include "index/codecs/training.hpp"

#include <algorithm>

#include "engine/refusals.hpp"
#include "index/sampling.hpp"

namespace nearcode::codecs {
namespace {

std::vector<float> survey(const Site& site, const Vectors& rows) {
  constexpr std::int64_t chunk = jobs::Survey::chunk_rows;
  const std::int64_t dimension = rows.dimension;
  const Batches batches(site, rows, {}, 0);
  // The ranges of chunks are surveyed as rows in their turn, until one chunk is left.
  const std::int64_t most = 2 * divide_up(batches.capacity(), chunk);
  const auto first = site.array<float>(most * dimension, "the ranges of columns");
  const auto second = site.array<float>(2 * divide_up(most, chunk) * dimension, "the ranges of columns");
  std::vector<float> ranges(2 * dimension, -FLT_MAX);
  std::fill_n(ranges.begin(), dimension, FLT_MAX);
  batches.run([&](const Batches::Batch& batch) {
    jobs::Survey job{batch.input, first.data(), batch.bad};
    for (engine::run(site, job); job.items() > 1; engine::run(site, job)) {
      job = {matrix(site, job.ranges, 2 * job.items(), dimension),
             job.ranges == first.data() ? second.data() : first.data(),
             {}};
    }
    const std::vector<float> found = site.download(job.ranges, 2 * dimension);
    for (std::int64_t i = 0; i < dimension; ++i) {
      // Adding 0 drops the sign of a zero, which would depend on the order.
      ranges[i] = std::min(ranges[i], found[i]) + 0.0F;
      ranges[dimension + i] = std::max(ranges[dimension + i], found[dimension + i]) + 0.0F;
    }
  });
  return ranges;
}

std::vector<float> survey_all(const Site& site, const Shard& shard, const Vectors& rows) {
  const std::int64_t dimension = rows.dimension;
  std::vector<float> all(2 * dimension * shard.ranks());
  std::ranges::copy(engine::numbered_from("vectors", shard.first(), [&] { return survey(site, rows); }),
                    &all[2 * dimension * shard.rank()]);
  shard.pool(all);
  for (std::int64_t i = 2 * dimension; i < std::ssize(all); ++i) {
    const std::int64_t place = i % (2 * dimension);
    all[place] = place < dimension ? std::min(all[place], all[i]) : std::max(all[place], all[i]);
  }
  all.resize(2 * dimension);
  return all;
}

}  // namespace

Phase Phase::part(double from, double to) const {
  Phase phase = *this;
  phase.start_ = start_ + from * length_;
  phase.length_ = (to - from) * length_;
  return phase;
}

void Phase::reached(double share) const {
  if (*tell_) (*tell_)(start_ + share * length_);
}

Training::Training(const Site& site, const Shard& shard, const Vectors& rows, std::int64_t sample_rows,
                   std::uint64_t seed)
    : site(site),
      shard(shard),
      rows(rows),
      sample_rows(sample_rows),
      seed(seed),
      ranges(survey_all(engine::home_of(site.context(), rows.device), shard, rows)) {}

Sample Training::draw(const Site& to, std::int64_t count, double scale,
                      const std::vector<float>& centre) const {
  std::vector<std::int64_t> chosen;  // of this rank's rows
  std::int64_t earlier = 0;
  for (const std::int64_t row : draw_rows<std::int64_t>(shard.total(), count, seed)) {
    if (row < shard.first()) ++earlier;
    if (row >= shard.first() && row < shard.end()) chosen.push_back(row - shard.first());
  }

  constexpr const char* purpose = "the sample for training";
  const Site home = engine::home_of(site.context(), rows.device);
  const Mirror chosen_there(home, chosen);
  const Mirror centre_there(home, centre);
  Array<float> memory = home.array<float>(count * rows.dimension, purpose);
  const Site::Guard guard(home);
  float* own = memory.data() + earlier * rows.dimension;
  if (!chosen.empty()) {
    engine::run(home, jobs::Convert{.from = rows.slice(0, std::ssize(chosen)),
                                    .to = own,
                                    .scale = scale,
                                    .centre = centre.empty() ? nullptr : centre_there.data(),
                                    .chosen = chosen_there.data()});
  }
  if (!shard.is_alone()) {
    std::vector<float> all(memory.size());
    home.copy(own, home.device(), all.data() + earlier * rows.dimension, Device::cpu(),
              std::ssize(chosen) * rows.dimension);
    shard.pool(all);
    home.upload(all, memory.data());
  }
  if (to.device() != home.device()) memory = to.copy_of(memory.data(), home.device(), memory.size(), purpose);
  const MatrixView<const float> view = reading(matrix(to, memory.data(), count, rows.dimension));
  return {std::move(memory), view};
}

std::vector<float> cluster(const Site& site, const VectorSets& rows, int codewords, KMeansOptions options,
                           const Phase& phase) {
  std::vector<float> centroids(rows.count * codewords * rows.first.dimension);
  // k-means by itself would take more passes, for a tenth of a percent.
  if (options.iterations < 0)
    options.iterations = std::clamp<std::int64_t>(rows_a_codeword / 2 * codewords / rows.first.rows, 4, 12);
  options.measure = false;
  options.progress = [&](double share) { phase.reached(share); };
  kmeans(site.context(), rows, {centroids.data(), codewords}, options);
  return centroids;
}

}  // namespace nearcode::codecs
