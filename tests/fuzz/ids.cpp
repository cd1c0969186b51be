// Lists of ids or texts, and ground truth. An input is two bytes of choices and then the file.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "datasets/integers.hpp"
#include "datasets/recall.hpp"
#include "index/file/layout.hpp"
#include "nearcode/index.hpp"
#include "tests/fuzz/support.hpp"
#include "tests/fuzz/targets.hpp"

namespace nearcode::fuzz {
namespace {

constexpr std::array names = {"list", "truth.bin", "truth.ivecs", "truth.npy"};
constexpr std::int64_t base_rows = 64;
constexpr std::int64_t queries = 2;
constexpr std::int64_t k = 3;

bool read_list(std::string_view bytes, bool checks_copy) {
  std::vector<std::int64_t> values;
  if (!accepts([&] { values = datasets::read_integers(save(names[0], bytes)); })) return false;
  if (checks_copy) {
    require(datasets::read_integers(save("copy", packed(fmt::to_string(fmt::join(values, "\n"))))) == values,
            "the list reads back from text");
  }
  return true;
}

bool read_texts(std::string_view bytes) {
  return accepts([&] {
    for (const std::string& line : datasets::read_lines(save(names[0], bytes)))
      require(line.find_first_of("\r\n") == std::string::npos, "a line comes without its end");
  });
}

bool read_truth(const std::filesystem::path& path, bool needs_all) {
  datasets::NeighborLists lists;
  if (!accepts(
          [&] { lists = datasets::read_neighbors(path, needs_all ? std::nullopt : std::optional(queries)); }))
    return false;
  require(std::ranges::is_sorted(lists.starts) && lists.starts.back() == std::ssize(lists.ids),
          "the lists make up the ids");
  require(lists.distances.empty() || lists.distances.size() == lists.ids.size(),
          "each id has a distance, or none does");
  accepts([&] {
    const datasets::Judge judge(some_rows(base_rows, 1), some_rows(queries, 1), Metric::sqeuclidean, lists,
                                k);
    std::ignore = judge.stored_distance_fault();
    const double recall = judge.recall(lists).strict;
    require(lists.is_range ? recall <= 1 : recall > 0, "a truth finds its own rows");
  });
  return true;
}

bool run(std::string_view input) {
  const std::string_view name = take_one_of(input, names);
  const unsigned choice = take_byte(input) % 4;
  if (name != names[0]) return read_truth(save(name, input), choice % 2 == 1);
  return choice == 2 ? read_texts(input) : read_list(input, choice == 1);
}

template <class T>
std::string bytes_of(std::initializer_list<T> values) {
  return std::string(file::bytes_of(values.begin(), values.size()));
}

std::string true_neighbors(std::string_view name) {
  const auto writer = datasets::write_truth(path_of(name), k, Metric::sqeuclidean);
  std::array<float, queries* k> distances = {};
  std::array<std::int64_t, queries* k> found = {};
  const Results results(distances.data(), found.data(), queries, k);
  search(Context({.device = Device::cpu()}), some_rows(base_rows, 1), some_rows(queries, 1), results);
  writer->write(0, results);
  writer->finish();
  return bytes_in(path_of(name));
}

std::vector<std::string> seeds() {
  std::vector<std::string> seeds;
  const auto add = [&](char name, const std::string& file) {
    for (const char choice : {'\0', '\1'}) seeds.push_back(std::string{name, choice} + file);
  };
  add(0, "id\r\n# comment\r\n\"7\",,\r\n-9223372036854775808\r\n8.0\r\n1.200000000000000000e+01");
  for (const char* type : {"int16", "uint64"}) {
    std::string file = written("seed.npy", {.type = type});
    add(3, file);
    add(0, file.replace(file.find("(6, 3)"), 6, "(18, )"));
    add(0, packed(file));
  }
  add(1, true_neighbors("seed.bin"));
  add(1, bytes_of<std::uint64_t>({0, 1}));
  add(1, bytes_of<std::uint64_t>({2, 1}) + bytes_of<std::int32_t>({0, -1}));
  add(1, bytes_of<std::int32_t>({2, 3, 1, 2, 0, 1, 5}) + bytes_of<float>({0, 0, 4}));
  add(2, true_neighbors("seed.ivecs"));
  return seeds;
}

}  // namespace

const Target ids = {run, seeds};

}  // namespace nearcode::fuzz
