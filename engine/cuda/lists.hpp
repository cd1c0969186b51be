// engine/lists.hpp on a GPU.
#pragma once

#include "engine/lists.hpp"

namespace nearcode::engine::cuda {

std::unique_ptr<Backend> make_list_backend(const Context& context, int ordinal, const Vectors& rows,
                                           const IndexShape& shape, bool borrow, const Partition& partition);
std::unique_ptr<Backend> make_list_backend(const Context& context, int ordinal, const CodedRows& rows,
                                           const IndexShape& shape, const Partition& partition);

}  // namespace nearcode::engine::cuda
