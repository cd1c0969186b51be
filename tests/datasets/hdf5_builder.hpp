#pragma once

#include "datasets/hdf5.hpp"
#include "tests/datasets/files.hpp"

namespace nearcode::tests {

/// Makes an HDF5 file in one expression.
class Hdf5Builder {
 public:
  explicit Hdf5Builder(const std::filesystem::path& path) : file_(create(path)) {}

  template <class T>
  Hdf5Builder& add(const std::string& name, std::size_t columns, const std::vector<T>& values) {
    using Kind = datasets::Scalar::Kind;
    const Kind whole = std::is_signed_v<T> ? Kind::signed_integer : Kind::unsigned_integer;
    file_.add(name, {std::is_floating_point_v<T> ? Kind::floating : whole, sizeof(T)}, columns)
        .append(values.data(), values.size() / columns);
    return *this;
  }

  Hdf5Builder& set(const std::string& attribute, const std::string& value) {
    file_.set_attribute(attribute, value);
    return *this;
  }

 private:
  static datasets::hdf5::File create(const std::filesystem::path& path) {
    std::ofstream(path).close();
    return datasets::hdf5::File::edit(path, path);
  }

  datasets::hdf5::File file_;
};

}  // namespace nearcode::tests
