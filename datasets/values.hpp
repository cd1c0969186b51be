// Values on their way into a file, in the file's type.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "datasets/format.hpp"
#include "nearcode/views.hpp"

namespace nearcode::datasets {

/// Calls `function` with a value of the type that `scalar` stands for.
template <class Function>
void with_scalar(Scalar scalar, Function function) {
  const auto integer = [&]<class Unsigned>(Unsigned) {
    scalar.kind == Scalar::Kind::signed_integer ? function(std::make_signed_t<Unsigned>{})
                                                : function(Unsigned{});
  };
  if (scalar.kind == Scalar::Kind::bfloat) return function(BFloat16{});
  const bool is_float = scalar.kind == Scalar::Kind::floating;
  switch (scalar.bytes) {
    case 1: return integer(std::uint8_t{});
    case 2: return is_float ? function(Float16{}) : integer(std::uint16_t{});
    case 4: return is_float ? function(float{}) : integer(std::uint32_t{});
    default: return is_float ? function(double{}) : integer(std::uint64_t{});
  }
}

/// Turns rows of any element type and strides into dense rows of one scalar.
class Converter {
 public:
  /// `name` stands for the destination in errors.
  Converter(std::string name, Scalar scalar, bool may_round)
      : name_(std::move(name)), scalar_(scalar), may_round_(may_round) {}

  /// The result is valid until the next call. A value that would change is refused, or else rounded to the
  /// nearest; one that is out of range is always refused.
  const void* convert(const Vectors& rows);

 private:
  std::string name_;
  Scalar scalar_;
  bool may_round_;
  std::int64_t next_row_ = 0;
  std::vector<double> wide_row_;
  std::vector<std::byte> converted_;
};

}  // namespace nearcode::datasets
