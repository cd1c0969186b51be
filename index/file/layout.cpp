#include "index/file/layout.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace nearcode::file {

static_assert(XXH_VERSION_NUMBER >= 800, "XXH3's values are fixed from xxHash 0.8.0 on");

std::uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace nearcode::file
