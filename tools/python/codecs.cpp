#include "tools/python/codecs.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "nearcode/codec.hpp"
#include "tools/python/arrays.hpp"
#include "tools/python/interruptible.hpp"

namespace nearcode::python {
namespace {

namespace nb = nanobind;
using Floats = nb::ndarray<const float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using FloatsView = nb::ndarray<nb::numpy, const float, nb::ndim<1>>;

std::vector<float> copy_of(const Floats& values) { return {values.data(), values.data() + values.size()}; }
FloatsView view_of(const std::vector<float>& values) { return FloatsView(values.data(), {values.size()}); }

/// A dense matrix that the package has made.
template <class T>
MatrixView<T> output_view(const char* what, const Output& array) {
  const Vectors shape = sets_view(what, Input(array)).first;
  return {static_cast<T*>(array.data()), shape.rows, shape.dimension, shape.device};
}

void encode(const Codec& codec, const Context& shared, const Input& rows, const Output& codes,
            std::uintptr_t stream) {
  const Vectors input = sets_view("vectors", rows).first;
  const auto output = output_view<std::uint8_t>("codes", codes);
  run_interruptibly(shared, stream, [&](const Context& context) { codec.encode(context, input, output); });
}

void decode(const Codec& codec, const Context& shared, const Input& codes, const Output& rows, int stages,
            std::uintptr_t stream) {
  const Vectors input = sets_view("codes", codes).first;
  const auto output = output_view<float>("vectors", rows);
  run_interruptibly(shared, stream,
                    [&](const Context& context) { codec.decode(context, input, output, stages); });
}

Codec train(const Context& shared, const Input& rows, std::string_view spec, std::uint64_t seed,
            std::int64_t sample, std::string_view metric, float parallel_weight, int beam,
            std::uintptr_t stream) {
  const Vectors input = sets_view("vectors", rows).first;
  const CodecOptions options{.seed = seed,
                             .sample = sample,
                             .metric = parse_metric(metric),
                             .parallel_weight = parallel_weight,
                             .beam = beam};
  return run_interruptibly(shared, stream, [&](const Context& context) {
    return train_codec(context, input, parse_codec(spec), options);
  });
}

}  // namespace

void bind_codecs(nb::module_& module) {
  using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
  constexpr auto borrowed = nb::rv_policy::reference_internal;
  nb::class_<Codec>(module, "Codec")
      .def("__init__",
           [](Codec* self, std::string_view spec, std::int64_t dimension, const Floats& codebooks,
              const Floats& rotation, int beam, float parallel_weight) {
             new (self) Codec({parse_codec(spec), dimension, copy_of(codebooks), copy_of(rotation), beam,
                               parallel_weight});
           })
      .def("encode", encode)
      .def("decode", decode)
      .def("save", &Codec::save, WithoutGil())
      .def_static("load", &Codec::load, WithoutGil())
      .def("to_bytes",
           [](const Codec& codec, const Context& context) {
             const std::string bytes = codec.to_bytes(context);
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_static("from_bytes",
                  [](const Context& context, const nb::bytes& bytes) {
                    return Codec::from_bytes(context, {bytes.c_str(), bytes.size()});
                  })
      .def_prop_ro("spec", [](const Codec& codec) { return to_string(codec.spec()); })
      .def_prop_ro("dimension", &Codec::dimension)
      .def_prop_ro("code_bytes", &Codec::code_bytes)
      .def_prop_ro("beam", [](const Codec& codec) { return codec.parts().beam; })
      .def_prop_ro("parallel_weight", [](const Codec& codec) { return codec.parts().parallel_weight; })
      .def_prop_ro(
          "codebooks", [](const Codec& codec) { return view_of(codec.parts().codebooks); }, borrowed)
      .def_prop_ro(
          "rotation", [](const Codec& codec) { return view_of(codec.parts().rotation); }, borrowed);
  module.attr("default_beam") = default_beam;
  module.def("train_codec", train);
  module.def("codebooks_shape", [](std::string_view spec, std::int64_t dimension) {
    return codebooks_shape(parse_codec(spec), dimension);
  });
}

}  // namespace nearcode::python
