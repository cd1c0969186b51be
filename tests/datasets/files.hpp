// Files for tests, put together byte by byte and without the library's writers.
#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <vector>

namespace nearcode::tests {

using Names = std::set<std::string>;

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class T>
std::string vecs_file(std::int32_t dimension, const std::vector<T>& values) {
  std::string file;
  const std::string bytes = bytes_of(values);
  for (std::size_t first = 0; first < bytes.size(); first += dimension * sizeof(T)) {
    file += bytes_of<std::int32_t>({dimension}) + bytes.substr(first, dimension * sizeof(T));
  }
  return file;
}

template <class T, class Count = std::uint32_t>
std::string bin_file(std::type_identity_t<Count> rows, std::type_identity_t<Count> dimension,
                     const std::vector<T>& values) {
  return bytes_of<Count>({rows, dimension}) + bytes_of(values);
}

/// Pads the dictionary as NumPy does, so that the values start at a multiple of `alignment`.
inline std::string npy_start(std::string dictionary, char version = 1, std::size_t alignment = 64) {
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  while ((8 + length_bytes + dictionary.size() + 1) % alignment != 0) dictionary += ' ';
  dictionary += '\n';
  return "\x93NUMPY" + std::string{version, 0} +
         bytes_of<std::uint64_t>({dictionary.size()}).substr(0, length_bytes) + dictionary;
}

template <class T>
std::string npy_file(std::string_view type, std::string_view shape, const std::vector<T>& values,
                     bool fortran_order = false, char version = 1) {
  return npy_start(fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}", type,
                               fortran_order ? "True" : "False", shape),
                   version) +
         bytes_of(values);
}

/// Gives each test an empty folder.
class FolderTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = std::filesystem::temp_directory_path() / "nearcode-test-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
  }

  void TearDown() override { std::filesystem::remove_all(folder_); }

  [[nodiscard]] std::filesystem::path path(std::string_view name) const { return folder_ / name; }

  std::filesystem::path save(std::string_view name, std::string_view bytes) {
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }

  [[nodiscard]] std::string content(std::string_view name) const {
    std::ostringstream bytes;
    bytes << std::ifstream(path(name), std::ios::binary).rdbuf();
    return bytes.str();
  }

  /// Hidden files too.
  [[nodiscard]] Names listing() const {
    Names names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_))
      names.insert(entry.path().filename());
    return names;
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace nearcode::tests
