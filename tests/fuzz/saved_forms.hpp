// Two ways from a fuzzer's input to a saved file whose checksums are right.
#pragma once

#include <map>
#include <random>
#include <span>
#include <string>
#include <string_view>

#include "nearcode/context.hpp"

namespace nearcode::fuzz {

/// `bytes` with every checksum that can be found put right. This tries the container.
std::string resealed(std::string_view bytes);

/// Moves an integer or a float by a step or to an extreme, in its place among `bytes`.
void mutate_value(std::span<char> bytes, std::minstd_rand& random);

/// The sections of a file, with no offsets or lengths to keep in step. This tries what they mean.
class Parts {
 public:
  /// Any text will do.
  explicit Parts(std::string_view text);

  /// Those of a sound file.
  static Parts of(std::string_view file);

  [[nodiscard]] std::string to_text() const;
  [[nodiscard]] std::string to_file(const Context& context, std::string_view kind) const;

  /// If `message` refuses the size of a section, cuts or repeats its bytes to the size that was expected. One
  /// changed property would otherwise never get past the first check.
  bool fit(const std::string& message);

  /// Changes one property or one value, or drops a section.
  void mutate(std::minstd_rand& random);

 private:
  std::map<std::string, std::string> sections_;
};

}  // namespace nearcode::fuzz
