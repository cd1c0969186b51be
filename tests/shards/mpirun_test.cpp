// The command line under Open MPI's mpirun, on this machine alone.
#include <cmath>

#include "datasets/generate.hpp"
#include "tests/cli/shell.hpp"

namespace nearcode::tests {
namespace {

#ifdef NEARCODE_MPIRUN
constexpr const char* launcher = NEARCODE_MPIRUN;
#else
constexpr const char* launcher = nullptr;
#endif

class Mpirun : public ShellTest {
 protected:
  void SetUp() override {
    ShellTest::SetUp();
    if (launcher == nullptr) GTEST_SKIP() << "the build has no MPI";
    for (float& value : rows) value = std::round(value);  // so that there are ties
    save("base.npy", npy_file("<f4", "(1000, 6)", rows));
    save("queries.fvecs", vecs_file(6, datasets::gauss(30, 6, 2)));
  }

  /// Containers often have only root, and fewer cores than a test has ranks. Open MPI leaks in plug-ins that
  /// it has unloaded by the end, so no suppression could name them.
  static std::string mpirun(int ranks) {
    return fmt::format(
        "env OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 LSAN_OPTIONS=detect_leaks=0 {} "
        "--oversubscribe --bind-to none --timeout 120 "
        "--mca mpi_yield_when_idle 1 --mca pml ob1 --mca btl self,vader -n {} ",
        launcher, ranks);
  }

  /// Runs a command plainly and on each number of ranks, and compares what it prints and the `files`.
  void expect_same(const std::string& command, std::initializer_list<int> counts, const Names& files = {}) {
    const auto products_of = [&](const std::string& start) {
      const std::string printed = output_of(start + command + " --device cpu");
      std::vector<std::string> products = {printed.substr(0, printed.find("trained in"))};
      for (const std::string& name : files) {
        products.push_back(content(name));
        EXPECT_TRUE(std::filesystem::remove(path(name))) << name;
      }
      return products;
    };
    const std::vector<std::string> expected = products_of("");
    EXPECT_NE(expected.back(), "");
    for (const int ranks : counts)
      EXPECT_TRUE(products_of(mpirun(ranks)) == expected) << ranks << ": " << command;
  }

  /// The message comes once, and the folder stays as it was.
  void expect_clean_failure(const std::string& command, int status,
                            std::initializer_list<std::string_view> phrases) {
    const Names before = listing();
    // The ranks must have cleaned up before the first exits, so they get no grace after that.
    const Outcome outcome = run("export OMPI_MCA_odls_base_sigkill_timeout=0; " + command);
    EXPECT_EQ(outcome.status, status) << command;
    EXPECT_EQ(outcome.output, "") << command;
    EXPECT_TRUE(mentions(outcome.errors, phrases)) << command;
    EXPECT_EQ(outcome.errors.find("nearcode: "), outcome.errors.rfind("nearcode: ")) << outcome.errors;
    EXPECT_EQ(listing(), before) << command;
  }

  std::vector<float> rows = datasets::gauss(1000, 6, 1);
  const std::string search = "nearcode search base.npy queries.fvecs ";
};

TEST_F(Mpirun, SearchWritesTheSameFiles) {
  expect_same(search + "-k 300 --metric euclidean --ids i.npy --distances d.npy --distance-type float64",
              {1, 2, 5}, {"i.npy", "d.npy"});
  expect_same(search + "--metric cosine --truth truth.bin --base-rows 777", {2}, {"truth.bin"});
}

TEST_F(Mpirun, SearchPrintsTheSameTable) {
  save("queries.csv", "name,a,b,c,d,e,f\nfirst,0,0,1,0,0,1\nsecond,2,0,0,-1,0,0\n");
  save("allowed.txt", "3\n70\n99\n100\n");
  expect_same("nearcode search base.npy queries.csv --base-rows 100 --allow allowed.txt -k 4", {5});
  expect_same("nearcode search base.npy - --metric inner_product < queries.csv", {2});
}

TEST_F(Mpirun, TrainGivesTheSameCentroidsAndCodecs) {
  expect_same("nearcode train base.npy --codes 20 --seed 3 --iterations 5 -o c.npy", {1, 2, 5}, {"c.npy"});
  expect_same("nearcode train base.npy --codec pq2x4 --sample 200 -o c.codec", {2, 5}, {"c.codec"});
}

TEST_F(Mpirun, EachRankSaysWhichRowsItHas) {
  const Outcome outcome = run(mpirun(2) + search + "--device cpu --ids i.npy -v");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(mentions(outcome.errors, {"rank 0: rows 0:512 on cpu", "rank 1: rows 512:1000 on cpu"}));
}

TEST_F(Mpirun, AFailingRankEndsTheJobAndLeavesOlderFiles) {
  rows[6 * 900] = NAN;
  save("bad.npy", npy_file("<f4", "(1000, 6)", rows));
  save("old.npy", "older");
  for (const char* command : {"search bad.npy queries.fvecs --ids old.npy --distances new.npy",
                              "train bad.npy --codes 4 -o old.npy", "train bad.npy --codec sq8 -o old.npy"}) {
    expect_clean_failure(mpirun(3) + "nearcode " + command, 2, {"nearcode: rank 2: row 900 of the", "NaN"});
  }
  const std::string job = search + "--device cpu --ids old.npy ";
  expect_clean_failure(mpirun(1) + job + ": -n 1 " + job + "--memory 100", 4,
                       {"nearcode: rank 1: ", "budget"});
  EXPECT_EQ(content("old.npy"), "older");
}

TEST_F(Mpirun, RankZeroFailsTheSameWay) {
  save("bad.fvecs", vecs_file<float>(6, {0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, NAN}));
  expect_clean_failure(mpirun(2) + "nearcode search base.npy bad.fvecs --ids i.npy", 2,
                       {"row 1 of the queries"});
  expect_clean_failure(mpirun(2) + search + "--ids absent/i.npy", 1, {"nearcode: rank 0: ", "absent/i.npy"});
}

TEST_F(Mpirun, AKilledRankLeavesNoOutput) {
  const std::string job = "nearcode search base.npy endless.txt --device cpu -k 1 --ids out/i.npy";
  const Outcome outcome =
      run("mkdir out; mkfifo endless.txt; timeout 120 sh -c 'yes 1 2 3 4 5 6 > endless.txt' & " + mpirun(1) +
          job + " : -n 1 sh -c 'echo $$ > pid; exec " + job + "' & " +
          "while [ -z \"$(ls -A out)\" ] && kill -0 $!; do sleep 0.05; done; kill -KILL $(cat pid); wait $!");
  EXPECT_EQ(outcome.status, 128 + SIGKILL) << outcome.errors;
  EXPECT_TRUE(std::filesystem::is_empty(path("out")));
}

TEST_F(Mpirun, RefusesWhatCannotBeDivided) {
  save("base.csv", "1,2,3,4,5,6\n");
  const std::string on_two = mpirun(2);
  for (const char* option : {"--radius", "--min-similarity", "--row-ids", "--wanted-labels"})
    expect_clean_failure(on_two + search + option + " 1", 2, {option, "does not work over ranks"});
  expect_clean_failure(on_two + "nearcode search base.npy --self", 2, {"--self does not work over ranks"});
  save("long.fvecs", vecs_file(6, std::vector<float>(600'000)));  // a tiny one is unpacked whole, and counted
  output_of("nearcode build base.npy -o base.index && gzip long.fvecs");
  for (const auto& [base, kind] : {std::pair{"base.index", "a saved index"},
                                   {"long.fvecs.gz", "packed rows without a count"},
                                   {"-", "a pipe"}}) {
    expect_clean_failure(on_two + "nearcode search " + base + " queries.fvecs </dev/null", 2, {kind});
  }
  expect_clean_failure(on_two + search + "--truth t.hdf5", 2, {"--truth in HDF5"});
  expect_clean_failure(on_two + "nearcode train base.csv --codes 1 -o c.npy", 2, {"base.csv: text"});
  expect_clean_failure(on_two + "nearcode convert base.npy base.fbin", 2,
                       {"convert does not run over ranks"});
  expect_clean_failure(mpirun(1) + search + ": -n 1 " + search + "-k 3", 2, {"different arguments"});
}

using WithoutMpi = SmallFilesTest;

TEST_F(WithoutMpi, OneOfSeveralRanksRefusesToRun) {
  // A copy is away from the module, if there is one.
  output_of("mkdir bin && cp \"$(command -v nearcode)\" bin");
  const std::string copy = "LD_LIBRARY_PATH= bin/" + search;
  expect_failure("OMPI_COMM_WORLD_SIZE=4 " + copy + "--ids i.npy", 2, {"one of 4 ranks", "without MPI"});
  EXPECT_EQ(listing(), (Names{"base.npy", "bin", "queries.fvecs"}));
  EXPECT_EQ(output_of("OMPI_COMM_WORLD_SIZE=1 " + copy), output_of(search));
}

}  // namespace
}  // namespace nearcode::tests
