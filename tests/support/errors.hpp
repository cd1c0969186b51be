#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string_view>

namespace nearcode::tests {

testing::AssertionResult mentions(std::string_view text, std::initializer_list<std::string_view> phrases);

/// Whether `call` throws an `Exception` whose message has every one of `phrases`.
template <class Exception, class Call>
testing::AssertionResult throws(const Call& call, std::initializer_list<std::string_view> phrases = {}) {
  try {
    call();
  } catch (const Exception& error) {
    return mentions(error.what(), phrases);
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace nearcode::tests
