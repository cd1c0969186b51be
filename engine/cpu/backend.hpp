// The CPU back end, as the rest of the engine sees it.
#pragma once

#include <memory>

#include "engine/backend.hpp"

namespace nearcode::engine::cpu {

DeviceInfo describe_device();

/// `rows`, and the queries and results of its searchers, are in host memory, with any strides.
std::unique_ptr<Backend> make_backend(const Context& context, const Vectors& rows, const IndexShape& shape,
                                      bool borrow);

}  // namespace nearcode::engine::cpu
