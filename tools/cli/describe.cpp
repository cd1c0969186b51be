// `info FILE`.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "datasets/file.hpp"
#include "datasets/hdf5.hpp"
#include "datasets/text/labels.hpp"
#include "index/file/reader.hpp"
#include "index/live/saved.hpp"
#include "tools/cli/base.hpp"
#include "tools/cli/codecs.hpp"
#include "tools/cli/reading.hpp"

namespace nearcode::cli {
namespace {

using datasets::text::escape_controls;

constexpr std::size_t labels_shown = 5;

void describe_datasets(const std::filesystem::path& path) {
  const datasets::hdf5::File file(path);
  fmt::print("format: HDF5\n");
  if (const auto distance = file.attribute("distance"))
    fmt::print("distance: {}\n", escape_controls(*distance));
  for (const std::string& name : file.names()) {
    try {
      const datasets::hdf5::Dataset dataset = file.dataset(name);
      fmt::print("dataset {}: {} x {} {}\n", escape_controls(name), dataset.rows(), dataset.columns(),
                 name_of(dataset.scalar()));
    } catch (const InvalidInput& error) {
      fmt::print("dataset {}: not vectors ({})\n", escape_controls(name), escape_controls(error.what()));
    }
  }
}

/// big-ann's ground truth has any name, and the header of a bin file with twice the bytes after it.
bool describe_truth(const std::filesystem::path& path) {
  if (!std::filesystem::is_regular_file(path)) return false;
  const datasets::InputFile file(path);
  if (file.size() <= 8 || file.size() % 8 != 0) return false;
  const std::uint64_t queries = file.field<std::uint32_t>(0);
  const std::uint64_t k = file.field<std::uint32_t>(4);
  if (queries * k != file.size() / 8 - 1) return false;
  fmt::print("format: big-ann ground truth, with distances\nqueries: {}\nk: {}\n", queries, k);
  return true;
}

void describe_index(const std::filesystem::path& path) {
  const live::SavedIndex saved = live::describe_saved(Context(), path);
  fmt::print(
      "format: nearcode index\nrows: {}\ndimension: {}\ntype: {}\nmetric: {}\nhighest id: {}\nlabels: {}\n",
      saved.rows, saved.dimension, to_string(saved.type), to_string(saved.metric), saved.highest_id,
      saved.has_labels ? "yes" : "no");
  if (!saved.is_approximate()) return;
  const Tuning& tuning = saved.tuning;
  if (saved.lists > 0) fmt::print("lists: {}\nprobes: {}\n", saved.lists, tuning.probes);
  if (saved.codec) {
    fmt::print("codec: {}\nfull rows: {}\nrerank: {}\n", to_string(*saved.codec),
               saved.keeps_rows ? "yes" : "no", tuning.rerank);
  }
  fmt::print("recall: {:.4f} of the {} nearest {}rows, on {}\n", tuning.recall, tuning.k,
             tuning.of_decoded_rows ? "decoded " : "",
             saved.measured_rows < 0 ? "the queries it was tuned for" : "its own rows");
}

/// A file that does not state its rows is read to count them.
std::string describe_vectors(const InputArguments& input) {
  Progress progress("counting");
  const auto reader = datasets::open_vectors(input.path, watched(input.options, progress));
  std::vector<std::string> labels;
  const auto keep_first_labels = [&](const Vectors&) {
    for (const std::string& label : reader->take_labels()) {
      if (labels.size() < labels_shown) labels.push_back(escape_controls(label));
    }
  };
  const std::int64_t rows = reader->rows() ? *reader->rows() : for_each_batch(*reader, keep_first_labels);
  const datasets::Description description = reader->description();
  std::string text = fmt::format("format: {}\nrows: {}\ndimension: {}\ntype: {}\n", description.format, rows,
                                 reader->dimension(), description.stored_type);
  if (labels.empty()) return text;
  return fmt::format("{}labels: {}{}\n", text, fmt::join(labels, " | "),
                     rows > std::ssize(labels) ? " | ..." : "");
}

}  // namespace

void describe_file(const InputArguments& input) {
  if (file::kind_of(input.path) == "codec") return describe_codec(input.path);
  if (is_saved_index(input)) return describe_index(input.path);
  const datasets::Location location = datasets::locate(input.path);
  const std::optional<datasets::Format> format = datasets::format_of(location.file);
  if (format && format->family == datasets::Family::hdf5 && location.dataset.empty()) {
    return describe_datasets(location.file);
  }
  const bool may_be_truth = (!format || format->family == datasets::Family::bin) && !input.options.bin_type &&
                            input.options.format.empty();
  if (may_be_truth && describe_truth(input.path)) return;
  fmt::print("{}", describe_vectors(input));
}

}  // namespace nearcode::cli
