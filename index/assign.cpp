#include "nearcode/assign.hpp"

#include "nearcode/index.hpp"

namespace nearcode {

void assign(const Context& context, const VectorSets& codebooks, const VectorSets& rows,
            const MatrixView<std::int64_t>& codes, Metric metric) {
  std::vector<float> distances(rows.first.rows);
  std::vector<std::int64_t> ids(rows.first.rows);
  for (std::int64_t head = 0; head < rows.count; ++head) {
    search(context, codebooks[head], rows[head], {distances.data(), ids.data(), rows.first.rows, 1}, metric);
    for (std::int64_t row = 0; row < rows.first.rows; ++row) codes(head, row) = ids[row];
  }
}

}  // namespace nearcode
