// Saved indexes and codecs. An input is two bytes of choices and then a file, or its parts. What loads is
// used.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "index/file/layout.hpp"
#include "nearcode/index.hpp"
#include "tests/fuzz/saved_forms.hpp"
#include "tests/fuzz/support.hpp"
#include "tests/fuzz/targets.hpp"

namespace nearcode::fuzz {
namespace {

using Ids = std::vector<std::int64_t>;

constexpr std::int64_t queries = 2;

const Context& context() {
  static const Context one({.device = Device::cpu(), .threads = 1});
  return one;
}

// ---- Uses of an index. Each may be refused, as a range is without the full rows. ----

Vectors rows_for(const Index& index) { return some_rows(queries, index.dimension()); }

void search_with(const Index& index, std::int64_t k, const Filter& filter, const Probing& probing = {}) {
  std::vector<double> distances(queries * k);
  Ids found(queries * k);
  index.search(context(), rows_for(index), {distances.data(), found.data(), queries, k}, filter, probing);
  const bool is_filtered = filter.allow || filter.labels;
  for (std::int64_t place = 0; place < queries * k; ++place) {
    const bool may_be_padding = is_filtered || place % k >= index.size();
    require(index.contains(found[place]) || (found[place] == -1 && may_be_padding),
            "results are rows of the index");
    require(!std::isnan(distances[place]), "distances are numbers");
  }
}

Ids first_ids(const Index& index, std::int64_t most) {
  Ids ids = index.ids();
  require(
      std::ssize(ids) == index.size() && std::ranges::adjacent_find(ids, std::greater_equal()) == ids.end(),
      "the ids rise");
  ids.resize(std::min(index.size(), most));
  return ids;
}

void search_plainly(Index& index) { search_with(index, 3, {}); }
void search_codes(Index& index) { search_with(index, 20, {}, {.rerank = 0}); }
void search_allowed(Index& index) { search_with(index, 3, {.allow = first_ids(index, 1)}); }
void search_labelled(Index& index) { search_with(index, 3, {.labels = Ids{0, 1}}); }
void search_range(Index& index) { std::ignore = index.range_search(context(), rows_for(index), 500); }

void get(Index& index) {
  const Ids ids = first_ids(index, 4);
  std::vector<double> rows(ids.size() * index.dimension());
  index.get(context(), ids, rows.data(), ElementType::float64);
  std::ignore = index.labels_of(context(), ids);
}

void add(Index& index) {
  const Ids labels(queries, 1);
  index.add(context(), rows_for(index), index.has_labels() ? RowTags{.labels = labels} : RowTags{});
  search_plainly(index);
}

void remove(Index& index) {
  index.remove(context(), first_ids(index, index.size() / 2 + 1));
  search_plainly(index);
}

// ---- Loading. Only the load itself may throw. ----

void try_index(const std::string& file, unsigned choice) {
  constexpr std::array uses = {
      search_plainly, search_codes, search_allowed, search_labelled, search_range, get, add, remove};
  Index index = choice < 128 ? Index::from_bytes(context(), file)
                             : Index::load(context(), save("index", file), {.borrow = true});
  accepts([&] { uses.at(choice % uses.size())(index); });
  require(accepts([&] {
            const std::string again = index.to_bytes(context());
            require(Index::from_bytes(context(), again).to_bytes(context()) == again, "a save is repeatable");
          }),
          "what was saved loads");
}

void try_codec(const std::string& file, unsigned choice) {
  const Codec codec = Codec::from_bytes(context(), file);
  std::vector<std::uint8_t> codes(queries * codec.code_bytes(), choice);
  std::vector<float> rows(queries * codec.dimension());
  const MatrixView<std::uint8_t> view = {codes.data(), queries, codec.code_bytes()};
  accepts([&] {
    codec.decode(context(), view, {rows.data(), queries, codec.dimension()});
    codec.encode(context(), some_rows(queries, codec.dimension()), view);
    codec.decode(context(), view, {rows.data(), queries, codec.dimension()});
  });
  require(accepts([&] { Codec::from_bytes(context(), codec.to_bytes(context())); }), "what was saved loads");
}

bool run(std::string_view input) {
  const bool is_codec = take_byte(input) % 4 == 1;
  const unsigned choice = take_byte(input);
  const auto try_file = is_codec ? try_codec : try_index;
  if (input.starts_with(file::magic)) return accepts([&] { try_file(resealed(input), choice); });
  for (Parts parts(input);;) {
    try {
      try_file(parts.to_file(context(), is_codec ? "codec" : "index"), choice);
      return true;
    } catch (const InvalidInput& error) {
      check_message(error);
      if (!parts.fit(error.what())) return false;
    }
  }
}

std::string mutate(std::string_view input, std::minstd_rand& random) {
  const auto kind = static_cast<char>(take_byte(input));
  take_byte(input);
  std::string file(input);
  if (input.starts_with(file::magic)) {
    mutate_value(file, random);
  } else {
    Parts parts(input);
    parts.mutate(random);
    file = parts.to_text();
  }
  return std::string{kind, static_cast<char>(random())} + file;
}

std::vector<std::string> seeds() {
  std::vector<std::string> seeds;
  const auto add_seeds = [&](bool is_codec, const std::string& file) {
    seeds.push_back(std::string{is_codec, 0} + file);
    for (int use = 0; use < 3; ++use)
      seeds.push_back(std::string{is_codec, static_cast<char>(37 * seeds.size())} +
                      Parts::of(file).to_text());
  };
  const Vectors rows = some_rows(12, 3);
  Ids ids(rows.rows);
  std::iota(ids.begin(), ids.end(), INT64_MAX - 2 * rows.rows);
  const Ids labels = {0, 1, 0, 1, 1, 1, 0, 0, 2, 0, 1, 0};
  for (const Metric metric : {Metric::euclidean, Metric::manhattan, Metric::hamming}) {
    Index index(context(), rows, {.metric = metric}, {ids, labels});
    index.set_label_names({"near", "", "far"});
    add_seeds(false, index.to_bytes(context()));
  }
  const std::array values = {0.5F, -1.F, 3e38F, 1e-40F};
  for (const ElementType type :
       {ElementType::float32, ElementType::float64, ElementType::float16, ElementType::int8})
    add_seeds(false, Index(context(), {type == ElementType::float32 ? values.data() : rows.data, type, 2, 2})
                         .to_bytes(context()));
  add_seeds(
      false,
      Index(context(), rows, {.metric = Metric::cosine, .lists = 3}, {ids, labels}).to_bytes(context()));

  constexpr std::array metrics = {Metric::sqeuclidean, Metric::cosine, Metric::inner_product};
  int turn = 0;
  for (const char* name : {"pq2x2", "opq2x1", "rq2x2", "sq4", "sq8"}) {
    const CodecSpec spec = parse_codec(name);
    add_seeds(true, train_codec(context(), rows, spec, {.metric = metrics.at(turn % 3)}).to_bytes(context()));
    for (const std::int64_t lists : {0, 2}) {
      ++turn;
      const IndexOptions options{
          .metric = metrics.at(turn % 3), .lists = lists, .codec = spec, .keep_rows = turn % 4 < 2};
      add_seeds(false, Index(context(), rows, options, {.labels = labels}).to_bytes(context()));
    }
  }
  // Its rows are too few for its shape, so it loads only if Parts::fit works.
  seeds.push_back(std::string(2, '\0') +
                  "rows:abc<section>properties:metric=cosine\ntype=bfloat16\nrows=600\ndimension=5\nhighest_"
                  "id=9223372036854775807\n");
  return seeds;
}

}  // namespace

const Target saved = {run, seeds, mutate};

}  // namespace nearcode::fuzz
