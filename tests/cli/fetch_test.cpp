// No test here can reach a publisher. This binary lacks the catalogue, and the command that has it runs with
// a mirror that is no address unless the test names its own server (shell.hpp).
#include <semaphore>

#include "nearcode/datasets.hpp"
#include "tests/cli/loopback_server.hpp"
#include "tests/cli/shell.hpp"
#include "tests/datasets/hdf5_builder.hpp"
#include "tools/cli/catalogue.hpp"

namespace nearcode::tests {
namespace {

using Bytes = std::vector<std::uint8_t>;

class Fetch : public ShellTest {
 protected:
  void SetUp() override {
    ShellTest::SetUp();
    ::setenv("no_proxy", "*", 1);
  }

  /// Like BIGANN's: the first two rows of a base of three, a query, and a truth whose name has no ending.
  void download_from(const LoopbackServer::Answer& answer) {
    const LoopbackServer server(answer);
    const std::string& site = server.address();
    cli::download({"small",
                   2,
                   2,
                   1,
                   Metric::euclidean,
                   {{site + "base.u8bin", 12, ".crop_nb_2"}, {site + "query.u8bin"}, {site + "truth"}}},
                  path("small"), [] { return false; });
  }

  [[nodiscard]] std::string serve(const std::string& request) const {
    if (request.starts_with("GET /query.u8bin ")) return response("302 Found", "", "Location: /moved\r\n");
    if (request.starts_with("GET /moved ")) return response("200 OK", bin_file(1, 2, Bytes{4, 4}));
    if (request.starts_with("GET /truth ")) return response("200 OK", truth);
    if (request.find("Range: bytes=0-11\r\n") == std::string::npos) return response("200 OK", base);
    return response("206 Partial Content", base.substr(0, 12), "Content-Range: bytes 0-11/14\r\n");
  }

  const std::string base = bin_file(3, 2, Bytes{0, 0, 5, 5, 4, 4});
  const std::string truth = bin_file<std::int32_t>(1, 2, {1, 0});
};

TEST_F(Fetch, TakesPartOfABaseAndFollowsRedirections) {
  download_from([&](const std::string& request) { return serve(request); });
  EXPECT_EQ(listing(), Names{"small"});
  EXPECT_EQ(content("small/base.u8bin.crop_nb_2"), base.substr(0, 12));
  EXPECT_TRUE(mentions(output_of("nearcode eval small/*"), {"2 x 2", "nearcode  1.0000"}));
}

TEST_F(Fetch, AFailureInAnyFileLeavesNothing) {
  const std::string whole = response("200 OK", truth);
  const std::pair<const char*, std::string> faults[] = {
      {"GET /truth ", response("404 Not Found", truth)},
      {"GET /truth ", whole.substr(0, whole.size() - 4)},
      {"GET /truth ", "HTTP/1.0 200 OK\r\n\r\n" + truth.substr(0, 13)},
      {"GET /truth ", response("200 OK", bin_file<std::int32_t>(2, 1, {1, 0}))},
      {"GET /moved ", response("200 OK", "<html>Please sign in</html>")},
      {"GET /moved ", response("200 OK", bin_file(1, 1, Bytes{4}))},
      {"GET /base.u8bin ", response("200 OK", base)}};
  for (const auto& fault : faults) {
    const auto answer = [&](const std::string& request) {
      return request.starts_with(fault.first) ? fault.second : serve(request);
    };
    EXPECT_TRUE(throws<datasets::FileError>([&] { download_from(answer); })) << fault.second;
    EXPECT_EQ(listing(), Names()) << fault.second;
  }
}

TEST_F(Fetch, TheCommandFetchesASetFromAMirrorIntoANewFolder) {
  Hdf5Builder(path("served.hdf5"))
      .add("train", 25, Bytes(std::size_t{1'183'514} * 25, 1))
      .add("test", 25, Bytes(std::size_t{10'000} * 25, 1))
      .add("neighbors", 1, std::vector<std::int32_t>(10'000));
  const std::string served = content("served.hdf5");
  const LoopbackServer server([&](const std::string& request) {
    return request.starts_with("GET /glove-25-angular.hdf5 ") ? response("200 OK", served)
                                                              : response("404 Not Found", "");
  });
  const std::string fetch = "nearcode fetch --mirror " + server.address();
  EXPECT_EQ(output_of(fetch + " glove-25 '$(a) b/'"), "$(a) b/glove-25-angular.hdf5\n");
  EXPECT_TRUE(content("$(a) b/glove-25-angular.hdf5") == served);
  expect_failure(fetch + " glove-25 served.hdf5", 2, {"served.hdf5 exists"});
  expect_failure(fetch + " sift1m", 1, {"404", "cannot download", "sift-128-euclidean.hdf5"});
  expect_failure(
      "program=$(command -v nearcode); PATH=/absent $program fetch sift1m --mirror " + server.address(), 1,
      {"cannot run curl"});
  EXPECT_EQ(listing(), Names({"served.hdf5", "$(a) b"}));
}

TEST_F(Fetch, ASignalStopsCurlAndLeavesNothing) {
  std::binary_semaphore asked(0);
  std::binary_semaphore ended(0);
  const LoopbackServer server([&](const std::string&) {
    asked.release();
    ended.acquire();
    return "";
  });
  const pid_t process = start("exec nearcode fetch sift1m --mirror " + server.address());
  EXPECT_TRUE(asked.try_acquire_for(std::chrono::minutes(1)));
  ::kill(process, SIGINT);
  EXPECT_EQ(wait_for(process).status, 128 + SIGINT);
  ended.release();
  EXPECT_EQ(listing(), Names());
}

TEST_F(Fetch, ListsTheCatalogueAndRefusesOtherNames) {
  EXPECT_TRUE(
      mentions(output_of("nearcode fetch"), {"sift1m", "gist1m", "glove-100", "deep-10m", "fashion-mnist",
                                             "bigann-10m", "1183514", "cosine", "GT_100M/bigann-100M\n"}));
  expect_failure("nearcode fetch sift", 2, {"'sift'", "sift1m"});
  // With no PATH there is no curl to run, even if the tests' mirror were not honoured.
  expect_failure("program=$(command -v nearcode); PATH=/absent $program fetch sift1m", 2,
                 {"the mirror is 'none'"});
}

}  // namespace
}  // namespace nearcode::tests
