// The container that codecs and indexes are saved in.
#include <sys/resource.h>

#include <csignal>
#include <cstring>
#include <numeric>

#include "index/file/reader.hpp"
#include "index/file/writer.hpp"
#include "nearcode/datasets.hpp"
#include "tests/datasets/files.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/fork.hpp"

namespace nearcode::tests {
namespace {

class Container : public FolderTest {
 protected:
  /// Appends the numbers in pieces that straddle the blocks.
  template <class Target>
  void write(const Context& context, const Target& target, std::size_t count) {
    std::vector<std::int64_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 7);
    file::Writer writer(context, "trial", target);
    writer.set("count", std::ssize(numbers));
    writer.set("formula", "a=b");
    writer.add("odd", "abc", 3);
    writer.add("empty", "", 0);
    writer.begin("numbers");
    for (std::size_t first = 0, step = 5; first < count; first += step, step *= 9)
      writer.append(&numbers[first], std::min(step, count - first));
    writer.finish();
  }

  std::string small_file() {
    std::string bytes;
    write(context, &bytes, 10);
    return bytes;
  }

  testing::AssertionResult is_refused(std::string_view bytes, std::string_view reason = "") {
    return throws<InvalidInput>([&] { file::Reader(context, "trial", bytes, "its name"); },
                                {"its name: ", reason});
  }

  /// A file whose checksums are right after `change`.
  template <class Change>
  std::string rewritten(const Change& change) {
    std::string bytes = small_file();
    auto* header = reinterpret_cast<file::Header*>(bytes.data());
    const std::size_t table = bytes.size() - header->sections * sizeof(file::Entry);
    change(*header, reinterpret_cast<file::Entry*>(&bytes[table]));
    header->table_checksum = file::checksum(std::string_view(bytes).substr(table));
    header->checksum = file::checksum(*header);
    return bytes;
  }

  Context context{{.device = Device::cpu(), .threads = 2}};
};

TEST_F(Container, ReadsBackSectionsAndProperties) {
  for (const std::size_t count : {0, 1, 131'072, 131'073, 700'000}) {
    write(context, path("a"), count);
    const file::Reader reader(context, "trial", path("a"));
    EXPECT_EQ(reader.integer("count", 0, 700'000), count);
    EXPECT_EQ(reader.text("formula"), "a=b");
    EXPECT_EQ(reader.array<char>("odd", 3)[2], 'c');
    EXPECT_TRUE(reader.has_section("empty"));
    const auto numbers = reader.array<std::int64_t>("numbers", count);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(numbers.data()) % 64, 0);
    for (std::size_t i = 0; i < count; ++i) ASSERT_EQ(numbers[i], i + 7);

    std::string bytes;
    write(context, &bytes, count);
    EXPECT_TRUE(bytes == content("a"));
  }
  EXPECT_EQ(listing(), Names{"a"});
  EXPECT_EQ(file::kind_of(path("a")), "trial");
  EXPECT_EQ(file::kind_of(save("words", "NEARCODE 1 2 3\n")), std::nullopt);
  EXPECT_EQ(file::kind_of(path("absent")), std::nullopt);
}

TEST_F(Container, TheChecksumIsXxh3) { EXPECT_EQ(file::checksum(std::string_view("")), 0x2D06800538D394C2U); }

TEST_F(Container, ReadsBytesAtAnyAddress) {
  const std::string bytes = " " + small_file();
  const file::Reader reader(context, "trial", std::string_view(bytes).substr(1), "bytes");
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(reader.array<std::int64_t>("numbers", 10).data()) % 8, 0);
}

TEST_F(Container, RefusesEveryCutAndEveryAlteredByte) {
  const std::string whole = small_file();
  for (std::size_t at = 0; at < whole.size(); ++at) {
    ASSERT_TRUE(is_refused(whole.substr(0, at))) << at;
    std::string altered = whole;
    altered[at] = static_cast<char>(altered[at] ^ (1 << at % 8));
    ASSERT_TRUE(is_refused(altered, at < 8 ? "not a saved nearcode trial" : "damaged")) << at;
  }
  EXPECT_TRUE(is_refused(whole + '\0', "too long"));
  EXPECT_TRUE(throws<InvalidInput>([&] { file::Reader(context, "trial", save("none", "")); }, {"none: "}));
}

TEST_F(Container, RefusesAByteAlteredInALaterBlock) {
  std::string bytes;
  write(context, &bytes, 400'000);
  ++bytes[3'000'000];
  EXPECT_TRUE(is_refused(bytes, "\"numbers\" fails its checksum"));
}

TEST_F(Container, RefusesANewerVersionAnotherKindAndAWrongTable) {
  using file::Entry, file::Header;
  EXPECT_TRUE(is_refused(rewritten([](Header& header, Entry*) { header.version = 2; }), "version 2"));
  EXPECT_TRUE(is_refused(rewritten([](Header& header, Entry*) { header.kind[0] = 'f'; }), "\"frial\""));
  EXPECT_TRUE(is_refused(rewritten([](Header& header, Entry*) { header.sections = ~0U; }), "too short"));
  EXPECT_TRUE(is_refused(rewritten([](Header&, Entry* table) { table[2].bytes = ~0UL; }), "out of place"));
  EXPECT_TRUE(is_refused(rewritten([](Header&, Entry* table) { table[1].name = table[0].name; }), "two"));
}

TEST_F(Container, NamesWhatIsMissingOrMalformed) {
  const file::Reader reader(context, "trial", save("a", small_file()));
  EXPECT_TRUE(throws<InvalidInput>([&] { (void)reader.array<float>("rows", 1); }, {"a: ", "\"rows\""}));
  EXPECT_TRUE(throws<InvalidInput>([&] { (void)reader.array<float>("numbers", 1); }, {"a: ", "80 bytes"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { (void)reader.text("metric"); }, {"a: ", "\"metric\""}));
  EXPECT_TRUE(throws<InvalidInput>([&] { (void)reader.integer("count", 0, 9); }, {"a: ", "0 to 9"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { (void)reader.integer("formula", 0, 9); }, {"a: ", "a=b"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { reader.naming_errors([] { parse_metric("x"); }); }, {"a: "}));
}

TEST_F(Container, RefusesPropertiesThatWouldReachATerminalAsControls) {
  std::string bytes;
  file::Writer writer(context, "trial", &bytes);
  writer.set("metric", "\x1b[2J");
  writer.finish();
  EXPECT_TRUE(is_refused(bytes, "printable ASCII"));
}

TEST_F(Container, ASaveKilledAtAnyStepLeavesTheOlderFile) {
  const std::string older = small_file();
  save("a", older);
  for (int step = 1;; ++step) {
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      write(context.with_cancellation([left = step]() mutable { return --left == 0 && raise(SIGKILL) == 0; }),
            path("a"), 200'000);
      _exit(0);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    if (status == 0) break;
    ASSERT_EQ(WTERMSIG(status), SIGKILL);
    ASSERT_TRUE(content("a") == older) << step;
  }
  EXPECT_GT(listing().size(), 10) << "each kill leaves its draft";
  EXPECT_EQ(file::Reader(context, "trial", path("a")).text("count"), "200000");
}

TEST_F(Container, AFullDiskLeavesTheOlderFileAndNoOther) {
  const std::string older = small_file();
  save("a", older);
  for (const rlim_t room : {0, 100, 800'000, 1'600'300}) {
    expect_in_forked_child([&] {
      const rlimit limit = {room, room};
      std::signal(SIGXFSZ, SIG_IGN);
      return setrlimit(RLIMIT_FSIZE, &limit) == 0 &&
             throws<datasets::FileError>([&] { write(context, path("a"), 200'000); }, {"cannot write", "/a"});
    });
    EXPECT_TRUE(content("a") == older);
    EXPECT_EQ(listing(), Names{"a"});
  }
}

}  // namespace
}  // namespace nearcode::tests
