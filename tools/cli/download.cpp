#include <fmt/format.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <random>
#include <thread>

#include "datasets/benchmark_file.hpp"
#include "datasets/file.hpp"
#include "datasets/neighbors.hpp"
#include "nearcode/datasets.hpp"
#include "tools/cli/catalogue.hpp"

namespace nearcode::cli {
namespace {

namespace fs = std::filesystem;

/// A folder that is filled under a hidden name beside its own, and removed unless it is published.
class DraftFolder {
 public:
  explicit DraftFolder(const fs::path& path) : target_(path.has_filename() ? path : path.parent_path()) {
    if (fs::exists(fs::symlink_status(target_))) {
      throw InvalidInput(fmt::format("{} exists already; expected the name of a new folder", path.native()));
    }
    draft_ = target_.parent_path() / fmt::format(".nearcode-{:08x}.partial", std::random_device()());
    if (::mkdir(draft_.c_str(), ACCESSPERMS) != 0) datasets::fail_to("make", path.native());
  }
  DraftFolder(const DraftFolder&) = delete;
  DraftFolder& operator=(const DraftFolder&) = delete;
  ~DraftFolder() {
    std::error_code ignored;
    fs::remove_all(draft_, ignored);
  }

  [[nodiscard]] const fs::path& path() const { return draft_; }

  /// Waits for the disk first, so that the name never stands for files that a crash could shorten.
  void publish() const {
    for (const fs::path& file : fs::directory_iterator(draft_)) {
      const datasets::Stream stream(std::fopen(file.c_str(), "rbe"));
      if (!stream || ::fsync(::fileno(stream.get())) != 0) datasets::fail_to("write", target_.native());
    }
    if (std::rename(draft_.c_str(), target_.c_str()) != 0) datasets::fail_to("make", target_.native());
  }

 private:
  fs::path target_;
  fs::path draft_;
};

/// Runs a program from PATH with no shell between, and returns whether it succeeded.
bool run_program(std::vector<std::string> words, const std::function<bool()>& should_stop) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  pid_t process = 0;
  errno = ::posix_spawnp(&process, pointers[0], nullptr, nullptr, pointers.data(), environ);
  if (errno != 0) datasets::fail_to("run", words[0]);
  int status = 0;
  pid_t ended = 0;
  while ((ended = ::waitpid(process, &status, WNOHANG)) == 0) {
    if (should_stop()) ::kill(process, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  if (ended < 0) datasets::fail_to("wait for", words[0]);
  if (should_stop()) throw Cancelled("the download was cancelled");
  return status == 0;
}

/// curl prints its own errors, and on a terminal its progress, on standard error.
void download_file(const RemoteFile& file, const fs::path& to, const std::function<bool()>& should_stop) {
  // --disable must come first. It sets aside a .curlrc, whose options could change what is written.
  std::vector<std::string> words = {"curl",
                                    "--disable",
                                    "--fail",
                                    "--location",
                                    "--globoff",
                                    "--proto",
                                    "=http,https",
                                    "--speed-time",
                                    "60",
                                    "--show-error",
                                    "--connect-timeout",
                                    "30",
                                    "--output",
                                    to,
                                    "--url",
                                    file.address};
  if (::isatty(STDERR_FILENO) == 0) words.emplace_back("--silent");
  if (file.first_bytes > 0) {
    // The limit stops a server that ignores ranges from sending everything.
    words.insert(words.end(), {"--range", fmt::format("0-{}", file.first_bytes - 1), "--max-filesize",
                               std::to_string(file.first_bytes)});
  }
  if (!run_program(std::move(words), should_stop)) {
    throw datasets::FileError(fmt::format("cannot download {}", file.address));
  }
}

void require_shape(const fs::path& path, std::int64_t rows, std::int64_t dimension) {
  const auto reader = datasets::open_vectors(path);
  if (reader->rows() == rows && reader->dimension() == dimension) return;
  throw InvalidInput(fmt::format("{} has {} x {} values; expected {} x {}", path.filename().native(),
                                 reader->rows().value_or(0), reader->dimension(), rows, dimension));
}

/// A server may answer with a page of its own, or stop early without having stated a length.
void require_set(const StandardSet& set, const std::vector<fs::path>& paths) {
  try {
    const datasets::BenchmarkParts parts = datasets::parts_of(paths);
    require_shape(parts.base, set.rows, set.dimension);
    require_shape(parts.queries, set.queries, set.dimension);
    if (const std::int64_t lists = datasets::read_neighbors(parts.truth).queries(); lists != set.queries) {
      throw InvalidInput(fmt::format("its truth is for {} queries; expected {}", lists, set.queries));
    }
  } catch (const InvalidInput& error) {
    throw datasets::FileError(fmt::format("what the server sent is not {}: {}", set.name, error.what()));
  }
}

}  // namespace

void download(const StandardSet& set, const fs::path& folder, const std::function<bool()>& should_stop) {
  const DraftFolder draft(folder);
  std::vector<fs::path> paths;
  paths.reserve(set.files.size());
  for (const RemoteFile& file : set.files) {
    download_file(file, paths.emplace_back(draft.path() / file.name()), should_stop);
  }
  require_set(set, paths);
  draft.publish();
}

}  // namespace nearcode::cli
