#include "tests/backend/fixture.hpp"

#include "engine/devices.hpp"

namespace nearcode::tests {

using engine::Narrowing;

Subject::Subject(const Context& context, const Vectors& rows, const IndexOptions& options)
    : site_(context, context.device()), rows_(rows), metric_(options.metric) {
  const engine::IndexShape shape = engine::choose_route(rows.rows, rows.dimension, options,
                                                        engine::describe_device(context, site_.device()));
  backend_ = engine::make_backend(context, site_.device(), rows, shape, false);
}

engine::Filter Subject::filter() const {
  return {{mask_on_site_.data(), passing_}, labels_ ? &*labels_ : nullptr, query_labels_.data()};
}

void Subject::set_mask(const std::function<bool(std::int64_t row)>& passes) {
  mask_.assign(engine::mask_words(rows_.rows), UINT32_MAX);  // the bits past the last row stay set
  passing_ = 0;
  for (std::int64_t row = 0; row < rows_.rows; ++row) {
    if (passes(row)) {
      ++passing_;
    } else {
      mask_[row / 32] ^= 1U << row % 32;
    }
  }
  mask_on_site_ = site_.copy_of(mask_.data(), Device::cpu(), std::ssize(mask_), "the test");
}

void Subject::set_labels(const std::function<std::int64_t(std::int64_t row)>& of_row, Ids of_queries) {
  row_labels_.clear();
  for (std::int64_t row = 0; row < rows_.rows; ++row) row_labels_.push_back(of_row(row));
  query_labels_ = std::move(of_queries);
  labels_.emplace(site_, row_labels_);
}

bool Subject::admits(std::int64_t query, std::int64_t row) const {
  return (mask_.empty() || (mask_[row / 32] >> row % 32) % 2 == 1) &&
         (!labels_ || row_labels_[row] == query_labels_[query]);
}

Answer Subject::search(const Vectors& queries, std::int64_t k, Narrowing narrowing) const {
  Answer answer(queries.rows, k);
  answer.report = engine::search_filtered(site_.context(), *backend_, queries, answer.results(),
                                          {.filter = filter(), .narrowing = narrowing});
  return answer;
}

Answer Subject::expected(const Vectors& queries, std::int64_t k) const {
  const Answer& ranking = oracle(rows_, queries, rows_.rows, metric_);
  Answer answer(queries.rows, k);
  std::ranges::fill(answer.ids, -1);
  std::ranges::fill(answer.distances, metric_ == Metric::inner_product ? -HUGE_VAL : HUGE_VAL);
  for (std::int64_t query = 0; query < queries.rows; ++query) {
    std::int64_t to = query * k;
    for (std::int64_t from = query * ranking.k; from < (query + 1) * ranking.k && to < (query + 1) * k;
         ++from) {
      if (!admits(query, ranking.ids[from])) continue;
      answer.ids[to] = ranking.ids[from];
      answer.distances[to++] = ranking.distances[from];
    }
  }
  return answer;
}

testing::AssertionResult Subject::is_exact(const Vectors& queries, std::int64_t k) const {
  const Answer right = expected(queries, k);
  for (const auto& [narrowing, name] : {std::pair(Narrowing::automatic, "automatic"),
                                        {Narrowing::masked, "masked"},
                                        {Narrowing::listed, "listed"},
                                        {Narrowing::gathered, "gathered"}}) {
    testing::AssertionResult result = same(search(queries, k, narrowing), right);
    if (!result) return result << "\n  " << name << ", " << to_string(metric_) << ", k = " << k;
  }
  return testing::AssertionSuccess();
}

Subject::Within Subject::expected_within(const Vectors& queries, double radius) const {
  const Answer& ranking = oracle(rows_, queries, rows_.rows, metric_);
  Within within{std::vector<Ids>(queries.rows), std::vector<Distances>(queries.rows)};
  for (std::int64_t query = 0; query < queries.rows; ++query) {
    for (std::int64_t from = query * ranking.k; from < (query + 1) * ranking.k; ++from) {
      const double distance = ranking.distances[from];
      if (metric_ == Metric::inner_product ? distance < radius : distance > radius) break;
      if (!admits(query, ranking.ids[from])) continue;
      within.ids[query].push_back(ranking.ids[from]);
      within.distances[query].push_back(distance);
    }
  }
  return within;
}

}  // namespace nearcode::tests
