#include "tools/python/matrices.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "nearcode/least_squares.hpp"
#include "nearcode/pairwise.hpp"
#include "tools/python/arrays.hpp"
#include "tools/python/interruptible.hpp"

namespace nearcode::python {
namespace {

Matrices matrices_view(const Output& array) {
  const VectorSets sets = sets_view("result", Input(array));
  const Vectors& first = sets.first;
  const bool is_dense = (first.dimension == 1 || first.column_stride == 1) &&
                        (first.rows == 1 || first.row_stride == first.dimension) &&
                        (sets.count == 1 || sets.stride == first.rows * first.dimension);
  if (array.size() > 0 && !is_dense)
    throw InvalidInput("out has gaps or is transposed; expected a contiguous, row-major array");
  Matrices matrices;
  matrices.data = array.data();
  matrices.type = first.type;
  matrices.count = sets.count;
  matrices.rows = first.rows;
  matrices.columns = first.dimension;
  matrices.device = first.device;
  return matrices;
}

void fill_matrices(const Context& shared, const Input& a, const Input& b, const Output& out,
                   std::string_view metric_name, std::uintptr_t stream) {
  const Metric metric = parse_metric(metric_name);
  const VectorSets left = sets_view("array a", a);
  const VectorSets right = sets_view("array b", b);
  const Matrices result = matrices_view(out);
  run_interruptibly(shared, stream,
                    [&](const Context& context) { pairwise(context, left, right, result, metric); });
}

/// The package has made `coefficients` and `ranks`, dense and on one device.
std::int64_t fit_models(const Context& shared, const Input& x, const Input& y, const Output& coefficients,
                        const Output& ranks, std::optional<double> cutoff, std::uintptr_t stream) {
  const VectorSets samples = sets_view("array x", x);
  const VectorSets targets = sets_view("array y", y);
  const Fits fits{static_cast<double*>(coefficients.data()), static_cast<std::int64_t*>(ranks.data()),
                  integers_view("ranks", ranks).device};
  return run_interruptibly(shared, stream, [&](const Context& context) {
    return least_squares(context, samples, targets, fits, {cutoff});
  });
}

}  // namespace

void bind_matrices(nanobind::module_& module) {
  using nanobind::arg;
  module.def("pairwise", fill_matrices);
  module.def("least_squares", fit_models, arg(), arg(), arg(), arg(), arg(), arg().none(), arg());
}

}  // namespace nearcode::python
