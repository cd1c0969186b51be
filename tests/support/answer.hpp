// The results of a search, and their comparison with the oracle's.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "nearcode/index.hpp"

namespace nearcode::tests {

using Ids = std::vector<std::int64_t>;
using Distances = std::vector<double>;

struct Answer {
  /// Filled with values that no search returns, so that a result left unwritten shows.
  Answer(std::int64_t queries, std::int64_t k)
      : queries(queries), k(k), ids(queries * k, -77), distances(queries * k, -77) {}

  [[nodiscard]] Results results() { return {distances.data(), ids.data(), queries, k}; }

  /// The first `ranks` results of the first `count` queries.
  [[nodiscard]] Answer first(std::int64_t count, std::int64_t ranks) const;

  /// What a search for float32 distances should give.
  [[nodiscard]] Answer in_float32() const;

  std::int64_t queries;
  std::int64_t k;
  Ids ids;
  Distances distances;
  SearchReport report;
};

Answer search(const Context& context, const Index& index, const Vectors& queries, std::int64_t k,
              ElementType distance_type = ElementType::float64);

/// The oracle's answer. It is remembered by the content of the input, since every route asks for the same.
const Answer& oracle(const Vectors& rows, const Vectors& queries, std::int64_t k,
                     Metric metric = Metric::sqeuclidean);

/// What `search_self` should give: the oracle's ranking of all the rows, less each row's own id.
Answer oracle_graph(const Vectors& rows, std::int64_t k, Metric metric = Metric::sqeuclidean);

/// Compares ids and the bits of distances. A failure lists the first few differences and the passes taken.
testing::AssertionResult same(const Answer& found, const Answer& expected);

std::string describe(const SearchReport& report);

}  // namespace nearcode::tests
