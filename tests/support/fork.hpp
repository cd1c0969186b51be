#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

namespace nearcode::tests {

/// Expects `check` to return true in a forked child, which is killed if it hangs.
template <class Check>
void expect_in_forked_child(const Check& check) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer does not support new threads after a fork";
#endif
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(60);
    [&]() noexcept { _exit(check() ? 0 : 1); }();  // an exception must not reach the test runner
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0) << "the child's wait status";
}

}  // namespace nearcode::tests
