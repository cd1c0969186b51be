#pragma once

#include <cstdint>

#include "nearcode/context.hpp"
#include "nearcode/views.hpp"

namespace nearcode {

/// Looks up codebooks that may change at every call: `codes(head, i)` becomes the nearest row of
/// `codebooks[head]` to row i of `rows[head]`, which is the id that an exact search with k = 1 returns.
///
/// A row that is not finite, or not within float32's range, gets -1, and such a codeword is never chosen.
/// Codes on a GPU are computed there. If the other two arrays are there too, it queues one kernel and
/// returns: it allocates nothing, does not wait, and can be captured in a CUDA graph. The metric is a
/// Euclidean one, cosine or the inner product.
NEARCODE_API void assign(const Context& context, const VectorSets& codebooks, const VectorSets& rows,
                         const MatrixView<std::int64_t>& codes, Metric metric = Metric::sqeuclidean);

}  // namespace nearcode
