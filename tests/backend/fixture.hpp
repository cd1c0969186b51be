// One back end on the route under test, with a filter, judged by the oracle's ranking of all its rows.
#pragma once

#include <functional>
#include <optional>

#include "engine/range.hpp"
#include "tests/support/routes.hpp"

namespace nearcode::tests {

inline constexpr std::array six_metrics = {Metric::sqeuclidean,   Metric::euclidean, Metric::cosine,
                                           Metric::inner_product, Metric::manhattan, Metric::hamming};

/// The type of the test data for a metric.
inline ElementType type_for(Metric metric) {
  return metric == Metric::hamming ? ElementType::uint8 : ElementType::float32;
}

class Subject {
 public:
  /// `rows` must outlive it.
  Subject(const Context& context, const Vectors& rows, const IndexOptions& options);

  [[nodiscard]] const engine::Backend& backend() const { return *backend_; }
  [[nodiscard]] engine::Filter filter() const;

  void set_mask(const std::function<bool(std::int64_t row)>& passes);
  void set_labels(const std::function<std::int64_t(std::int64_t row)>& of_row, Ids of_queries);

  [[nodiscard]] Answer search(const Vectors& queries, std::int64_t k,
                              engine::Narrowing narrowing = engine::Narrowing::automatic) const;
  [[nodiscard]] Answer expected(const Vectors& queries, std::int64_t k) const;

  /// Whether a search gives the expected answer in each way of narrowing it.
  [[nodiscard]] testing::AssertionResult is_exact(const Vectors& queries, std::int64_t k) const;

  /// The ids and distances of each query's rows within `radius`, by the oracle.
  struct Within {
    std::vector<Ids> ids;
    std::vector<Distances> distances;
  };
  [[nodiscard]] Within expected_within(const Vectors& queries, double radius) const;

 private:
  [[nodiscard]] bool admits(std::int64_t query, std::int64_t row) const;

  engine::Site site_;
  Vectors rows_;
  Metric metric_;
  std::unique_ptr<engine::Backend> backend_;
  std::vector<std::uint32_t> mask_;
  std::int64_t passing_ = 0;
  engine::Array<std::uint32_t> mask_on_site_;
  Ids row_labels_;
  Ids query_labels_;
  std::optional<engine::Labels> labels_;
};

}  // namespace nearcode::tests
