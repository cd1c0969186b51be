#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "index/file/layout.hpp"
#include "nearcode/context.hpp"

namespace nearcode::file {

/// The kind that a file's header names, unchecked; nothing unless it is a regular file that starts as ours
/// do.
NEARCODE_API std::optional<std::string> kind_of(const std::filesystem::path& path);

/// A nearcode file whose every byte has been checked. What it returns is valid for as long as it lives.
/// Whatever is missing or malformed throws InvalidInput with the file's name.
class Reader {
 public:
  /// Maps the file.
  Reader(const Context& context, std::string_view kind, const std::filesystem::path& path);

  /// Reads a file's bytes, which must outlive it. Errors call them `name`.
  Reader(const Context& context, std::string_view kind, std::string_view bytes, std::string name);

  [[nodiscard]] bool has_section(std::string_view name) const { return sections_.contains(name); }
  [[nodiscard]] bool has_property(std::string_view key) const { return properties_.contains(key); }

  /// A section that must hold exactly `count` values.
  template <class T>
  [[nodiscard]] std::span<const T> array(std::string_view name, std::size_t count) const {
    return {reinterpret_cast<const T*>(section(name, count, sizeof(T))), count};
  }

  [[nodiscard]] std::string_view text(std::string_view key) const;
  [[nodiscard]] std::int64_t integer(std::string_view key, std::int64_t least, std::int64_t most) const;

  /// Returns what `call` returns, and puts the file's name before any InvalidInput that it throws.
  template <class Call>
  auto naming_errors(const Call& call) const {
    try {
      return call();
    } catch (const InvalidInput& error) {
      if (std::string_view(error.what()).starts_with(name_ + ": ")) throw;
      refuse(error.what());
    }
  }

  [[noreturn]] void refuse(std::string_view reason) const;

 private:
  void open(const Context& context, std::string_view kind);
  [[nodiscard]] Header read_header(std::string_view kind) const;
  [[nodiscard]] std::vector<Entry> read_table(const Header& header) const;
  void check_sections(const Context& context, std::span<const Entry> table) const;
  void read_properties();
  [[nodiscard]] const char* section(std::string_view name, std::size_t count, std::size_t each) const;

  std::string name_;
  std::shared_ptr<const void> owner_;
  std::string_view bytes_;
  std::map<std::string, std::string_view, std::less<>> sections_;
  std::map<std::string_view, std::string_view> properties_;
};

}  // namespace nearcode::file
