#include "tests/support/answer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <string_view>

#include "datasets/oracle.hpp"
#include "engine/copy.hpp"

namespace nearcode::tests {
namespace {

constexpr int differences_shown = 4;

std::string fingerprint(const Vectors& vectors) {
  std::vector<char> dense;
  const void* data = vectors.data;
  if (!engine::is_dense(vectors)) {
    engine::ThreadPool one_thread(1);
    dense.resize(engine::dense_bytes(vectors));
    data = engine::copy_dense(one_thread, vectors, dense.data()).data;
  }
  const std::string_view bytes(static_cast<const char*>(data), engine::dense_bytes(vectors));
  return fmt::format("{} {} {} {}", vectors.rows, vectors.dimension, to_string(vectors.type),
                     std::hash<std::string_view>()(bytes));
}

}  // namespace

Answer Answer::first(std::int64_t count, std::int64_t ranks) const {
  Answer part(count, ranks);
  part.report = report;
  for (std::int64_t query = 0; query < count; ++query) {
    std::copy_n(&ids.at(query * k), ranks, &part.ids.at(query * ranks));
    std::copy_n(&distances.at(query * k), ranks, &part.distances.at(query * ranks));
  }
  return part;
}

Answer Answer::in_float32() const {
  Answer rounded = *this;
  const std::vector<float> narrow(distances.begin(), distances.end());
  rounded.distances.assign(narrow.begin(), narrow.end());
  return rounded;
}

Answer search(const Context& context, const Index& index, const Vectors& queries, std::int64_t k,
              ElementType distance_type) {
  Answer answer(queries.rows, k);
  if (distance_type == ElementType::float64) {
    answer.report = index.search(context, queries, answer.results());
  } else {
    std::vector<float> narrow(answer.distances.begin(), answer.distances.end());
    answer.report = index.search(context, queries, {narrow.data(), answer.ids.data(), queries.rows, k});
    answer.distances.assign(narrow.begin(), narrow.end());
  }
  return answer;
}

const Answer& oracle(const Vectors& rows, const Vectors& queries, std::int64_t k, Metric metric) {
  static std::mutex mutex;
  static std::map<std::string, Answer> known;
  const std::string key =
      fmt::format("{}, {}, {}, {}", fingerprint(rows), fingerprint(queries), k, to_string(metric));
  const std::lock_guard lock(mutex);
  const auto [place, is_new] = known.try_emplace(key, queries.rows, k);
  if (is_new) datasets::oracle_search(rows, queries, metric, place->second.results());
  return place->second;
}

Answer oracle_graph(const Vectors& rows, std::int64_t k, Metric metric) {
  const Answer& all = oracle(rows, rows, rows.rows + k, metric);
  Answer graph(rows.rows, k);
  for (std::int64_t row = 0; row < rows.rows; ++row) {
    for (std::int64_t rank = 0, from = row * all.k; rank < k; ++rank, ++from) {
      if (all.ids[from] == row) ++from;
      graph.ids[row * k + rank] = all.ids[from];
      graph.distances[row * k + rank] = all.distances[from];
    }
  }
  return graph;
}

testing::AssertionResult same(const Answer& found, const Answer& expected) {
  if (found.queries != expected.queries || found.k != expected.k) {
    return testing::AssertionFailure() << fmt::format("found {} x {} results, expected {} x {}",
                                                      found.queries, found.k, expected.queries, expected.k);
  }
  std::string lines;
  std::int64_t wrong = 0;
  for (std::int64_t query = 0; query < found.queries; ++query) {
    for (std::int64_t rank = 0; rank < found.k; ++rank) {
      const std::int64_t place = query * found.k + rank;
      if (found.ids[place] == expected.ids[place] &&
          std::bit_cast<std::uint64_t>(found.distances[place]) ==
              std::bit_cast<std::uint64_t>(expected.distances[place])) {
        continue;
      }
      if (++wrong <= differences_shown) {
        lines += fmt::format("\n  query {} rank {}: found id {} at {}, expected id {} at {}", query, rank,
                             found.ids[place], found.distances[place], expected.ids[place],
                             expected.distances[place]);
      }
      break;
    }
  }
  if (wrong == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << fmt::format("{} of {} queries differ at k = {}{}\n  {}", wrong,
                                                    found.queries, found.k, lines, describe(found.report));
}

std::string describe(const SearchReport& report) {
  std::string text = "passes:";
  for (const PassReport& pass : report.passes) {
    text +=
        fmt::format(" [{} {}: {} queries]", to_string(pass.route), to_string(pass.precision), pass.queries);
  }
  return text;
}

}  // namespace nearcode::tests
