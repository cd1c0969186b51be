// The small parsers. An input is a byte that chooses one, and then what it reads.
#include <array>

#include "datasets/format.hpp"
#include "datasets/hdf5_heap.hpp"
#include "index/file/layout.hpp"
#include "nearcode/codec.hpp"
#include "tests/fuzz/support.hpp"
#include "tests/fuzz/targets.hpp"

namespace nearcode::fuzz {
namespace {

/// Three bytes for the superblock's settings, a reference, and then the file.
bool read_heap(std::string_view input) {
  constexpr std::array<std::size_t, 5> sizes = {8, 2, 4, 16, 32};
  const datasets::hdf5::Addressing addressing{
      .base = take_one_of(input, std::array<std::uint64_t, 3>{0, 512, 1ULL << 63U}),
      .address_bytes = take_one_of(input, sizes),
      .length_bytes = take_one_of(input, sizes)};
  if (input.size() < addressing.reference_bytes()) return false;
  const std::string_view reference = input.substr(0, addressing.reference_bytes());
  const std::string_view file = input.substr(reference.size());
  return accepts([&] {
    const std::string found =
        read_heap_string(datasets::InputFile(save("heap", file)), addressing, reference);
    const std::uint32_t length = found.size();
    require(reference.starts_with(file::bytes_of(&length, 1)) && file.find(found) != std::string::npos,
            "the string is from the file, and has the stated length");
  });
}

/// Messages repeat these names as the caller typed them, so `accepts` would be too strict.
template <class Read>
bool reads(const Read& read) {
  try {
    read();
    return true;
  } catch (const InvalidInput&) {
    return false;
  }
}

bool read_file_name(std::string_view name) {
  const datasets::Location location = datasets::locate(name);
  require(name.starts_with(location.file.native()) && name.ends_with(location.dataset),
          "the file and the dataset are parts of the name");
  return datasets::format_of(location.file).has_value();
}

bool read_codec(std::string_view name) {
  CodecSpec spec;
  if (!reads([&] { spec = parse_codec(name); })) return false;
  require(parse_codec(to_string(spec)) == spec, "a codec's name reads back");
  return true;
}

bool read_device(std::string_view name) {
  Device device;
  if (!reads([&] { device = parse_device(name); })) return false;
  require(parse_device(to_string(device)) == device, "a device's name reads back");
  return true;
}

bool read_size(std::string_view size) {
  return reads([&] { parse_bytes(size); });
}

bool run(std::string_view input) {
  const auto read =
      take_one_of(input, std::array{read_heap, read_file_name, read_codec, read_device, read_size});
  return read(input);
}

std::vector<std::string> seeds() {
  // After the reference to object 2 come the heap's header, then each object's number, size and bytes.
  constexpr std::array<std::uint32_t, 4> reference = {6, 0, 0, 2};
  constexpr std::array<std::uint64_t, 8> heap = {0x1'4c4f4347, 64, 1, 2, 0x7069, 2, 6, 0x656e69736f63};
  std::string of_heap(4, '\0');
  of_heap.append(file::bytes_of(reference.data(), reference.size()));
  of_heap.append(file::bytes_of(heap.data(), heap.size()));
  return {of_heap,
          "\1a:b/set.HDF5:group/train",
          "\1base.u8bin.crop_nb_10.gz",
          "\2opq32x4",
          "\2SQ8",
          "\3cuda:1",
          "\0041.5 GiB"};
}

}  // namespace

const Target metadata = {run, seeds};

}  // namespace nearcode::fuzz
