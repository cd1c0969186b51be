// Saved indexes. tests/file/ has the container's own tests.
#include <sys/resource.h>

#include <csignal>

#include "index/codecs/sections.hpp"
#include "nearcode/datasets.hpp"
#include "tests/datasets/files.hpp"
#include "tests/live/approximate.hpp"
#include "tests/support/fork.hpp"

namespace nearcode::tests {
namespace {

/// What version1.index holds.
Index small_index(const Context& context) {
  Index index(context, table_of({{0, 2}, {6, 8}, {0, 7}, {9, 9}}), {.metric = Metric::euclidean},
              {Ids{30, 10, 5'000'000'000, 6'000'000'000}, Ids{1, 0, 1, 0}});
  index.remove(context, Ids{6'000'000'000});
  index.set_label_names({"far", "near"});
  return index;
}

/// Where the tests were moved without their sources, the file may be put beside them.
std::filesystem::path kept_file(const char* name) {
  const std::filesystem::path source = std::filesystem::path(NEARCODE_SAVED_INDEXES) / name;
  return exists(source) ? source : name;
}

class SavedIndex : public FolderTest {
 protected:
  const Context& context = shared_context(Device::cpu());
};

TEST_F(SavedIndex, AFileOfVersion1StillLoads) {
  Index index = Index::load(context, kept_file("version1.index"));
  const Answer found = search(context, index, filled(1, 2, 0), 3);
  EXPECT_EQ(found.ids, (Ids{30, 5'000'000'000, 10}));
  EXPECT_EQ(found.distances, (Distances{2, 7, 10}));
  EXPECT_EQ(index.labels_of(context, found.ids), (Ids{1, 1, 0}));
  EXPECT_EQ(index.label_names(), (std::vector<std::string>{"far", "near"}));
  EXPECT_EQ(index.add(context, filled(1, 2, 0), {.labels = Ids{0}}), 6'000'000'001);
}

// Its rows are 1, 2, 97, 98 and 99 on an axis, with centroids at 0 and 100, and codewords of -2 and 2.
TEST_F(SavedIndex, AFileOfVersion1WithListsAndACodecStillLoads) {
  for (const bool borrow : {false, true}) {
    Index index = Index::load(context, kept_file("version1-lists.index"), {.borrow = borrow});
    EXPECT_EQ(index.centroids(), (std::vector<float>{0, 0, 100, 0}));
    EXPECT_EQ(to_string(index.codec()->spec()), "pq1x1");
    EXPECT_EQ(index.tuning(), (Tuning{.probes = 1, .rerank = 2, .k = 1, .recall = 1}));
    const Table query = table_of({{96, 0}});
    EXPECT_EQ(search(context, index, query, 4).distances, (Distances{1, 4, 9, 94 * 94}));
    index.add(context, table_of({{103, 0}}));
    const Answer of_codes = search(context, index, query, 5, {}, {.rerank = 0});
    EXPECT_EQ(of_codes.ids, (Ids{2, 3, 4, 5, 0}));
    EXPECT_EQ(of_codes.distances, (Distances{4, 4, 4, 36, 94 * 94}));
  }
}

TEST_F(SavedIndex, ListsFromAnotherWriterAreCheckedToo) {
  const auto load = [&](std::int32_t list, float centroid, float value, std::int64_t probes,
                        double recall = 1) {
    const Codec codec({parse_codec("sq8"), 1, {0, 1}});
    const std::uint8_t code = 3;
    file::Writer writer(context, "index", path("made"));
    writer.set("metric", "euclidean");
    writer.set("type", "float32");
    for (const char* key :
         {"rows", "dimension", "highest_id", "lists", "seed", "tuning.rerank", "tuning.k", "tuning.rows"})
      writer.set(key, 1);
    writer.set("tuning.probes", probes);
    writer.add("tuning.recall", &recall, 1);
    writer.add("rows", &value, 1);
    writer.add("centroids", &centroid, 1);
    writer.add("lists", &list, 1);
    writer.add("codes", &code, 1);
    codecs::write(writer, codec);
    writer.finish();
    return search(context, Index::load(context, path("made")), filled(1, 1, 0), 1, {}, {.rerank = 0})
        .distances;
  };
  EXPECT_EQ(load(0, 4, 7, 1), Distances{7});
  EXPECT_TRUE(throws<InvalidInput>([&] { load(1, 4, 7, 1); }, {"made: ", "list 1"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { load(0, NAN, 7, 1); }, {"made: ", "centroids"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { load(0, 4, NAN, 1); }, {"made: ", "row 0 of the base"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { load(0, 4, 7, 2); }, {"made: ", "tuning.probes"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { load(0, 4, 7, 1, NAN); }, {"made: ", "tuning.recall"}));
}

TEST_F(SavedIndex, DoesNotDependOnItsFileOnceLoaded) {
  small_index(context).save(context, path("a"));
  const std::string bytes = content("a");
  const Index index = Index::load(context, path("a"), {.borrow = true});
  save("a", "");
  EXPECT_TRUE(index.to_bytes(context) == bytes);
}

TEST_F(SavedIndex, EveryCutOrAlteredFileIsRefusedByName) {
  const std::string whole = small_index(context).to_bytes(context);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string altered = whole;
    ++altered[at];
    for (const std::string& bytes : {whole.substr(0, at), altered}) {
      ASSERT_TRUE(
          throws<InvalidInput>([&] { Index::load(context, save("my.index", bytes)); }, {"my.index: "}))
          << at;
      std::filesystem::remove(path("my.index"));  // some file systems sync a file that is rewritten
    }
  }
  EXPECT_TRUE(throws<datasets::FileError>([&] { Index::load(context, path("absent")); }, {"absent"}));
}

TEST_F(SavedIndex, AFileFromAnotherWriterIsCheckedToo) {
  const auto load = [&](const Ids& ids, float value, std::int64_t rows) {
    const std::vector<float> values = {1, value};
    file::Writer writer(context, "index", path("made"));
    writer.set("metric", "cosine");
    writer.set("type", "float32");
    writer.set("rows", rows);
    writer.set("dimension", 1);
    writer.set("highest_id", 9);
    writer.add("rows", values.data(), values.size());
    writer.add("ids", ids.data(), ids.size());
    writer.finish();
    return Index::load(context, path("made")).ids();
  };
  EXPECT_EQ(load({9, 4}, 2, 2), (Ids{4, 9}));
  EXPECT_TRUE(throws<InvalidInput>([&] { load({4, 4}, 2, 2); }, {"made: ", "id 4"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { load({4, 10}, 2, 2); }, {"made: ", "id 10"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { load({4, 5}, NAN, 2); }, {"made: ", "row 1"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { load({4, 5}, 2, max_rows); }, {"made: ", "\"rows\""}));
}

TEST_F(SavedIndex, AKilledSaveOrAFullDiskLeavesTheOlderFile) {
  small_index(context).save(context, path("a"));
  const std::string older = content("a");
  const Index large(context, normal(20'000, 40, 1));
  // The system kills the child in the middle of the write that passes the limit.
  const std::size_t size = large.to_bytes(context).size();
  for (const rlim_t room : {0UL, 30UL, size / 3, size / 2, size - 200, size - 1}) {
    const auto save_within_limit = [&] {
      const rlimit limit = {room, room};
      if (setrlimit(RLIMIT_FSIZE, &limit) == 0) large.save(context, path("a"));
    };
    expect_in_forked_child([&] {
      std::signal(SIGXFSZ, SIG_IGN);
      const Names before = listing();
      return throws<datasets::FileError>(save_within_limit, {"cannot write"}) && listing() == before;
    });
    expect_in_forked_child([&] {
      std::signal(SIGXFSZ, [](int) { _exit(0); });
      save_within_limit();
      return false;
    });
    EXPECT_TRUE(content("a") == older) << room;
  }
}

using SavedBytes = RouteTest;

TEST_P(SavedBytes, DependOnNeitherTheDeviceNorTheOrderOfUpdates) {
  const Context& on_cpu = shared_context(Device::cpu());
  EXPECT_TRUE(small_index(context()).to_bytes(context()) == small_index(on_cpu).to_bytes(on_cpu));
  for (const ElementType type : all_types) {
    const Table& rows = normal(1000, 5, 2, type);
    Index index(context(), rows.view().slice(100, 900), {.small_segment = 0}, {.ids = counting(100, 900)});
    index.add(context(), rows.view().slice(0, 100), {.ids = counting(0, 100)});
    index.add(context(), rows.view().slice(500, 9), {.ids = counting(500, 9)}, IfPresent::replace);
    const std::string bytes = index.to_bytes(context());
    EXPECT_TRUE(bytes == Index(on_cpu, rows).to_bytes(on_cpu)) << to_string(type);
    EXPECT_EQ(Index::from_bytes(context(), bytes).element_type(), type);
  }
}

NEARCODE_ON_BOTH_DEVICES(SavedBytes);

}  // namespace
}  // namespace nearcode::tests
