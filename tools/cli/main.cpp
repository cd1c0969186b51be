#include <csignal>
#include <cstdio>
#include <new>

#include "datasets/file.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/launch.hpp"

namespace {

enum ExitCode { success = 0, failure = 1, bad_input = 2, no_device = 3, no_memory = 4 };

int fail(ExitCode code, const char* message) {
  if (nearcode::cli::is_sharded()) return nearcode::cli::leave_ranks(code, message);
  std::fprintf(stderr, "nearcode: %s\n", message);
  return code;
}

}  // namespace

int main(int count, char** words) {
  std::signal(SIGPIPE, SIG_DFL);  // a closed pipe ends the run in silence, whatever the parent set
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file size is then an error like a full disk
  try {
    nearcode::cli::run_command_line(count, words);
    if (std::fflush(stdout) != 0) nearcode::datasets::fail_to("write", "standard output");
    return nearcode::cli::is_sharded() ? nearcode::cli::leave_ranks(success, "") : success;
  } catch (const nearcode::InvalidInput& error) {
    return fail(bad_input, error.what());
  } catch (const nearcode::DeviceError& error) {
    return fail(no_device, error.what());
  } catch (const nearcode::OutOfMemory& error) {
    return fail(no_memory, error.what());
  } catch (const std::bad_alloc&) {
    return fail(no_memory, "out of host memory");
  } catch (const std::exception& error) {
    return fail(failure, error.what());
  }
}
