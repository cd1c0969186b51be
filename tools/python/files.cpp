// Rows cross as bytes with the name of their type, and labels as bytes, since they need not be UTF-8.
#include "tools/python/files.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>

#include "nearcode/datasets.hpp"
#include "tools/python/arrays.hpp"
#include "tools/python/interruptible.hpp"

namespace nearcode::python {
namespace {

namespace nb = nanobind;
using datasets::LoadedVectors;
using datasets::ReadOptions;
using Path = std::filesystem::path;

/// Returns `call(check)` without the GIL, where `check` throws once a signal handler has raised.
template <class Call>
auto run_checked(Call call) {
  static const Context unused;
  return run_interruptibly(
      unused, 0, [&](const Context& context) { return call([&] { context.throw_if_cancelled(); }); });
}

nb::tuple to_python(const LoadedVectors& loaded) {
  using Memory = std::shared_ptr<const void>;
  const nb::capsule owner(new Memory(loaded.memory),
                          [](void* held) noexcept { delete static_cast<Memory*>(held); });
  const Vectors& vectors = loaded.vectors;
  const nb::ndarray<nb::numpy, std::uint8_t> bytes(
      const_cast<void*>(vectors.data),
      {static_cast<std::size_t>(vectors.rows), vectors.dimension * size_of(vectors.type)}, owner);
  nb::list labels;
  for (const std::string& label : loaded.labels) labels.append(nb::bytes(label.data(), label.size()));
  return nb::make_tuple(bytes, to_string(vectors.type), loaded.description.stored_type,
                        loaded.description.has_labels ? nb::object(labels) : nb::none());
}

nb::tuple read(const Path& path, ReadOptions options) {
  options.may_map = false;  // the array is writable, and outlives any change to the file
  return to_python(run_checked([&](auto check) {
    options.on_progress = [&](const datasets::ReadProgress&) { check(); };
    return datasets::load_vectors(path, options);
  }));
}

/// A generator holds it, so one thread calls it at a time.
class Batches {
 public:
  Batches(const Path& path, ReadOptions options) {
    options.on_progress = [this](const datasets::ReadProgress&) { check_(); };
    reader_ = run_checked([&](auto check) {
      check_ = check;
      return datasets::open_vectors(path, options);
    });
  }

  nb::tuple next(std::int64_t rows) {
    return to_python(run_checked([&](auto check) {
      check_ = check;
      return datasets::load_next(*reader_, rows);
    }));
  }

 private:
  std::function<void()> check_;
  std::unique_ptr<datasets::VectorReader> reader_;
};

void write(const Path& path, const Input& rows, const std::optional<std::vector<nb::bytes>>& given_labels,
           const std::string& type, const std::string& usual_type, bool may_round) {
  const Vectors vectors = base_view(rows);
  std::vector<std::string> labels;
  if (given_labels) {
    for (const nb::bytes& label : *given_labels) labels.emplace_back(label.c_str(), label.size());
  }
  const datasets::WriteOptions options{type, usual_type, may_round, given_labels.has_value()};
  run_checked([&](auto check) {
    const auto writer = datasets::write_vectors(path, vectors.dimension, options);
    const std::int64_t step = 16 * max_dimension / vectors.dimension;
    for (std::int64_t first = 0; first < vectors.rows; first += step) {
      const std::int64_t count = std::min(step, vectors.rows - first);
      writer->write(vectors.slice(first, count),
                    labels.empty() ? labels : std::span(labels).subspan(first, count));
      check();
    }
    writer->finish();
  });
}

void make_options(ReadOptions* self, std::int64_t first_row, std::optional<std::int64_t> row_limit,
                  std::string format, const std::optional<std::string>& type, std::optional<bool> has_header,
                  std::optional<std::vector<std::string>> label_columns, std::optional<char> decimal_mark) {
  const std::optional<ElementType> element_type =
      type ? std::optional(parse_element_type(*type)) : std::nullopt;
  new (self) ReadOptions{.bin_type = element_type,
                         .row_limit = row_limit,
                         .first_row = first_row,
                         .format = std::move(format),
                         .text = {has_header, std::move(label_columns), decimal_mark, element_type}};
}

}  // namespace

void bind_files(nb::module_& module) {
  const auto may_be_none = nb::arg().none();
  nb::class_<ReadOptions>(module, "ReadOptions")
      .def("__init__", make_options, nb::arg(), may_be_none, nb::arg(), may_be_none, may_be_none, may_be_none,
           may_be_none);
  nb::class_<Batches>(module, "Batches")
      .def(nb::init<const Path&, ReadOptions>())
      .def("next", &Batches::next);
  module.def("read", read);
  module.def("write", write, nb::arg(), nb::arg(), may_be_none, nb::arg(), nb::arg(), nb::arg());
}

}  // namespace nearcode::python
