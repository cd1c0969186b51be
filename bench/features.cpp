// The C++ column of features.py, which says what each feature is and writes the folder that this reads.
#include <fmt/format.h>

#include <fstream>
#include <functional>
#include <map>
#include <optional>

#include "bench/benchmarks.hpp"
#include "datasets/integers.hpp"
#include "nearcode/nearcode.hpp"

namespace nearcode::bench {
namespace {

using Call = std::function<void()>;

/// plan.txt has a name and a value on each line.
std::map<std::string, std::string> read_plan(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file) throw InvalidInput(fmt::format("{} cannot be read; features.py writes it", path.native()));
  std::map<std::string, std::string> plan;
  for (std::string name, value; file >> name >> value;) plan[name] = value;
  return plan;
}

/// Benchmarks run in the order that they are added, and later ones of a group use what earlier ones made.
class Survey {
 public:
  explicit Survey(std::filesystem::path folder)
      : folder_(std::move(folder)),
        plan_(read_plan(folder_ / "plan.txt")),
        context_({.device = parse_device(plan_.at("device")), .threads = static_cast<int>(count("threads"))}),
        memory_(context_.device()),
        rows_(read("rows")),
        queries_(read("queries")) {
    add_searches();
    add_updates();
    add_approximate("lists", {.lists = count("lists")});
    add_approximate("codes", {.lists = count("lists"), .codec = parse_codec(plan_.at("pq"))});
    add_training();
    for (const char* kind : {"pq", "opq", "rq", "sq"}) add_codec(plan_.at(kind));
    add_matrices();
  }

 private:
  [[nodiscard]] std::int64_t count(const std::string& name) const { return std::stoll(plan_.at(name)); }

  /// The values as they lie at the end of a .npy file, since the library's reader would put them in C order.
  Vectors read(const std::string& name) {
    Vectors vectors(nullptr, parse_element_type(plan_.at("type")), count(name), count("dimension"),
                    context_.device());
    std::vector<char> bytes(vectors.rows * vectors.dimension * size_of(vectors.type));
    std::ifstream file(folder_ / (name + ".npy"), std::ios::binary);
    file.exceptions(std::ios::failbit);
    file.seekg(-std::ssize(bytes), std::ios::end).read(bytes.data(), std::ssize(bytes));
    vectors.data = memory_.place(std::move(bytes));
    if (plan_.at("order") == "F") {
      vectors.row_stride = 1;
      vectors.column_stride = vectors.rows;
    }
    return vectors;
  }

  Integers integers(const char* name) {
    std::vector<std::int64_t> values = datasets::read_integers(folder_ / name);
    const std::int64_t size = std::ssize(values);
    return {memory_.place(std::move(values)), size, context_.device()};
  }

  template <class T>
  MatrixView<T> matrix(std::int64_t rows, std::int64_t columns) {
    return {memory_.place(std::vector<T>(rows * columns)), rows, columns, context_.device()};
  }

  Results results(std::int64_t queries) {
    const std::int64_t k = count("k");
    return {matrix<float>(queries, k).data, matrix<std::int64_t>(queries, k).data, queries, k,
            context_.device()};
  }

  void add(const std::string& name, const Call& call) {
    // A GPU's first call loads kernels and fills pools.
    const auto body = [call, is_cold = context_.device().is_cuda()](benchmark::State& state) mutable {
      if (std::exchange(is_cold, false)) call();
      for ([[maybe_unused]] auto iteration : state) call();
    };
    auto* added = benchmark::RegisterBenchmark(name.c_str(), body)->Unit(benchmark::kMillisecond);
    if (context_.device().is_cuda() || context_.options().threads != 1) added->UseRealTime();
  }

  void add_searches() {
    const Results found = results(queries_.rows);
    const Vectors few = rows_.slice(0, count("few"));
    const double radius = std::stod(plan_.at("radius"));
    add("exact/build", [this] { index_.emplace(context_, rows_); });
    add("exact/search", [=, this] { index_.value().search(context_, queries_, found); });
    add("exact/one query",
        [=, this] { index_.value().search(context_, queries_.slice(0, 1), found.slice(0, 1)); });
    add("exact/no index", [=, this] { nearcode::search(context_, rows_, queries_, found); });
    add("exact/allow", [=, this, allowed = integers("allowed.npy")] {
      index_.value().search(context_, queries_, found, {.allow = allowed});
    });
    add("exact/range", [=, this] { std::ignore = index_.value().range_search(context_, queries_, radius); });
    add("exact/self", [=, this, graph = results(few.rows)] { search_self(context_, few, graph); });
    add("exact/duplicates",
        [=, this] { Index(context_, few).near_duplicates(context_, radius, [](Pairs& /*pairs*/) {}); });
  }

  void add_updates() {
    const Integers ids = integers("chosen.npy");
    add("exact/add", [this] { index_.value().snapshot().add(context_, queries_); });
    add("exact/remove", [=, this] { index_.value().snapshot().remove(context_, ids); });
    add("exact/get", [=, this, rows = matrix<double>(ids.size, rows_.dimension)] {
      index_.value().get(context_, ids, rows.data, rows_.type, rows.device);
    });
    add("exact/save", [this] { index_.value().save(context_, folder_ / "exact.index"); });
    add("exact/load", [this] { Index::load(context_, folder_ / "exact.index"); });
  }

  void add_approximate(const std::string& group, const IndexOptions& options) {
    add(group + "/build", [=, this] { index_.emplace(context_, rows_, options); });
    add(group + "/search",
        [this, found = results(queries_.rows)] { index_.value().search(context_, queries_, found); });
    add(group + "/tune", [this] { index_.value().snapshot().tune(context_, queries_); });
  }

  void add_training() {
    const MatrixView<float> centroids = matrix<float>(count("centroids"), rows_.dimension);
    const MatrixView<std::int64_t> labels = matrix<std::int64_t>(1, rows_.rows);
    add("kmeans/train", [=, this] {
      kmeans(context_, rows_, {centroids.data, centroids.rows, labels.data, labels.device});
    });
    add("kmeans/assign", [=, this] {
      assign(context_, centroids, rows_, labels);
      memory_.wait();
    });
  }

  void add_codec(const std::string& name) {
    const CodecSpec spec = parse_codec(name);
    if (codes_.data == nullptr) {
      codes_ = matrix<std::uint8_t>(rows_.rows, rows_.dimension);
      decoded_ = matrix<float>(rows_.rows, rows_.dimension);
    }
    const auto codes = [this] {
      return MatrixView<std::uint8_t>{codes_.data, codes_.rows, codec_.value().code_bytes(), codes_.device};
    };
    add(name + "/train", [=, this] { codec_ = train_codec(context_, rows_, spec); });
    add(name + "/encode", [=, this] { codec_.value().encode(context_, rows_, codes()); });
    add(name + "/decode", [=, this] { codec_.value().decode(context_, codes(), decoded_); });
  }

  void add_matrices() {
    const auto add_pairwise = [this](const char* name, const Vectors& a, const Vectors& b, Metric metric) {
      Matrices result(matrix<double>(a.rows, b.rows).data, a.rows, b.rows, a.device);
      if (a.type != ElementType::float64) result.type = ElementType::float32;
      add(name, [=, this] { pairwise(context_, a, b, result, metric); });
    };
    const Vectors few = rows_.slice(0, count("few"));
    add_pairwise("matrices/pairwise", few, queries_, Metric::euclidean);
    add_pairwise("matrices/one vector", rows_, queries_.slice(0, 1), Metric::inner_product);

    const std::int64_t samples = count("samples");
    const std::int64_t features = count("features");
    const std::int64_t models = rows_.rows / samples;
    const auto columns = [&](std::int64_t first, std::int64_t width) {
      return VectorSets(transposed(transposed(rows_.slice(0, samples)).slice(first, width)), models,
                        samples * rows_.row_stride);
    };
    const Fits fits{.coefficients = matrix<double>(models, features).data, .device = rows_.device};
    add("matrices/least squares", [=, this, x = columns(0, features), y = columns(features, 1)] {
      least_squares(context_, x, y, fits);
    });
  }

  const std::filesystem::path folder_;
  const std::map<std::string, std::string> plan_;
  const Context context_;
  PlacedMemory memory_;
  const Vectors rows_;
  const Vectors queries_;
  std::optional<Index> index_;
  std::optional<Codec> codec_;
  MatrixView<std::uint8_t> codes_;  ///< with room for the longest
  MatrixView<float> decoded_;
};

}  // namespace

void run_features(const std::filesystem::path& folder) {
  Survey survey(folder);
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace nearcode::bench
