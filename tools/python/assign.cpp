#include "nearcode/assign.hpp"

#include <nanobind/stl/string_view.h>

#include "tools/python/arrays.hpp"
#include "tools/python/assign.hpp"
#include "tools/python/interruptible.hpp"

namespace nearcode::python {
namespace {

/// A matrix stands for every head of the other argument.
void assign_arrays(const Context& shared, const Input& codebook_array, const Input& row_array,
                   const Output& out, std::string_view metric_name, std::uintptr_t stream) {
  const Metric metric = parse_metric(metric_name);
  VectorSets codebooks = sets_view("codebooks", codebook_array);
  VectorSets rows = sets_view("rows", row_array);
  if (codebook_array.ndim() == 2) codebooks.count = rows.count;
  if (row_array.ndim() == 2) rows.count = codebooks.count;
  const MatrixView<std::int64_t> codes = integers_view("codes", out);
  run_interruptibly(shared, stream,
                    [&](const Context& context) { assign(context, codebooks, rows, codes, metric); });
}

}  // namespace

void bind_assign(nanobind::module_& module) { module.def("assign", assign_arrays); }

}  // namespace nearcode::python
