// The two ends of a streaming search.
#pragma once

#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "engine/copy.hpp"
#include "tests/support/answer.hpp"

namespace nearcode::tests {

/// Gives at most `read_size` rows a read, and throws on reaching row `failing_row`.
class TableSource : public Source {
 public:
  explicit TableSource(const Vectors& rows, std::int64_t read_size = max_rows,
                       std::int64_t failing_row = max_rows)
      : rows_(rows), read_size_(read_size), failing_row_(failing_row) {}

  [[nodiscard]] ElementType type() const override { return rows_.type; }
  [[nodiscard]] std::int64_t dimension() const override { return rows_.dimension; }
  [[nodiscard]] std::int64_t rows_read() const { return next_; }

  std::int64_t read(void* rows, std::int64_t capacity) override {
    EXPECT_FALSE(ended_) << "read after the end";
    if (next_ >= failing_row_) throw std::range_error("the source failed");
    const Vectors part = rows_.slice(next_, std::min({capacity, read_size_, rows_.rows - next_}));
    std::copy_n(static_cast<const char*>(part.data), engine::dense_bytes(part), static_cast<char*>(rows));
    next_ += part.rows;
    ended_ = part.rows == 0;
    return part.rows;
  }

 private:
  Vectors rows_;
  std::int64_t read_size_;
  std::int64_t failing_row_;
  std::int64_t next_ = 0;
  bool ended_ = false;
};

/// Collects results, and throws when it is given those of `failing_query`.
class AnswerSink : public Sink {
 public:
  explicit AnswerSink(std::int64_t k, ElementType type = ElementType::float64,
                      std::int64_t failing_query = max_rows)
      : answer(0, k), type_(type), failing_query_(failing_query) {}

  [[nodiscard]] ElementType distance_type() const override { return type_; }

  void write(std::int64_t first_query, const Results& results) override {
    ASSERT_EQ(first_query, answer.queries) << "out of order";
    ASSERT_EQ(results.distance_type, type_);
    if (first_query + results.queries > failing_query_) throw std::range_error("the sink failed");
    answer.ids.insert(answer.ids.end(), results.ids, results.ids + results.queries * results.k);
    for (std::int64_t query = 0; query < results.queries; ++query) {
      for (std::int64_t rank = 0; rank < results.k; ++rank) {
        answer.distances.push_back(results.distance(query, rank));
      }
    }
    answer.queries += results.queries;
    ++batches;
  }

  Answer answer;
  std::atomic<int> batches = 0;

 private:
  ElementType type_;
  std::int64_t failing_query_;
};

}  // namespace nearcode::tests
