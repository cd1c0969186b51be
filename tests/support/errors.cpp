#include "tests/support/errors.hpp"

namespace nearcode::tests {

testing::AssertionResult mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  for (const std::string_view phrase : phrases) {
    if (text.find(phrase) == std::string_view::npos) {
      return testing::AssertionFailure() << '"' << text << "\" lacks \"" << phrase << '"';
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace nearcode::tests
