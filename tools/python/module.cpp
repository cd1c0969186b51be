// nearcode._core: the C++ API on DLPack arrays. The package around it makes the arrays for the results.
#include <fmt/format.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "nearcode/datasets.hpp"
#include "nearcode/nearcode.hpp"
#include "tools/python/arrays.hpp"
#include "tools/python/assign.hpp"
#include "tools/python/codecs.hpp"
#include "tools/python/files.hpp"
#include "tools/python/index.hpp"
#include "tools/python/kmeans.hpp"
#include "tools/python/matrices.hpp"
#include "tools/python/reports.hpp"

namespace nearcode::python {
namespace {

namespace nb = nanobind;

TimedReport search_once(const Context& shared, const Input& rows, std::string_view metric_name,
                        const Input& queries, std::int64_t k, const Output& distances, const Output& ids,
                        std::uintptr_t stream) {
  const Metric metric = parse_metric(metric_name);
  const Vectors base = base_view(rows);
  const Vectors vectors = queries_view(queries, base.dimension);
  const Results results = results_view(distances, ids, vectors.rows, k);
  return run_search(shared, stream,
                    [&](const Context& context) { return search(context, base, vectors, results, metric); });
}

TimedReport search_self_once(const Context& shared, std::string_view metric_name, const Input& rows,
                             std::int64_t k, const Output& distances, const Output& ids,
                             std::uintptr_t stream) {
  const Metric metric = parse_metric(metric_name);
  const Vectors base = base_view(rows);
  const Results results = results_view(distances, ids, base.rows, k);
  return run_search(shared, stream,
                    [&](const Context& context) { return search_self(context, base, results, metric); });
}

/// A message may quote a file's name or its text, which need not be UTF-8.
nb::object message_of(const Error& error) {
  return nb::bytes(error.what()).attr("decode")("utf-8", "backslashreplace");
}

/// Any other error is a RuntimeError.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InvalidInput& error) {
    PyErr_SetObject(PyExc_ValueError, message_of(error).ptr());
  } catch (const datasets::FileError& error) {
    PyErr_SetObject(PyExc_OSError, nb::make_tuple(error.code, message_of(error)).ptr());
  } catch (const OutOfMemory& error) {
    PyErr_SetString(PyExc_MemoryError, error.what());
  }
}

void bind_reports(nb::module_& module) {
  nb::class_<PassReport>(module, "Pass", "One pass over the rows, and how many queries took it.")
      .def_prop_ro("route", [](const PassReport& pass) { return to_string(pass.route); })
      .def_prop_ro("precision", [](const PassReport& pass) { return to_string(pass.precision); })
      .def_ro("queries", &PassReport::queries)
      .def("__repr__", [](const PassReport& pass) {
        return fmt::format("Pass(route='{}', precision='{}', queries={})", to_string(pass.route),
                           to_string(pass.precision), pass.queries);
      });
  nb::class_<TimedReport>(module, "Report", "The passes of a search, and the seconds it spent in C++.")
      .def_ro("passes", &TimedReport::passes)
      .def_ro("seconds", &TimedReport::seconds);
}

void bind_devices(nb::module_& module) {
  nb::class_<DeviceInfo>(module, "DeviceInfo", "A processor that can hold an index.")
      .def_prop_ro("device", [](const DeviceInfo& info) { return to_string(info.device); })
      .def_ro("name", &DeviceInfo::name)
      .def_ro("processors", &DeviceInfo::processors)
      .def_ro("capability", &DeviceInfo::capability)
      .def_ro("memory", &DeviceInfo::memory)
      .def("__repr__", [](const DeviceInfo& info) {
        return fmt::format("DeviceInfo(device='{}', name='{}', processors={}, capability={}, memory={})",
                           to_string(info.device), info.name, info.processors, info.capability, info.memory);
      });
  module.def(
      "devices", [] { return list_devices().devices; }, nb::call_guard<nb::gil_scoped_release>());
}

void bind_options(nb::module_& module) {
  nb::class_<Context>(module, "Context")
      .def("__init__", [](Context* self, std::string_view device, int threads, std::string_view memory) {
        new (self) Context(
            {.device = parse_device(device), .threads = threads, .memory_budget = parse_bytes(memory)});
      });
  nb::class_<IndexOptions>(module, "IndexOptions")
      .def("__init__", [](IndexOptions* self, std::string_view metric, bool borrow, std::string_view route,
                          std::string_view precision) {
        new (self) IndexOptions{.metric = parse_metric(metric),
                                .borrow = borrow,
                                .route = parse_route(route),
                                .precision = parse_precision(precision)};
      });
}

void bind_search(nb::module_& module) {
  module.def("search", search_once);
  module.def("search_self", search_self_once);
  module.def(
      "explain",
      [](const Context& context, const IndexOptions& options, std::int64_t rows, std::int64_t dimension,
         std::int64_t queries, std::int64_t k) {
        return explain(context, {rows, dimension, queries, k}, options);
      },
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace
}  // namespace nearcode::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter
NB_MODULE(_core, module) {
  using namespace nearcode::python;
  nb::set_leak_warnings(false);  // an index still alive at exit is no reason to print
  nb::register_exception_translator(translate);
  module.attr("version") = nearcode::version();
  module.attr("max_rows") = nearcode::max_rows;
  bind_reports(module);
  bind_devices(module);
  bind_options(module);
  bind_search(module);
  bind_codecs(module);
  bind_index(module);
  bind_files(module);
  bind_assign(module);
  bind_kmeans(module);
  bind_matrices(module);
}
