#pragma once

#include <string>
#include <string_view>

namespace nearcode {

/// Users may write any name in any letter case.
std::string lower_case(std::string_view text);

}  // namespace nearcode
