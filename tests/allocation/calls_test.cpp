// Makes each allocation of each public call fail in turn. The call must throw OutOfMemory or give the right
// answer, leak nothing, and leave its index and its context as they were.
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <numeric>

#include "nearcode/datasets.hpp"
#include "tests/allocation/faults.hpp"
#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t row_count = 300;
constexpr std::int64_t dimension = 8;
constexpr std::int64_t query_count = 20;
constexpr std::int64_t k = 2;
constexpr double radius = 5;

std::int64_t first_in_turn() {
  static const char* const asked = std::getenv("NEARCODE_ALLOCATIONS_IN_TURN");
  return asked == nullptr ? 48 : std::stoll(asked);
}

/// These may come after an update has taken effect.
constexpr std::int64_t last_in_turn = 8;

/// Training repeats its steps thousands of times, so between those, allocations are tried ever more sparsely.
std::int64_t after(std::int64_t allowed) {
  return allowed + 1 + (allowed < first_in_turn() ? 0 : allowed / 6);
}

Ids multiples(std::int64_t count, std::int64_t step, std::int64_t modulus = INT64_MAX) {
  Ids values;
  for (std::int64_t i = 0; i < count; ++i) values.push_back(i * step % modulus);
  return values;
}

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// A call's arguments and the room for its results, made beforehand so that only the library allocates.
struct Scene final : Source, Sink, MatrixSink {
  explicit Scene(const ContextOptions& options) : context(options) {}

  [[nodiscard]] ElementType type() const override { return ElementType::float32; }
  [[nodiscard]] std::int64_t dimension() const override { return rows.dimension; }
  std::int64_t read(void* to, std::int64_t /*capacity*/) override {
    if (queries_read == query_count) return 0;
    std::memcpy(to, queries.slice(queries_read, 5).data, 5 * queries.dimension * sizeof(float));
    queries_read += 5;
    return 5;
  }
  void write(std::int64_t first, const Results& batch) override {
    std::copy_n(batch.ids, batch.queries * batch.k, &integers[first * batch.k]);
  }
  void write(std::int64_t /*pair*/, std::int64_t first, const Vectors& part) override {
    std::copy_n(static_cast<const float*>(part.data), part.rows * part.dimension,
                &floats[first * part.dimension]);
  }

  Results results(std::int64_t count = query_count) { return {doubles.data(), integers.data(), count, k}; }

  /// What a failed call must leave alone.
  [[nodiscard]] std::string state() const {
    std::string text = index ? index->to_bytes(context) : "";
    for (const auto& entry : fs::directory_iterator(file.parent_path()))
      text += fmt::format("{} {}", entry.path().string(), entry.file_size());
    return text;
  }

  /// All that a call may have written. An index is judged by its searches too.
  std::string outcome() {
    // A removal that is short of memory leaves the choice of new defaults to the next update.
    if (index) index->remove(context, Ids());
    std::string text = state() + bytes + bytes_of(integers) + bytes_of(doubles) + bytes_of(floats) +
                       bytes_of(codes) + bytes_of(within.offsets) + bytes_of(within.ids) +
                       bytes_of(within.distances);
    if (index) text += bytes_of(search(context, *index, queries, k).ids);
    return codec ? text + codec->to_bytes(context) : text;
  }

  const Context context;
  const Vectors rows = normal(row_count, tests::dimension, 1);
  const Vectors queries = normal(query_count, tests::dimension, 2);
  const Ids ids = multiples(row_count, 7, 307);
  const Ids labels = multiples(row_count, 1, 3);
  const Ids some_ids = multiples(query_count, 7);
  const Ids many_ids = multiples(row_count / 2, 2);
  const Integers query_labels{labels.data(), query_count};
  const fs::path file = fs::temp_directory_path() / fmt::format("nearcode-allocation-{}", getpid()) / "saved";

  IndexOptions options;
  std::optional<Index> index;
  std::optional<Codec> codec;
  std::string saved;
  std::vector<std::string> names = {"a name that is too long to be held in place"};
  std::int64_t queries_read = 0;

  Ids integers = Ids(row_count * k);
  Distances doubles = Distances(row_count * k);
  std::vector<float> floats = std::vector<float>(row_count * query_count);
  std::vector<std::uint8_t> codes = std::vector<std::uint8_t>(row_count * tests::dimension);
  RangeResults within;
  std::string bytes;
};

using Step = std::function<void(Scene&)>;

class FailedAllocation : public RouteTest {
 protected:
  void TearDown() override { fs::remove_all(Scene({}).file.parent_path()); }

  /// `prepare` runs before each try of `call`, and its allocations do not fail.
  void check(
      const Step& call, const Step& prepare = [](Scene&) {}) {
    if (HasFailure()) return;
    const auto start = [&] {
      auto scene = std::make_unique<Scene>(context_options);
      fs::remove_all(scene->file.parent_path());
      fs::create_directory(scene->file.parent_path());
      prepare(*scene);
      return scene;
    };
    auto scene = start();
    const std::string before = scene->state();
    call(*scene);
    const std::string expected = scene->outcome();
    scene.reset();

    int tries = 0;
    std::int64_t unused = 0;
    const auto attempt = [&](std::int64_t allowed, Shortage shortage) {
      SCOPED_TRACE(fmt::format("a {} shortage after {} allocations",
                               shortage == Shortage::passing ? "passing" : "lasting", allowed));
      ++tries;
      const std::int64_t live = live_allocations();
      scene = start();
      if (is_refused(call, *scene, allowed, shortage, unused)) {
        ASSERT_LT(unused, 0);
        ASSERT_TRUE(scene->state() == before) << "the index or a file has changed";
        scene->queries_read = 0;
        call(*scene);
      }
      ASSERT_TRUE(scene->outcome() == expected) << "the answer is wrong";
      scene.reset();
      if (HasFailure()) return;
      ASSERT_EQ(live_allocations(), live) << "memory has leaked";
    };
    for (const Shortage shortage : {Shortage::passing, Shortage::lasting}) {
      std::int64_t allowed = 0;
      for (attempt(allowed, shortage); unused < 0 && !HasFailure();)
        attempt(allowed = after(allowed), shortage);
      const std::int64_t total = allowed - unused;
      for (allowed = std::max(first_in_turn(), total - last_in_turn); allowed < total && !HasFailure();
           ++allowed)
        attempt(allowed, shortage);
      if (HasFailure()) return;
    }
    fmt::print("{} tries\n", tries);
  }

  ContextOptions context_options{.device = device(), .threads = 1, .allocator = faulty_gpu_allocator()};

 private:
  static bool is_refused(const Step& call, Scene& scene, std::int64_t allowed, Shortage shortage,
                         std::int64_t& unused) {
    std::exception_ptr error;
    {
      const Fault fault(allowed, shortage);
      try {
        call(scene);
      } catch (...) {
        error = std::current_exception();
      }
      unused = Fault::unused();
    }
    try {
      if (error) std::rethrow_exception(error);
    } catch (const OutOfMemory&) {
      // As it should be.
    } catch (const std::bad_alloc&) {
      // In a lasting shortage there is no memory for a message.
      EXPECT_TRUE(shortage == Shortage::lasting) << "std::bad_alloc escaped";
    } catch (const datasets::FileError& refusal) {
      EXPECT_TRUE(mentions(refusal.what(), {"cannot map", "memory"}));
    } catch (const std::exception& other) {
      ADD_FAILURE() << "another error: " << other.what();
    }
    return error != nullptr;
  }
};

TEST_P(FailedAllocation, Contexts) {
  check([&](Scene& scene) {
    const Context own(context_options);
    search(own, scene.rows, scene.queries, scene.results());
  });
}

TEST_P(FailedAllocation, SearchesWithoutAnIndex) {
  context_options.threads = 3;
  check([](Scene& scene) {
    search(scene.context, scene.rows, scene.queries, scene.results(), Metric::cosine);
  });
  check([](Scene& scene) { search_self(scene.context, scene.rows, scene.results(row_count)); });
  check([](Scene& scene) { scene.bytes = explain(scene.context, {row_count, dimension, query_count, k}); });
}

TEST_P(FailedAllocation, SearchOfRowsBeyondTheBudget) {
  context_options.memory_budget = 3 << 20;
  check([](Scene& scene) { search(scene.context, scene.rows, scene.queries, scene.results()); });
}

TEST_P(FailedAllocation, Assign) {
  check([](Scene& scene) {
    assign(scene.context, scene.queries, scene.rows, {scene.integers.data(), 1, row_count});
  });
  const Vectors codebook = normal(2000, 64, 3);
  const Vectors rows = normal(100, 64, 4);
  check([&](Scene& scene) { assign(scene.context, codebook, rows, {scene.integers.data(), 1, rows.rows}); });
}

TEST_P(FailedAllocation, Matrices) {
  check([](Scene& scene) {
    pairwise(scene.context, scene.rows, scene.queries, {scene.floats.data(), row_count, query_count});
  });
  check([](Scene& scene) { pairwise(scene.context, scene.rows, scene.queries, scene, Metric::manhattan); });
  check([](Scene& scene) {
    least_squares(scene.context, scene.rows.slice(0, query_count), scene.queries,
                  {scene.doubles.data(), scene.integers.data()});
  });
}

TEST_P(FailedAllocation, KMeans) {
  for (const KMeansMethod method : {KMeansMethod::lloyd, KMeansMethod::minibatch}) {
    check([&](Scene& scene) {
      scene.doubles[0] = kmeans(scene.context, scene.rows, {scene.floats.data(), 5, scene.integers.data()},
                                {.method = method, .iterations = 3})[0]
                             .inertia;
    });
  }
}

TEST_P(FailedAllocation, Codecs) {
  for (const char* name : {"pq2x2", "opq2x2", "rq2x2", "sq8"}) {
    SCOPED_TRACE(name);
    const CodecSpec spec = parse_codec(name);
    const auto train = [&](const Context& context) {
      const Metric metric = spec.kind == CodecKind::pq ? Metric::inner_product : Metric::sqeuclidean;
      return train_codec(context, normal(query_count, dimension, 2), spec, {.metric = metric});
    };
    const Codec codec = train(context());
    const std::string bytes = codec.to_bytes(context());
    check([&](Scene& scene) { scene.codec = train(scene.context); });
    check([&](Scene& scene) {
      const Codec copy = Codec::from_bytes(scene.context, bytes);
      const MatrixView<std::uint8_t> codes{scene.codes.data(), row_count, copy.code_bytes()};
      copy.encode(scene.context, scene.rows, codes);
      copy.decode(scene.context, codes, {scene.floats.data(), row_count, dimension});
      scene.bytes = copy.to_bytes(scene.context);
    });
    check([&](Scene& scene) { codec.save(scene.context, scene.file); });
    check([](Scene& scene) { scene.codec = Codec::load(scene.context, scene.file); },
          [&](Scene& scene) { codec.save(scene.context, scene.file); });
  }
}

/// Each call is tried on an exact index, one with lists, and one with a codec too.
class FailedAllocationInAnIndex : public FailedAllocation {
 protected:
  static IndexOptions options_of(int kind) {
    IndexOptions options{.small_segment = 0};
    if (kind > 0) options.lists = 4;
    if (kind > 1) options.codec = CodecSpec{CodecKind::pq, 2, 4};
    return options;
  }

  static Index build(const Scene& scene) {
    return {scene.context, scene.rows, scene.options, {scene.ids, scene.labels}};
  }

  /// The index has two segments, and a row removed from each.
  void check_each_kind(
      const Step& call, const Step& prepare = [](Scene&) {}) {
    for (int kind = 0; kind < 3; ++kind) {
      SCOPED_TRACE(fmt::format("kind {}", kind));
      Scene first({.device = Device::cpu(), .threads = 1});
      first.options = options_of(kind);
      const std::string saved = build(first).to_bytes(first.context);
      check(call, [&](Scene& scene) {
        scene.options = first.options;
        scene.saved = saved;
        scene.index = Index::from_bytes(scene.context, saved, {.small_segment = 0});
        scene.index->add(scene.context, scene.queries, {.labels = scene.query_labels});
        scene.index->remove(scene.context, Ids{scene.ids.back(), scene.index->highest_id()});
        prepare(scene);
      });
    }
  }
};

TEST_P(FailedAllocationInAnIndex, Build) {
  for (int kind = 0; kind < 3; ++kind)
    check([](Scene& scene) { scene.index = build(scene); },
          [&](Scene& scene) { scene.options = options_of(kind); });
}

TEST_P(FailedAllocationInAnIndex, Search) {
  check_each_kind([](Scene& scene) { scene.index->search(scene.context, scene.queries, scene.results()); });
}

TEST_P(FailedAllocationInAnIndex, Stream) {
  check_each_kind([](Scene& scene) { scene.index->search(scene.context, scene, k, scene); });
}

TEST_P(FailedAllocationInAnIndex, Filter) {
  check_each_kind([](Scene& scene) {
    scene.index->search(scene.context, scene.queries, scene.results(),
                        {.allow = scene.many_ids, .deny = scene.some_ids});
  });
}

TEST_P(FailedAllocationInAnIndex, Labels) {
  check_each_kind([](Scene& scene) {
    scene.index->search(scene.context, scene.queries, scene.results(), {.labels = scene.query_labels});
  });
}

TEST_P(FailedAllocationInAnIndex, Self) {
  check_each_kind(
      [](Scene& scene) { scene.index->search_self(scene.context, scene.queries, scene.results()); },
      [](Scene& scene) {
        scene.index->remove(scene.context, scene.ids);
        scene.index->add(scene.context, scene.queries.slice(query_count - 1, 1),
                         {.labels = {{scene.labels.data(), 1}}});
      });
}

TEST_P(FailedAllocationInAnIndex, Range) {
  check_each_kind([](Scene& scene) {
    scene.within =
        scene.index->range_search(scene.context, scene.queries, radius, Filter{.labels = scene.query_labels});
  });
}

TEST_P(FailedAllocationInAnIndex, StreamedRange) {
  check_each_kind([](Scene& scene) {
    scene.index->range_search(scene.context, scene, radius, [&](std::int64_t first, RangeResults& batch) {
      scene.integers[first] = batch.offsets.back();
    });
  });
}

TEST_P(FailedAllocationInAnIndex, NearDuplicates) {
  check_each_kind([](Scene& scene) {
    scene.integers[0] = 0;
    scene.index->near_duplicates(scene.context, 1, [&](Pairs& pairs) {
      scene.integers[0] += std::reduce(pairs.higher.begin(), pairs.higher.end());
    });
  });
}

TEST_P(FailedAllocationInAnIndex, Add) {
  check_each_kind([](Scene& scene) {
    scene.index->add(scene.context, scene.queries, {scene.some_ids, scene.query_labels}, IfPresent::replace);
  });
}

TEST_P(FailedAllocationInAnIndex, Remove) {
  check_each_kind([](Scene& scene) {
    scene.integers[0] = scene.index->remove(scene.context, {scene.ids.data(), 100});
  });
}

TEST_P(FailedAllocationInAnIndex, Tune) {
  check_each_kind([](Scene& scene) { scene.index->tune(scene.context, scene.queries, 0.9, k); });
}

TEST_P(FailedAllocationInAnIndex, Contents) {
  check_each_kind(
      [](Scene& scene) {
        const Index index = scene.index->snapshot();
        index.get(scene.context, scene.some_ids, scene.doubles.data(), ElementType::float64);
        std::ranges::copy(index.ids(), scene.integers.begin());
        std::ranges::copy(index.labels_of(scene.context, scene.some_ids), scene.integers.begin());
        std::ranges::copy(index.centroids(), scene.floats.begin());
        scene.integers.back() = std::ssize(index.label_names()) + (index.contains(7) ? 10 : 0);
        scene.codec = index.codec();
        scene.index->set_label_names({});
      },
      [](Scene& scene) { scene.index->set_label_names(scene.names); });
}

TEST_P(FailedAllocationInAnIndex, Save) {
  check_each_kind([](Scene& scene) {
    scene.bytes = scene.index->to_bytes(scene.context);
    scene.index->save(scene.context, scene.file);
  });
}

TEST_P(FailedAllocationInAnIndex, Load) {
  check_each_kind(
      [](Scene& scene) { scene.index = Index::load(scene.context, scene.file, {.borrow = true}); },
      [](Scene& scene) { std::ofstream(scene.file, std::ios::binary) << scene.saved; });
  check_each_kind([](Scene& scene) { scene.index = Index::from_bytes(scene.context, scene.saved); });
}

NEARCODE_ON_BOTH_DEVICES(FailedAllocation);
NEARCODE_ON_BOTH_DEVICES(FailedAllocationInAnIndex);

}  // namespace
}  // namespace nearcode::tests
