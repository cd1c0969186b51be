#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "nearcode/datasets.hpp"

namespace nearcode::fuzz {

/// Ends the process unless the property holds.
void require(bool holds, std::string_view property);

/// Requires a message that is safe to show on a terminal.
void check_message(const InvalidInput& error);

/// Whether `call` returns. It may throw InvalidInput; anything else is left to end the process.
template <class Call>
bool accepts(const Call& call) {
  try {
    call();
    return true;
  } catch (const InvalidInput& error) {
    check_message(error);
    return false;
  }
}

/// Takes a byte off the front of `input`, for one of the harness's own choices. It is 0 if there is none.
unsigned take_byte(std::string_view& input);

template <class Choices>
auto take_one_of(std::string_view& input, const Choices& choices) {
  return choices[take_byte(input) % choices.size()];
}

/// A file in the process's own temporary folder.
std::filesystem::path path_of(std::string_view name);
std::filesystem::path save(std::string_view name, std::string_view bytes);
std::string bytes_in(const std::filesystem::path& path);

/// gzip data of two members.
std::string packed(std::string_view bytes);
bool is_packed(std::string_view bytes);

/// Small whole numbers, which every type holds.
Vectors some_rows(std::int64_t rows, std::int64_t dimension);

/// What the library writes for `some_rows(6, 3)` under this name.
std::string written(std::string_view name, const datasets::WriteOptions& options = {});

}  // namespace nearcode::fuzz
