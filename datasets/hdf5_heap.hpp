// HDF5 keeps the text of a variable-length string in a "global heap" of the file. Version 1.10 follows a
// damaged heap, or a damaged reference to one, into a crash or an endless loop, so it is read here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "datasets/file.hpp"

namespace nearcode::datasets::hdf5 {

/// How a file writes addresses and lengths, from its superblock.
struct Addressing {
  std::uint64_t base = 0;  ///< where address 0 is
  std::size_t address_bytes = 8;
  std::size_t length_bytes = 8;

  /// A reference to a string: its length in 4 bytes, the heap's address, and the object's number in 4.
  [[nodiscard]] std::size_t reference_bytes() const { return 8 + address_bytes; }
};

/// Refuses a reference that does not lead to a string of its length.
std::string read_heap_string(const InputFile& file, const Addressing& addressing, std::string_view reference);

}  // namespace nearcode::datasets::hdf5
