#include "datasets/input_stream.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <new>
#include <utility>

namespace nearcode::datasets {
namespace {

constexpr std::string_view gzip_magic = "\x1f\x8b\x08";
constexpr std::size_t packed_bytes_a_read = 128U << 10U;
constexpr int milliseconds_a_wait = 100;

}  // namespace

InputStream::InputStream(const std::filesystem::path& path, std::function<void()> on_wait)
    : name_(display_name(path)), on_wait_(std::move(on_wait)), ahead_(gzip_magic.size(), '\0') {
  // Opening a named pipe would otherwise wait for its other end, where nothing could stop it.
  const int descriptor = path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                     : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor >= 0) stream_.reset(::fdopen(descriptor, "rb"));
  struct stat status = {};
  if (!stream_ || ::fstat(descriptor, &status) != 0) fail_to("open", name_.native());
  if (S_ISDIR(status.st_mode)) refuse(name_, "it is a folder; expected a file");
  if (S_ISREG(status.st_mode)) size_ = status.st_size;

  ahead_.resize(read_raw(ahead_.size(), ahead_.data()));
  if (ahead_ != gzip_magic) return;
  inflater_ = std::make_unique<z_stream>();
  if (inflateInit2(inflater_.get(), MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();  // 16 asks for gzip
  inflater_->next_in = reinterpret_cast<Bytef*>(ahead_.data());
  inflater_->avail_in = ahead_.size();
}

InputStream::~InputStream() {
  if (inflater_) inflateEnd(inflater_.get());
}

std::size_t InputStream::read(std::size_t bytes, char* to) {
  if (inflater_) return unpack(bytes, to);
  const std::size_t held = ahead_.copy(to, bytes);
  ahead_.erase(0, held);
  return held + read_raw(bytes - held, to + held);
}

std::optional<double> InputStream::fraction_read() const {
  if (size_ == 0) return {};
  return static_cast<double>(position_) / static_cast<double>(size_);
}

std::size_t InputStream::read_raw(std::size_t bytes, char* to) {
  pollfd source = {.fd = ::fileno(stream_.get()), .events = POLLIN, .revents = 0};
  std::size_t done = 0;
  while (done < bytes && !has_ended_) {
    if (::poll(&source, 1, milliseconds_a_wait) <= 0) {
      on_wait_();
      continue;
    }
    const ssize_t count = ::read(source.fd, to + done, bytes - done);
    if (count < 0 && errno != EINTR && errno != EAGAIN) fail_to("read", name_.native());
    has_ended_ = count == 0;
    done += std::max<ssize_t>(count, 0);
    if (size_ == 0 && done < bytes) on_wait_();  // a trickle never lets `poll` time out
  }
  position_ += done;
  return done;
}

/// A gzip file is any number of members, each with its own checksum.
std::size_t InputStream::unpack(std::size_t bytes, char* to) {
  std::size_t done = 0;
  while (done < bytes) {
    if (inflater_->avail_in == 0) {
      ahead_.resize(packed_bytes_a_read);
      inflater_->next_in = reinterpret_cast<Bytef*>(ahead_.data());
      inflater_->avail_in = read_raw(ahead_.size(), ahead_.data());
      if (inflater_->avail_in == 0 && !is_inside_member_) break;
    }
    const std::size_t room = std::min<std::size_t>(bytes - done, UINT_MAX);
    inflater_->next_out = reinterpret_cast<Bytef*>(to + done);
    inflater_->avail_out = room;
    const int status = inflate(inflater_.get(), Z_NO_FLUSH);
    done += room - inflater_->avail_out;
    is_inside_member_ = status != Z_STREAM_END;
    if (status == Z_STREAM_END) {
      inflateReset(inflater_.get());
    } else if (status == Z_BUF_ERROR) {
      refuse(name_, fmt::format("its gzip data is cut short, after {} bytes", position_));
    } else if (status != Z_OK) {
      refuse(name_,
             fmt::format("its gzip data is damaged ({})", inflater_->msg ? inflater_->msg : zError(status)));
    }
  }
  return done;
}

}  // namespace nearcode::datasets
