// What an index should hold, kept in a map and searched by the oracle.
#pragma once

#include <map>
#include <span>

#include "tests/support/routes.hpp"

namespace nearcode::tests {

class Model {
 public:
  struct Row {
    std::vector<double> values;
    std::int64_t label = 0;
  };

  Model(std::int64_t dimension, Metric metric) : dimension_(dimension), metric_(metric) {}

  /// Replaces rows with the same ids. Without ids they count on from the highest so far.
  void add(const Table& added, const Ids& ids = {}, const Ids& labels = {});
  std::int64_t remove(const Ids& ids);

  [[nodiscard]] Ids ids() const;
  [[nodiscard]] Table table(const Ids& ids) const;

  /// The filter must be in host memory.
  [[nodiscard]] Answer search(const Table& queries, std::int64_t k, const Filter& filter = {}) const;
  [[nodiscard]] RangeResults range_search(const Table& queries, double radius,
                                          const Filter& filter = {}) const;

  /// Compares the ids, the rows and the labels.
  [[nodiscard]] testing::AssertionResult is_held_by(const Context& context, const Index& index) const;

  std::map<std::int64_t, Row> rows;
  std::int64_t highest_id = -1;

 private:
  std::int64_t dimension_;
  Metric metric_;
};

Answer search(const Context& context, const Index& index, const Vectors& queries, std::int64_t k,
              const Filter& filter, const Probing& probing = {});

testing::AssertionResult same(const RangeResults& found, const RangeResults& expected);

/// `count` numbers from `first` on, `step` apart.
Ids counting(std::int64_t first, std::int64_t count, std::int64_t step = 1);

}  // namespace nearcode::tests
