// Thousands of random updates, saves, loads and searches, each checked against the model.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tests/live/approximate.hpp"

namespace nearcode::tests {
namespace {

struct Story {
  std::uint64_t seed;
  Metric metric;
  std::int64_t dimension;
  std::int64_t most_rows;  ///< in one update
  int steps;
};

class Life {
 public:
  Life(const Context& context, const Story& story, const IndexOptions& options)
      : context_(context),
        story_(story),
        options_(options),
        random_(story.seed),
        model_(story.dimension, story.metric),
        index_(context, draw_rows(0), options) {}

  /// Returns the most segments that a search went through.
  std::int64_t live() {
    for (int step = 0; step < story_.steps && !testing::Test::HasFailure(); ++step) {
      SCOPED_TRACE(fmt::format("seed {}, {}, step {}", story_.seed, to_string(story_.metric), step));
      const std::int64_t action = random_.below(100);
      if (action < 35) {
        add();
      } else if (action < 55) {
        remove();
      } else if (action < 85) {
        search();
      } else if (action < 93) {
        range_search();
      } else if (action < 95) {
        index_ = Index::from_bytes(context_, index_.to_bytes(context_), options_);
      } else {
        EXPECT_TRUE(model_.is_held_by(context_, index_));
      }
    }
    return most_segments_;
  }

 private:
  /// Mostly few, so that segments of many sizes arise.
  std::int64_t draw_count() { return 1 + random_.below(random_.one_in(12) ? story_.most_rows : 12); }

  /// Of any type, scale and mean. Many are drawn from a few patterns, so that distances tie.
  Table draw_rows(std::int64_t count) {
    const ElementType type = story_.metric == Metric::hamming ? ElementType::uint8
                             : random_.one_in(3)              ? random_.pick(all_types)
                                                              : ElementType::float32;
    const double scale = random_.pick({1.0, 1.0, 1.0, 1e-3, 300.0});
    const double mean = random_.pick({0.0, 0.0, 0.0, 100.0});
    std::int64_t pattern = -1;
    return {count, story_.dimension,
            [&](std::int64_t, std::int64_t column) {
              if (column == 0) pattern = random_.one_in(3) ? random_.below(8) : -1;
              return pattern < 0 ? mean + scale * random_.normal()
                                 : static_cast<double>(pattern >> column % 3 & 1);
            },
            type};
  }

  /// Present ones, absent ones and repeats.
  Ids draw_ids(std::int64_t count) {
    const Ids present = model_.ids();
    Ids ids(count);
    for (std::int64_t& id : ids)
      id = present.empty() || random_.one_in(4) ? random_.below(model_.highest_id + 50)
                                                : random_.pick(present);
    return ids;
  }

  Ids draw_labels(std::int64_t count) {
    Ids labels(count);
    for (std::int64_t& label : labels) label = random_.pick<std::int64_t>({0, 0, 0, 7, -5, INT64_MAX});
    return labels;
  }

  Filter draw_filter(std::int64_t queries) {
    Filter filter;
    const auto size = [&] { return random_.below(random_.one_in(2) ? 6 : std::ssize(model_.rows) + 1); };
    if (random_.one_in(3)) filter.allow = allow_ = draw_ids(size());
    if (random_.one_in(3)) filter.deny = deny_ = draw_ids(size());
    if (random_.one_in(5)) filter.labels = labels_ = draw_labels(queries);
    return filter;
  }

  void add() {
    Ids ids;
    if (random_.one_in(2)) {
      std::set<std::int64_t> seen;
      for (const std::int64_t id : draw_ids(draw_count())) {
        if (seen.insert(id).second) ids.push_back(id);
      }
      if (random_.one_in(3)) std::ranges::sort(ids);
      if (random_.one_in(20)) ids.push_back(model_.highest_id + (std::int64_t{1} << 40U));
    }
    const Table rows = draw_rows(ids.empty() ? draw_count() : std::ssize(ids));
    const Ids labels = draw_labels(rows.rows());
    RowTags tags{.labels = labels};
    if (!ids.empty()) tags.ids = ids;
    const bool has_present = std::ranges::any_of(ids, [&](auto id) { return model_.rows.contains(id); });
    if (has_present) {
      EXPECT_TRUE(throws<InvalidInput>([&] { index_.add(context_, rows, tags); }, {"already"}));
    }
    EXPECT_EQ(index_.add(context_, rows, tags, has_present ? IfPresent::replace : IfPresent::refuse),
              ids.empty() ? model_.highest_id + 1 : ids.front());
    model_.add(rows, ids, labels);
  }

  void remove() {
    const std::int64_t size = std::ssize(model_.rows);
    const Ids ids =
        random_.one_in(100) ? model_.ids() : draw_ids(size > 2 * story_.most_rows ? size : draw_count());
    EXPECT_EQ(index_.remove(context_, ids), model_.remove(ids));
  }

  void search() {
    const Table queries = draw_rows(1 + random_.below(3));
    const std::int64_t k = random_.pick({1, 2, 10, 10, 40, 3000});
    const Filter filter = draw_filter(queries.rows());
    const Answer found = tests::search(context_, index_, queries, k, filter, exhaustive(index_));
    EXPECT_TRUE(same(found, model_.search(queries, k, filter)));
    if (index_.lists() > 0 || index_.codec()) search_approximately(queries, filter, found);
    for (const PassReport& pass : found.report.passes)
      most_segments_ = std::max(most_segments_, pass.queries / queries.rows());
  }

  /// It finds as many rows as the exact search, none nearer, and the same as after a save and a load.
  void search_approximately(const Table& queries, const Filter& filter, const Answer& exact) {
    Probing probing;
    if (index_.lists() > 0 && random_.one_in(2)) probing.probes = 1;
    const Answer found = tests::search(context_, index_, queries, exact.k, filter, probing);
    const double sign = story_.metric == Metric::inner_product ? -1 : 1;
    for (std::size_t i = 0; i < found.ids.size(); ++i) {
      ASSERT_EQ(found.ids[i] < 0, exact.ids[i] < 0);
      ASSERT_GE(sign * found.distances[i], sign * exact.distances[i]);
    }
    if (!random_.one_in(4)) return;
    const Index loaded = Index::from_bytes(context_, index_.to_bytes(context_));
    EXPECT_TRUE(same(tests::search(context_, loaded, queries, exact.k, filter, probing), found));
  }

  /// The radius is some row's own distance.
  void range_search() {
    const Table queries = draw_rows(1 + random_.below(3));
    const Answer nearest = model_.search(queries, 1 + random_.below(50));
    const double radius = nearest.distances.back();
    const Filter filter = draw_filter(queries.rows());
    EXPECT_TRUE(same(index_.range_search(context_, queries, radius, filter),
                     model_.range_search(queries, radius, filter)));
  }

  const Context& context_;
  Story story_;
  IndexOptions options_;
  Random random_;
  Model model_;
  Index index_;
  Ids allow_;
  Ids deny_;
  Ids labels_;
  std::int64_t most_segments_ = 0;
};

using RandomLife = RouteTest;

TEST_P(RandomLife, AlwaysEqualsTheOracle) {
  std::uint64_t seed = 0;
  for (const Metric metric : {Metric::sqeuclidean, Metric::euclidean, Metric::cosine, Metric::inner_product,
                              Metric::manhattan, Metric::hamming}) {
    ++seed;
    const auto dimension = static_cast<std::int64_t>(7 * seed - 4);
    const IndexOptions options{.metric = metric, .small_segment = seed == 1 ? -1 : 4};
    EXPECT_GE(Life(context(), {seed, metric, dimension, 900, 1000}, options).live(), seed == 1 ? 1 : 3);
  }
}

TEST_P(RandomLife, OfAnApproximateIndex) {
  std::uint64_t seed = 10;
  for (const auto& [metric, lists, codec] :
       std::vector<std::tuple<Metric, int, const char*>>{{Metric::euclidean, 12, nullptr},
                                                         {Metric::cosine, 70, nullptr},
                                                         {Metric::sqeuclidean, 70, "pq3x4"},
                                                         {Metric::cosine, 12, "opq4x3"},
                                                         {Metric::inner_product, 0, "sq4"}}) {
    const Index trained(context(), normal(300, 9, 1), approximate(lists, codec, metric));
    const std::vector<float> centroids = trained.centroids();
    IndexOptions options{.metric = metric, .small_segment = 4};
    if (lists > 0) options.lists = view_of(centroids, 9);
    if (codec != nullptr) options.codec = *trained.codec();
    EXPECT_GE(Life(context(), {++seed, metric, 9, 500, 500}, options).live(), 3);
  }
}

NEARCODE_ON_BOTH_DEVICES(RandomLife);

}  // namespace
}  // namespace nearcode::tests
