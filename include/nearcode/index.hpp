#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "nearcode/codec.hpp"
#include "nearcode/context.hpp"
#include "nearcode/streaming.hpp"
#include "nearcode/views.hpp"

namespace nearcode {

namespace live {
class State;
}

struct IndexOptions {
  Metric metric = Metric::sqeuclidean;
  /// Refer to the caller's rows instead of copying them. They must outlive the index unchanged. Rows whose
  /// column stride is not 1 or whose ids do not rise are copied all the same, as are host rows that fit in a
  /// GPU index's budget, and rows that are added later.
  bool borrow = false;
  /// How many queries the index will answer in all, for `device = automatic`; negative is "a great many".
  std::int64_t expected_queries = -1;
  /// Force the route, or the precision of the first pass, for tests and measurements.
  Route route = Route::automatic;
  Precision precision = Precision::automatic;
  /// Also for those: updates keep up to this many rows in one segment. Negative suits the device.
  std::int64_t small_segment = -1;

  // Either of the next two makes the index approximate (docs/approximate.md).

  /// How many lists k-means cuts the rows into, at most one for each row; or their centroids, in any memory.
  std::variant<std::int64_t, Vectors> lists = {};
  /// Search codes in place of the rows. With lists they encode each row's difference from its centroid, so a
  /// trained codec must come with the centroids that it was trained for.
  std::variant<std::monostate, CodecSpec, Codec> codec = {};
  /// With a codec: keep the full rows too, in host memory, for re-ranking, ranges and `get`.
  bool keep_rows = true;
  std::uint64_t seed = 0;
};

/// How far a search of an approximate index goes. What is left out follows from its Tuning, and grows with k.
struct Probing {
  /// The nearest lists to search. More are searched under a filter, and until k rows are found.
  std::optional<std::int64_t> probes = {};
  /// The candidates to take from the codes, if that is more than k, and rank by the full rows. With 0 the
  /// codes alone decide, and give the distances.
  std::optional<std::int64_t> rerank = {};
};

/// An index's default settings, and what they reached on the queries that they were chosen for.
struct Tuning {
  std::int64_t probes = 0;  ///< 0 without lists
  std::int64_t rerank = 0;  ///< 0 without both a codec and the full rows
  std::int64_t k = 10;
  double recall = 1;
  /// The index has no full rows, so the recall is of the nearest decoded rows, and leaves out the codec's
  /// loss.
  bool of_decoded_rows = false;

  friend bool operator==(const Tuning&, const Tuning&) = default;
};

/// One pass over the rows, and how many queries took it.
struct PassReport {
  Route route;
  Precision precision;
  std::int64_t queries;
};

/// What a search did. Every query takes the first pass; a later one takes those not yet proven exact.
struct SearchReport {
  std::vector<PassReport> passes;
};

/// A view of ids or labels, in host or GPU memory.
struct Integers {
  const std::int64_t* data = nullptr;
  std::int64_t size = 0;
  Device device = Device::cpu();

  Integers(const std::int64_t* data, std::int64_t size, Device device = Device::cpu())
      : data(data), size(size), device(device) {}

  Integers(const std::vector<std::int64_t>& values)  // NOLINT(google-explicit-constructor)
      : Integers(values.data(), std::ssize(values)) {}
};

/// What is kept with new rows: one of each for each row.
struct RowTags {
  /// Distinct and not negative. Without them, ids count on from the highest that the index has ever held.
  std::optional<Integers> ids = {};
  /// Any integers, for `Filter::labels`. All the rows of an index have one, or none does.
  std::optional<Integers> labels = {};
};

/// What `add` does with an id that the index holds already.
enum class IfPresent { refuse, replace };

/// Limits a search to the rows that pass all of these. Ids that the index lacks, and repeats, do not matter.
struct Filter {
  std::optional<Integers> allow = {};   ///< only these ids
  std::optional<Integers> deny = {};    ///< none of these ids
  std::optional<Integers> labels = {};  ///< one for each query, which its rows must have
};

/// Query i has the results from `offsets[i]` to `offsets[i + 1]`, nearest first, then by id.
struct RangeResults {
  std::vector<std::int64_t> offsets = {0};
  std::vector<double> distances = {};
  std::vector<std::int64_t> ids = {};
};

/// Takes the results of the queries from `first_query` on, in order and from one thread at a time. Their
/// offsets start at 0. It may move from them.
using RangeSink = std::function<void(std::int64_t first_query, RangeResults& results)>;

/// Has a range search write each batch where the caller wants it.
class NEARCODE_API RangeOutput {
 public:
  virtual ~RangeOutput() = default;
  /// Returns room for one row of `offsets.back()` results, in host or GPU memory.
  virtual Results room(std::int64_t first_query, std::span<const std::int64_t> offsets) = 0;
  /// That room is now filled.
  virtual void filled() {}
};

/// Pairs of ids, the lower one first. They are ordered by that id, then nearest first, then by the other.
struct Pairs {
  std::vector<std::int64_t> lower = {};
  std::vector<std::int64_t> higher = {};
  std::vector<double> distances = {};
};

/// Rows kept on one device for search, which is exact unless the index has lists or a codec. Unless it is
/// given, a row's id is its position, counting from 0.
///
/// Any number of threads may search and update it at once. Each call sees it wholly before or wholly after an
/// update, and searches do not wait for updates. An update that throws changes nothing.
class NEARCODE_API Index {
 public:
  Index(const Context& context, Vectors rows, const IndexOptions& options = {}, const RowTags& tags = {});
  Index(Index&&) noexcept;
  Index& operator=(Index&&) noexcept;
  ~Index();

  // ---- Searches ----

  /// Finds the `results.k` nearest rows of each query. The results are complete on return.
  SearchReport search(const Context& context, Vectors queries, const Results& results,
                      const Filter& filter = {}, const Probing& probing = {}) const;

  /// Searches every query of `source`, overlapping reading, copies, kernels and writing, in memory that does
  /// not depend on their number. After an error the sink has the batches before the one that failed.
  SearchReport search(const Context& context, Source& source, std::int64_t k, Sink& sink,
                      const Filter& filter = {}, const Probing& probing = {}) const;

  /// The k-nearest-neighbour graph: finds the nearest other rows of each of `rows`, which must be the index's
  /// own in order of id. A row is left out by its id, so its duplicates are found.
  SearchReport search_self(const Context& context, Vectors rows, const Results& results,
                           const Probing& probing = {}) const;

  /// The same, a batch at a time, in memory that does not depend on the number of rows.
  SearchReport search_self(const Context& context, Vectors rows, std::int64_t k, Sink& sink,
                           const Probing& probing = {}) const;

  /// Every row whose float64 distance from a query is at most `radius`; for the inner product, at least.
  /// Ranges and pairs are exact in every index, and need its full rows.
  [[nodiscard]] RangeResults range_search(const Context& context, Vectors queries, double radius,
                                          const Filter& filter = {}) const;

  /// The same in batches, each of a few million results at most, or of one query.
  SearchReport range_search(const Context& context, Vectors queries, double radius, const RangeSink& sink,
                            const Filter& filter = {}) const;
  SearchReport range_search(const Context& context, Vectors queries, double radius, RangeOutput& output,
                            const Filter& filter = {}) const;
  SearchReport range_search(const Context& context, Source& source, double radius, const RangeSink& sink,
                            const Filter& filter = {}) const;

  /// Gives `take` every pair of the index's rows that are within `radius` of each other, in batches.
  SearchReport near_duplicates(const Context& context, double radius,
                               const std::function<void(Pairs&)>& take) const;

  /// The radius that holds the rows whose cosine is at least `similarity`. The metric must be cosine.
  [[nodiscard]] double radius_of_similarity(double similarity) const;

  // ---- Updates ----

  /// Copies rows of any element type into the index. Returns the id of the first, or -1 if there is none.
  std::int64_t add(const Context& context, Vectors rows, const RowTags& tags = {},
                   IfPresent if_present = IfPresent::refuse);

  /// Returns how many rows it removed. Ids that the index lacks do not matter.
  std::int64_t remove(const Context& context, Integers ids);

  /// Makes the defaults the cheapest settings that give queries like `queries` this recall of their `k`
  /// nearest rows, and returns them. An exact index stays as it is.
  Tuning tune(const Context& context, Vectors queries, double recall = 0.99, std::int64_t k = 10);

  /// Words for the labels 0, 1, 2 and so on. They are saved with the index, and have no other effect.
  void set_label_names(std::vector<std::string> names);

  /// An index with the present rows, which shares their memory. Updates of either do not show in the other.
  [[nodiscard]] Index snapshot() const;

  // ---- Contents ----

  /// Writes the rows with these ids as dense rows of `type`, which must hold every value of `element_type()`.
  /// An index that keeps only codes decodes them.
  void get(const Context& context, Integers ids, void* rows, ElementType type,
           Device memory = Device::cpu()) const;

  [[nodiscard]] std::vector<std::int64_t> labels_of(const Context& context, Integers ids) const;
  [[nodiscard]] bool contains(std::int64_t id) const;

  /// In rising order.
  [[nodiscard]] std::vector<std::int64_t> ids() const;

  /// That it has ever held, or -1.
  [[nodiscard]] std::int64_t highest_id() const;

  [[nodiscard]] bool has_labels() const;
  [[nodiscard]] std::vector<std::string> label_names() const;
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] std::int64_t dimension() const;
  [[nodiscard]] Metric metric() const;

  /// That of its rows. After rows of several types it is float32, or float64 if that was among them.
  [[nodiscard]] ElementType element_type() const;

  /// Their number, or 0.
  [[nodiscard]] std::int64_t lists() const;

  /// A dense row for each list.
  [[nodiscard]] std::vector<float> centroids() const;
  [[nodiscard]] std::optional<Codec> codec() const;
  [[nodiscard]] bool keeps_rows() const;

  /// Until `tune` is called, it is chosen for a recall of 0.95 on the index's own rows.
  [[nodiscard]] Tuning tuning() const;

  /// An index that `automatic` put on the CPU may move to a GPU as it grows.
  [[nodiscard]] Device device() const;

  // ---- Files (docs/saved-files.md). The system's failures are datasets::FileError. ----

  /// The file appears whole or not at all.
  void save(const Context& context, const std::filesystem::path& path) const;

  /// The metric, lists and codec are the file's, whatever `options` say. It is copied, unless it has a codec
  /// and they say to borrow: its rows and codes then stay mapped, and it must not be changed in place.
  static Index load(const Context& context, const std::filesystem::path& path,
                    const IndexOptions& options = {});

  /// The same with the file's bytes in memory.
  [[nodiscard]] std::string to_bytes(const Context& context) const;
  static Index from_bytes(const Context& context, std::string_view bytes, const IndexOptions& options = {});

 private:
  explicit Index(std::unique_ptr<live::State> state);

  std::unique_ptr<live::State> state_;
};

/// One search with no index to keep.
NEARCODE_API SearchReport search(const Context& context, Vectors rows, Vectors queries,
                                 const Results& results, Metric metric = Metric::sqeuclidean);

/// `Index::search_self` with no index to keep.
NEARCODE_API SearchReport search_self(const Context& context, Vectors rows, const Results& results,
                                      Metric metric = Metric::sqeuclidean);

struct SearchShape {
  std::int64_t rows = 0;
  std::int64_t dimension = 0;
  std::int64_t queries = 0;
  std::int64_t k = 0;
};

/// The device and the passes that a search of this shape from host memory would take, a line each.
NEARCODE_API std::string explain(const Context& context, const SearchShape& shape,
                                 const IndexOptions& options = {});

}  // namespace nearcode
