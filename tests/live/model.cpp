#include "tests/live/model.hpp"

#include <algorithm>
#include <set>

#include "datasets/oracle.hpp"

namespace nearcode::tests {
namespace {

std::set<std::int64_t> set_of(const std::optional<Integers>& list) {
  return list ? std::set(list->data, list->data + list->size) : std::set<std::int64_t>();
}

}  // namespace

void Model::add(const Table& added, const Ids& ids, const Ids& labels) {
  for (std::int64_t i = 0; i < added.rows(); ++i) {
    const std::int64_t id = ids.empty() ? highest_id + 1 : ids[i];
    Row& row = rows[id] = {{}, labels.empty() ? 0 : labels[i]};
    for (std::int64_t column = 0; column < dimension_; ++column) row.values.push_back(added.at(i, column));
    highest_id = std::max(highest_id, id);
  }
}

std::int64_t Model::remove(const Ids& ids) {
  return std::ranges::count_if(ids, [&](std::int64_t id) { return rows.erase(id) > 0; });
}

Ids Model::ids() const {
  Ids all;
  for (const auto& [id, row] : rows) all.push_back(id);
  return all;
}

Table Model::table(const Ids& ids) const {
  const Row* present = nullptr;
  const auto value = [&](std::int64_t row, std::int64_t column) {
    if (column == 0) present = &rows.at(ids[row]);
    return present->values[column];
  };
  return {std::ssize(ids), dimension_, value,
          metric_ == Metric::hamming ? ElementType::uint8 : ElementType::float64};
}

Answer Model::search(const Table& queries, std::int64_t k, const Filter& filter) const {
  const std::set<std::int64_t> allowed = set_of(filter.allow);
  const std::set<std::int64_t> denied = set_of(filter.deny);
  Answer answer(queries.rows(), k);
  const std::int64_t step = filter.labels ? 1 : queries.rows();
  for (std::int64_t first = 0; first < queries.rows(); first += step) {
    Ids passing;
    for (const auto& [id, row] : rows) {
      if (filter.labels && filter.labels->data[first] != row.label) continue;
      if ((!filter.allow || allowed.contains(id)) && !denied.contains(id)) passing.push_back(id);
    }
    const Results results = answer.results().slice(first, step);
    datasets::oracle_search(table(passing), queries.view().slice(first, step), metric_, results);
    for (std::int64_t& id : std::span(results.ids, step * k)) id = id < 0 ? -1 : passing[id];
  }
  return answer;
}

RangeResults Model::range_search(const Table& queries, double radius, const Filter& filter) const {
  const Answer all = search(queries, std::ssize(rows) + 1, filter);
  RangeResults within;
  for (std::int64_t query = 0; query < all.queries; ++query) {
    for (std::int64_t i = query * all.k; all.ids[i] >= 0; ++i) {
      if (metric_ == Metric::inner_product ? all.distances[i] < radius : all.distances[i] > radius) break;
      within.ids.push_back(all.ids[i]);
      within.distances.push_back(all.distances[i]);
    }
    within.offsets.push_back(std::ssize(within.ids));
  }
  return within;
}

testing::AssertionResult Model::is_held_by(const Context& context, const Index& index) const {
  const Ids all = ids();
  if (index.size() != std::ssize(all) || index.ids() != all)
    return testing::AssertionFailure() << "the ids differ";
  if (index.highest_id() != highest_id) return testing::AssertionFailure() << "the highest id differs";
  std::vector<double> values(all.size() * dimension_);
  index.get(context, all, values.data(), ElementType::float64);
  const Ids labels = index.has_labels() ? index.labels_of(context, all) : Ids(all.size());
  std::size_t place = 0;
  for (const auto& [id, row] : rows) {
    if (!std::equal(row.values.begin(), row.values.end(), &values[place * dimension_]) ||
        labels[place] != row.label)
      return testing::AssertionFailure() << "the row or the label of id " << id << " differs";
    ++place;
  }
  return testing::AssertionSuccess();
}

Answer search(const Context& context, const Index& index, const Vectors& queries, std::int64_t k,
              const Filter& filter, const Probing& probing) {
  Answer answer(queries.rows, k);
  answer.report = index.search(context, queries, answer.results(), filter, probing);
  return answer;
}

testing::AssertionResult same(const RangeResults& found, const RangeResults& expected) {
  if (found.offsets != expected.offsets) {
    return testing::AssertionFailure() << "the offsets differ; found " << found.ids.size()
                                       << " results, expected " << expected.ids.size();
  }
  if (found.ids != expected.ids) return testing::AssertionFailure() << "the ids differ";
  if (found.distances != expected.distances) return testing::AssertionFailure() << "the distances differ";
  return testing::AssertionSuccess();
}

Ids counting(std::int64_t first, std::int64_t count, std::int64_t step) {
  Ids numbers(count);
  for (std::int64_t i = 0; i < count; ++i) numbers[i] = first + i * step;
  return numbers;
}

}  // namespace nearcode::tests
