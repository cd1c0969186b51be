#include "datasets/hdf5_heap.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/portable.hpp"

namespace nearcode::datasets::hdf5 {
namespace {

std::uint64_t little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof(value)));
  return value;
}

std::uint64_t padded(std::uint64_t bytes) { return round_up<std::uint64_t>(bytes, 8); }

}  // namespace

std::string read_heap_string(const InputFile& file, const Addressing& addressing,
                             std::string_view reference) {
  const std::uint64_t length = little_endian(reference.substr(0, 4));
  const std::uint64_t address = little_endian(reference.substr(4, addressing.address_bytes));
  const std::uint64_t number = little_endian(reference.substr(4 + addressing.address_bytes));
  if (length == 0) return {};

  // The heap and each object in it start with eight bytes and then their size. The heap's bytes start with a
  // signature, and an object's with its number, which is 0 for the free space at the end.
  const std::uint64_t header_bytes = padded(8 + addressing.length_bytes);
  const std::uint64_t heap = addressing.base + address;
  if (address < file.size() && heap < file.size() && file.text(heap, 4) == "GCOL") {
    for (std::uint64_t place = heap + header_bytes; place + header_bytes <= file.size();) {
      const std::string header = file.text(place, header_bytes);
      const std::uint64_t found = little_endian(header.substr(0, 2));
      const std::uint64_t size = little_endian(header.substr(8, addressing.length_bytes));
      place += header_bytes;
      if (found == 0 || size > file.size() - place) break;
      if (found == number && size == length) return file.text(place, length);
      place += padded(size);
    }
  }
  refuse(file.path(), "it cannot be read as HDF5: the text of an attribute is damaged");
}

}  // namespace nearcode::datasets::hdf5
