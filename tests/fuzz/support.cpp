#include "tests/fuzz/support.hpp"

#include <fmt/format.h>

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <random>

#include "datasets/file.hpp"

namespace nearcode::fuzz {
namespace {

struct Folder {
  Folder() { require(mkdtemp(path.data()) != nullptr, "a temporary folder can be made"); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path); }

  std::string path = std::filesystem::temp_directory_path() / "nearcode-fuzz-XXXXXX";
};

std::string member_of(std::string_view bytes) {
  z_stream stream = {};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, 9 + 16, 1, Z_DEFAULT_STRATEGY);  // least memory; 16 is gzip
  std::string member(deflateBound(&stream, bytes.size()) + 64, '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(member.data());
  stream.avail_out = member.size();
  require(deflate(&stream, Z_FINISH) == Z_STREAM_END, "zlib packs the input");
  member.resize(stream.total_out);
  deflateEnd(&stream);
  return member;
}

}  // namespace

void require(bool holds, std::string_view property) {
  if (holds) return;
  fmt::print(stderr, "This does not hold: {}\n", property);
  std::abort();
}

void check_message(const InvalidInput& error) {
  const std::string_view message = error.what();
  if (message.empty() || std::ranges::any_of(message, [](unsigned char byte) { return byte < ' '; }))
    require(false, fmt::format("the message is one line with no control characters: {}", message));
}

unsigned take_byte(std::string_view& input) {
  if (input.empty()) return 0;
  const auto byte = static_cast<unsigned char>(input.front());
  input.remove_prefix(1);
  return byte;
}

std::filesystem::path path_of(std::string_view name) {
  static const Folder folder;
  return fmt::format("{}/{}", folder.path, name);
}

std::filesystem::path save(std::string_view name, std::string_view bytes) {
  std::filesystem::path path = path_of(name);
  std::filesystem::remove(path);  // some file systems sync a file that is rewritten
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

std::string bytes_in(const std::filesystem::path& path) {
  return datasets::InputFile(path).text(0, SIZE_MAX);
}

std::string packed(std::string_view bytes) {
  return member_of(bytes.substr(0, bytes.size() / 2)) + member_of(bytes.substr(bytes.size() / 2));
}

bool is_packed(std::string_view bytes) { return bytes.starts_with("\x1f\x8b\x08"); }

Vectors some_rows(std::int64_t rows, std::int64_t dimension) {
  static const std::vector<std::uint8_t> values = [] {
    std::vector<std::uint8_t> all(4 * max_dimension);
    std::ranges::generate(all, [random = std::minstd_rand()]() mutable { return random() % 64; });
    return all;
  }();
  return {values.data(), ElementType::uint8, rows, dimension};
}

std::string written(std::string_view name, const datasets::WriteOptions& options) {
  const std::vector<std::string> labels = {"one", "=1+1", "\"", "#", "7", "a,b"};
  const auto writer = datasets::write_vectors(path_of(name), 3, options);
  writer->write(some_rows(6, 3), std::span(labels).first(options.has_labels ? 6 : 0));
  writer->finish();
  return bytes_in(path_of(name));
}

}  // namespace nearcode::fuzz
