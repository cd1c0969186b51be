// Files of vectors. An input is three bytes of choices and then the file. It is read in batches, and then in
// one other way, which must agree.
#include <fmt/format.h>

#include <array>

#include "datasets/input_stream.hpp"
#include "datasets/npy.hpp"
#include "datasets/readers.hpp"
#include "datasets/text/lines.hpp"
#include "tests/fuzz/support.hpp"
#include "tests/fuzz/targets.hpp"

namespace nearcode::fuzz {
namespace {

using datasets::Family;
using datasets::ReadOptions;

struct Content {
  ElementType type;
  std::int64_t dimension;
  std::string values = {};
  std::vector<std::string> labels = {};

  [[nodiscard]] std::int64_t row_bytes() const {
    return dimension * static_cast<std::int64_t>(size_of(type));
  }
  [[nodiscard]] std::int64_t rows() const { return std::ssize(values) / row_bytes(); }

  friend bool operator==(const Content&, const Content&) = default;
};

/// Nothing if the file was refused.
using Outcome = std::optional<Content>;

Outcome load(const std::filesystem::path& path, const ReadOptions& options) {
  datasets::LoadedVectors loaded;
  if (!accepts([&] { loaded = datasets::load_vectors(path, options); })) return {};
  Content content{
      .type = loaded.vectors.type, .dimension = loaded.vectors.dimension, .labels = loaded.labels};
  for (std::int64_t row = 0; row < loaded.vectors.rows; ++row)
    content.values.append(static_cast<const char*>(loaded.vectors.slice(row, 1).data), content.row_bytes());
  return content;
}

Content drain(datasets::VectorReader& reader, std::int64_t batch) {
  Content content{reader.type(), reader.dimension()};
  std::vector<char> rows(batch * content.row_bytes());
  while (const std::int64_t count = reader.read(rows.data(), batch)) {
    content.values.append(rows.data(), count * content.row_bytes());
    for (const std::string& label : reader.take_labels()) content.labels.push_back(label);
  }
  require(reader.rows().value_or(content.rows()) == content.rows(), "the stated rows arrive");
  require(std::ssize(content.labels) == (reader.description().has_labels ? content.rows() : 0),
          "each row has a label, or none does");
  return content;
}

class Trial {
 public:
  /// `name` says which format `input` is in. `copy` is the name that its rows are written to.
  Trial(std::string_view input, std::string name, std::string copy, ReadOptions options)
      : check_(take_byte(input)),
        amount_(take_byte(input)),
        bytes_(input),
        name_(std::move(name)),
        copy_(std::move(copy)),
        path_(save(is_packed(bytes_) ? name_ + ".gz" : name_, bytes_)),
        format_(datasets::format_of(name_).value()),
        options_(std::move(options)),
        whole_(stream(options_, ample_head(), 3)) {}

  [[nodiscard]] bool run() const {
    constexpr std::array checks = {&Trial::check_loading, &Trial::check_packing, &Trial::check_long_stream,
                                   &Trial::check_part, &Trial::check_copy};
    (this->*checks.at(check_ % checks.size()))();
    return whole_.has_value();
  }

 private:
  /// It gives what the usual head gives, and is sooner filled with zeros.
  [[nodiscard]] std::size_t ample_head() const { return is_packed(bytes_) ? 128U << 10U : bytes_.size() + 1; }

  [[nodiscard]] datasets::InputFile open(std::size_t head_bytes) const {
    return datasets::InputFile(std::make_unique<datasets::InputStream>(path_, [] {}), head_bytes);
  }

  [[nodiscard]] Outcome stream(ReadOptions options, std::size_t head_bytes, std::int64_t batch) const {
    options.on_progress = [](const datasets::ReadProgress&) {};
    Outcome outcome;
    accepts([&] {
      try {
        outcome = drain(format_.family == Family::text ? *open_text(open(head_bytes), options)
                                                       : *open_binary(open(head_bytes), format_, options),
                        batch);
      } catch (const datasets::NeedsFloat64&) {
        options.text.type = ElementType::float64;
        outcome = drain(*open_text(open(head_bytes), options), batch);
      }
    });
    return outcome;
  }

  void check_loading() const {
    ReadOptions options = options_;
    options.may_map = amount_ % 2 == 0;
    require(load(path_, options) == whole_, "loading gives what streaming gives");
  }

  void check_packing() const {
    if (is_packed(bytes_)) return;
    require(load(save(name_ + ".gz", packed(bytes_)), options_) == whole_, "gzip changes nothing");
  }

  /// The stream is longer than its head, so its size is unknown, and text comes in many windows.
  void check_long_stream() const {
    if (format_.family == Family::text) return check_windows(1 + amount_ % 16);
    const Outcome outcome = stream(options_, 16 + amount_, 2);
    require(!outcome || outcome == whole_ || (!whole_ && format_.cropped_rows),
            "a long stream gives what a file gives, or is refused");
  }

  /// The dialect comes from the first window, so the rows may differ from `whole_`.
  void check_windows(std::size_t head_bytes) const {
    require(stream(options_, head_bytes, 1) == stream(options_, head_bytes, 7), "batches change nothing");
    if (is_packed(bytes_) || bytes_.starts_with('\xef')) return;
    accepts([&] {
      datasets::text::Lines lines(open(head_bytes));
      std::string all;
      while (lines.widen()) {
        all += lines.window();
        lines.drop(lines.window().size(), datasets::text::count_lines(lines.window()));
      }
      require(all.starts_with(bytes_) && all.size() <= bytes_.size() + 1, "the windows make up the file");
      require(lines.number() == 1 + datasets::text::count_lines(all), "no window splits a CRLF");
    });
  }

  void check_part() const {
    constexpr std::array<std::int64_t, 8> counts = {0, 1, 2, 3, 9, 1LL << 32, 1LL << 62, INT64_MAX};
    ReadOptions options = options_;
    options.first_row = counts.at(amount_ % 8);
    options.row_limit = counts.at(amount_ / 8 % 8);
    const bool is_long = amount_ >= 128 && format_.family != Family::text;
    const Outcome part = is_long ? stream(options, 128, 2) : load(path_, options);
    if (!whole_ || (is_long && !part)) return;
    require(part.has_value(), "a part of a sound file is sound");
    if (part->type != whole_->type) return;  // a later row of text needs float64
    const std::int64_t first = std::min(options.first_row, whole_->rows());
    const std::int64_t count = std::min(*options.row_limit, whole_->rows() - first);
    require(part->values == whole_->values.substr(first * part->row_bytes(), count * part->row_bytes()),
            "a part holds the rows that were asked for");
  }

  void check_copy() const {
    if (!whole_ || whole_->rows() == 0) return;
    const bool is_written = accepts([&] {
      const auto writer =
          datasets::write_vectors(path_of(copy_), whole_->dimension,
                                  {.type = to_string(whole_->type), .has_labels = !whole_->labels.empty()});
      writer->write({whole_->values.data(), whole_->type, whole_->rows(), whole_->dimension}, whole_->labels);
      writer->finish();
    });
    if (!is_written) return;
    require(load(path_of(copy_), {.bin_type = whole_->type, .text = {.type = whole_->type}}) == whole_,
            "what was written reads back");
  }

  unsigned check_;
  unsigned amount_;
  std::string_view bytes_;
  std::string name_;
  std::string copy_;
  std::filesystem::path path_;
  datasets::Format format_;
  ReadOptions options_;
  Outcome whole_;
};

/// Adds a file as it is and packed, once for each check.
void add_seeds(std::vector<std::string>& seeds, std::size_t choice, const std::string& file) {
  for (char check = 0; check < 5; ++check) {
    const std::string choices = {static_cast<char>(choice), check, '\x79'};
    seeds.push_back(choices + file);
    if (check % 2 == 0) seeds.push_back(choices + packed(file));
  }
}

// ---- .npy ----

bool run_npy(std::string_view input) {
  const char* copy = take_one_of(input, std::array{"copy.npy", "copy.idx", "copy.bin"});
  return Trial(input, "input.npy", copy, {}).run();
}

std::vector<std::string> npy_seeds() {
  std::vector<std::string> seeds;
  for (const char* type : {"float16", "float32", "float64", "int8", "uint16", "int32", "uint64"})
    add_seeds(seeds, 0, written("seed.npy", {.type = type}));
  for (const std::string dictionary : {"{'descr':'>i8','fortran_order':True,'shape':(2L,3L)}",
                                       "{'descr':'|b1','fortran_order':True,'shape':(2,24)}",
                                       R"({"shape": (12,), "fortran_order": False, "descr": ">f4"})"}) {
    const std::string version_and_length = {2, 0, static_cast<char>(dictionary.size()), 0, 0, 0};
    add_seeds(
        seeds, 1,
        fmt::format("{}{}{}{}", datasets::npy_magic, version_and_length, dictionary, std::string(48, '\0')));
  }
  return seeds;
}

// ---- vecs, bin and IDX ----

constexpr std::array binary_names = {"input.fvecs", "input.ivecs",          "input.bvecs",
                                     "input.fbin",  "input.ibin",           "input.f16bin",
                                     "input.u8bin", "input.i8bin",          "input.bin",
                                     "input.idx",   "input.fbin.crop_nb_2", "input.fvecs.crop_nb_2"};

bool run_binary(std::string_view input) {
  const std::string name = take_one_of(input, binary_names);
  return Trial(input, name, "copy" + name, {.bin_type = ElementType::bfloat16}).run();
}

std::vector<std::string> binary_seeds() {
  std::vector<std::string> seeds;
  for (std::size_t choice = 0; choice < binary_names.size(); ++choice) {
    const std::string_view name = binary_names.at(choice);
    add_seeds(seeds, choice,
              written(name.substr(0, name.find(".crop")), {.type = name == "input.bin" ? "bfloat16" : ""}));
  }
  const std::array<std::uint64_t, 4> with_wide_counts = {2, 2, 1, 1};
  add_seeds(seeds, 3, {reinterpret_cast<const char*>(with_wide_counts.data()), sizeof(with_wide_counts)});
  return seeds;
}

// ---- Text ----

bool run_text(std::string_view input) {
  using Columns = std::vector<std::string>;
  static const std::vector<datasets::TextOptions> options = {{},
                                                             {.has_header = true},
                                                             {.has_header = false},
                                                             {.label_columns = Columns{}},
                                                             {.label_columns = Columns{"1"}},
                                                             {.label_columns = Columns{"b", "2"}},
                                                             {.decimal_mark = ','},
                                                             {.decimal_mark = '.'},
                                                             {.type = ElementType::float32}};
  // A word list has no quotes, so a label such as 7 reads back only with an option.
  constexpr std::array copies = {"copy.csv", "copy.tsv"};
  const unsigned choice = take_byte(input);
  return Trial(input, "input.csv", copies.at(choice % copies.size()),
               {.text = options[choice / copies.size() % options.size()]})
      .run();
}

std::vector<std::string> text_seeds() {
  std::vector<std::string> seeds;
  add_seeds(seeds, 0, written("seed.csv"));
  for (const char* name : {"seed.csv", "seed.tsv", "seed.txt", "seed.vec"})
    add_seeds(seeds, 1, written(name, {.has_labels = true}));
  for (const char* file : {
           "\xef\xbb\xbfTitle;;\r\nname;a;b\r\nx;1,5;2,25\r\n\"y\r\n\"\"z\";-3e-2;+4\r\n;;\r\n",
           ",0,1,Unnamed: 3,user_id\n0,0.5,inf,a,7\n1,1.0000000596046448,1e-300,b,8\n",
           "\"a\" \"b\"\n\"r1\" 1.25 2\n\"r2\" 3 4\n",
           "# comment\r1.000000000000000000e+00 16777217\r\r#tag\r3 4",
           "the 0.1 0.2\n. . . 0.3 0.4\nnan 5 6\nnone 7 8\nof 9 1\nto 2 3\n",
           "| 1,234 | 2,5 | N/A |\n| 3 | 4 | word |\n",
       }) {
    add_seeds(seeds, 0, file);
  }
  return seeds;
}

}  // namespace

const Target npy = {run_npy, npy_seeds};
const Target binary = {run_binary, binary_seeds};
const Target text = {run_text, text_seeds};

}  // namespace nearcode::fuzz
