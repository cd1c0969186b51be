// Help, exit codes, signals, pipes and full disks.
#include <algorithm>
#include <chrono>
#include <thread>

#include "nearcode/types.hpp"
#include "tests/cli/shell.hpp"

namespace nearcode::tests {
namespace {

class Manners : public SmallFilesTest {
 protected:
  /// The search of a sparse file with a billion queries, which no test waits for.
  std::string endless_search() {
    constexpr std::int64_t queries = 1'000'000'000;
    std::filesystem::resize_file(save("endless.u8bin", bin_file<std::uint8_t>(queries, 2, {})),
                                 8 + 2 * queries);
    return "nearcode search base.npy endless.u8bin --device cpu ";
  }

  [[nodiscard]] bool unfinished_file_appears() const {
    for (int attempt = 0; attempt < 6000; ++attempt) {
      if (std::ranges::any_of(listing(),
                              [](const std::string& name) { return name.ends_with(".partial"); })) {
        return true;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return false;
  }
};

TEST_F(Manners, HelpAndVersion) {
  EXPECT_EQ(output_of("nearcode --version"), fmt::format("nearcode {}\n", version()));
  EXPECT_TRUE(mentions(output_of("nearcode --help"), {"search", "info", "demo", "Examples", "Exit codes"}));
  EXPECT_TRUE(mentions(output_of("nearcode search -h"), {"--metric", "--ids", "Examples"}));
}

TEST_F(Manners, BadArgumentsAreNamed) {
  expect_failure("nearcode", 2, {"expected a command"});
  expect_failure("nearcode serch", 2, {"serch"});
  expect_failure("nearcode search base.npy", 2, {"QUERIES", "nearcode search --help"});
  expect_failure(search + "--metric l2", 2, {"sqeuclidean", " euclidean"});
  expect_failure(search + "--device gpu", 2, {"--device", "'gpu'", "cuda"});
  expect_failure(search + "--memory lots", 2, {"--memory", "'lots'"});
  expect_failure(search + "--distance-type int8", 2, {"--distance-type", "float64"});
  expect_failure(search + "--ids ''", 2, {"--ids", "empty"});
  expect_failure(search + "--ids i.xlsx", 2, {"i.xlsx", ".npy"});
  for (const char* k : {"0", "-3", "1.5", "ten", "99999999999999999999"}) {
    expect_failure(search + "-k " + k, 2, {"-k", k, "from 1 to"});
  }
}

TEST_F(Manners, OutputNeverReplacesAnInput) {
  const std::string before = content("base.npy") + content("queries.fvecs");
  expect_failure(search + "--ids ./base.npy", 2, {"base.npy", "input"});
  expect_failure(search + "--distances queries.fvecs", 2, {"queries.fvecs", "input"});
  expect_failure(search + "--ids a.npy --distances a.npy", 2, {"a.npy", "both"});
  EXPECT_EQ(content("base.npy") + content("queries.fvecs"), before);
}

TEST_F(Manners, QuietOnAClosedPipe) {
  for (const std::string setting : {"", "trap '' PIPE; "}) {
    EXPECT_EQ(output_of(setting + endless_search() + "| head -n 1"), "query\trank\tid\tsqeuclidean\n");
  }
}

TEST_F(Manners, FullStandardOutput) {
  for (const std::string& command :
       {search, std::string("nearcode info "), std::string("nearcode --version ")}) {
    expect_failure(command + ">/dev/full", 1, {"cannot write standard output"});
  }
}

TEST_F(Manners, FullDiskLeavesTheOlderFiles) {
  save("i.npy", "older");
  const std::string endless = endless_search();
  const Names before = listing();
  // The disk fills in the middle of the search; then only at its end, and for the second file alone.
  expect_failure("ulimit -f 8; " + endless + "--ids i.npy --distances d.npy", 1, {"cannot write i.npy"});
  expect_failure("ulimit -f 8; " + endless + "--query-rows 400 -k 2 --ids i.tsv --distances d.npy " +
                     "--distance-type float64",
                 1, {"cannot write d.npy"});
  EXPECT_EQ(content("i.npy"), "older");
  EXPECT_EQ(listing(), before);
}

TEST_F(Manners, InterruptLeavesTheOlderFiles) {
  save("i.npy", "older");
  // The limit on size ends a search that would ignore the signal.
  const std::string command = "ulimit -f 2000000; exec " + endless_search() + "--ids i.npy --distances d.npy";
  const Names before = listing();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    const pid_t process = start(command);
    EXPECT_TRUE(unfinished_file_appears());
    kill(process, signal);
    const Outcome outcome = wait_for(process);
    EXPECT_EQ(outcome.status, 128 + signal);
    EXPECT_EQ(outcome.errors, "");
    EXPECT_EQ(content("i.npy"), "older");
    EXPECT_EQ(listing(), before);
  }
}

}  // namespace
}  // namespace nearcode::tests
