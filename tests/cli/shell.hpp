// Runs the real program as a user would, from a shell in the test's folder.
#pragma once

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/datasets/files.hpp"
#include "tests/support/errors.hpp"

namespace nearcode::tests {

struct Outcome {
  int status = -1;  ///< 128 + N after signal N, as a shell reports it
  std::string output;
  std::string errors;
};

class ShellTest : public FolderTest {
 protected:
  /// `nearcode` in the command is the one beside this executable, so a build tree may be moved.
  /// Its mirror is no address, so that `fetch` cannot reach a publisher.
  pid_t start(const std::string& command) {
    std::string words[] = {
        "sh", "-c",
        R"(export NEARCODE_MIRROR=none; PATH="$0:$PATH"; cd "$1"; exec >.output 2>.errors; )" + command,
        std::filesystem::canonical("/proc/self/exe").parent_path(), path("")};
    char* const pointers[] = {words[0].data(), words[1].data(), words[2].data(),
                              words[3].data(), words[4].data(), nullptr};
    // Tests that run in the background inherit an ignored SIGINT.
    sigset_t signals;
    sigfillset(&signals);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    pid_t process = 0;
    const int error = posix_spawn(&process, "/bin/sh", nullptr, &attributes, pointers, environ);
    posix_spawnattr_destroy(&attributes);
    if (error != 0) throw std::system_error(error, std::generic_category(), "starting a shell");
    return process;
  }

  Outcome wait_for(pid_t process) {
    int status = 0;
    EXPECT_EQ(waitpid(process, &status, 0), process);
    Outcome outcome{WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), content(".output"),
                    content(".errors")};
    std::filesystem::remove(path(".output"));
    std::filesystem::remove(path(".errors"));
    return outcome;
  }

  Outcome run(const std::string& command) { return wait_for(start(command)); }

  /// What a command prints that must succeed without complaint.
  std::string output_of(const std::string& command) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 0) << command;
    EXPECT_EQ(outcome.errors, "") << command;
    return outcome.output;
  }

  void expect_failure(const std::string& command, int status,
                      std::initializer_list<std::string_view> phrases) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, status) << command;
    EXPECT_EQ(outcome.output, "") << command;
    EXPECT_TRUE(mentions(outcome.errors, phrases)) << command;
  }
};

/// Has base.npy with three rows and queries.fvecs with two.
class SmallFilesTest : public ShellTest {
 protected:
  void SetUp() override {
    ShellTest::SetUp();
    save("base.npy", npy_file<double>("<f8", "(3, 2)", {0, 2, 6, 8, 0, 7}));
    save("queries.fvecs", vecs_file<float>(2, {0, 0, 6, 7.5}));
  }

  const std::string search = "nearcode search base.npy queries.fvecs ";
};

}  // namespace nearcode::tests
