// What stdout and stderr mean inside the shared library (cmake/datasets.cmake): a stream that drops its text.
#include <cstdio>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker chooses the names
extern "C" {
std::FILE* __wrap_stderr = fopencookie(nullptr, "w", {});
std::FILE* __wrap_stdout = __wrap_stderr;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
