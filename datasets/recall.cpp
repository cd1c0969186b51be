#include "datasets/recall.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <exception>

#include "datasets/file.hpp"
#include "datasets/oracle.hpp"
#include "engine/thread_pool.hpp"
#include "kernels/distance.hpp"

namespace nearcode::datasets {
namespace {

constexpr std::int64_t padding = -1;
constexpr double ann_benchmarks_allowance = 0.001;

/// The error of a key from float32 sums of products, such as |q|² + |x|² - 2 q·x. Errors of summation grow
/// like the root of the dimension, and this is about five standard deviations of the plainest loop's.
double float32_rounding(Metric metric, const WideVector& query, const WideVector& row) {
  const double relative = 0x1p-23 * (std::sqrt(static_cast<double>(row.values.size())) + 4);
  if (metric == Metric::cosine) return relative;
  if (metric == Metric::hamming) return 0;
  if (metric == Metric::manhattan) return relative * query.key_of(row, metric);
  return relative * (metric == Metric::inner_product ? std::sqrt(query.squares * row.squares)
                                                     : query.squares + row.squares);
}

/// The ways in which publishers store a distance, each as the key that a stored value stands for.
std::vector<std::function<double(double)>> conventions(Metric metric, std::int64_t dimension) {
  const auto same = [](double stored) { return stored; };
  if (metric == Metric::inner_product) return {same, std::negate()};
  if (metric == Metric::manhattan) return {same};
  if (metric == Metric::hamming) {
    return {same,
            [dimension](double share) { return std::round(share * 8 * static_cast<double>(dimension)); }};
  }
  if (metric == Metric::cosine) {
    return {same, [](double twice) { return twice / 2; }, [](double cosine) { return 1 - cosine; }};
  }
  return {same, [](double root) { return root * std::fabs(root); },
          [dimension](double hamming) { return hamming * static_cast<double>(dimension); }};
}

template <class List>
std::vector<std::int64_t> sorted_rows_of(const List& list) {
  std::vector<std::int64_t> rows;
  rows.reserve(list.size());
  for (const auto& measured : list) rows.push_back(measured.row);
  std::ranges::sort(rows);
  return rows;
}

}  // namespace

Judge::Judge(const Vectors& rows, const Vectors& queries, Metric metric, const NeighborLists& truth,
             std::int64_t k)
    : rows_(rows),
      queries_(queries),
      metric_(metric),
      truth_(truth),
      k_(k),
      true_lists_(queries.rows),
      nearest_(queries.rows) {
  measure(truth, INT64_MAX, [&](std::int64_t query, std::vector<Measured>& list) {
    require_sound(query, list);
    true_lists_[query] = list;
    const auto sort = [&] { std::ranges::sort(list, {}, &Measured::key); };
    if (truth.is_range) sort();
    list.resize(std::min(k, std::ssize(list)));
    sort();  // within rounding, the k-th need not be the farthest
    nearest_[query] = list;
  });
  if (std::ranges::all_of(nearest_, [](const auto& list) { return list.empty(); })) {
    refuse(truth.path, "it lists no neighbours");
  }
}

void Judge::require_ids(const NeighborLists& lists) const {
  if (lists.queries() < queries_.rows) {
    refuse(lists.path,
           fmt::format("it has lists for {} queries; expected {}", lists.queries(), queries_.rows));
  }
  for (std::int64_t query = 0; query < queries_.rows; ++query) {
    for (const std::int64_t id : lists.of(query)) {
      if (id >= padding && id < rows_.rows) continue;
      refuse(lists.path, fmt::format("query {} has id {}, but the base has {} rows, so the file belongs to "
                                     "another base or is damaged",
                                     query, id, rows_.rows));
    }
  }
}

void Judge::measure(const NeighborLists& lists, std::int64_t most, const Visit& visit) const {
  require_ids(lists);
  std::vector<std::exception_ptr> faults(
      queries_.rows);  // so that the first is reported, whatever the timing
  engine::ThreadPool(engine::available_cores()).for_each(queries_.rows, [&](std::int64_t query, int) {
    WideVector wide_query;
    WideVector wide_row;
    wide_query.load(queries_, query);
    std::vector<Measured> list;
    for (const std::int64_t id : lists.of(query).first(std::min(most, std::ssize(lists.of(query))))) {
      if (id == padding) continue;
      wide_row.load(rows_, id);
      list.push_back(
          {wide_query.key_of(wide_row, metric_), float32_rounding(metric_, wide_query, wide_row), id});
    }
    try {
      visit(query, list);
    } catch (const InvalidInput&) {
      faults[query] = std::current_exception();
    }
  });
  for (const std::exception_ptr& fault : faults) {
    if (fault) std::rethrow_exception(fault);
  }
}

void Judge::require_sound(std::int64_t query, const std::vector<Measured>& list) const {
  const auto refuse_list = [&](const std::string& fault) {
    refuse(truth_.path, fmt::format("query {} has {}", query, fault));
  };
  const std::vector<std::int64_t> rows = sorted_rows_of(list);
  if (const auto twice = std::ranges::adjacent_find(rows); twice != rows.end()) {
    refuse_list(fmt::format("id {} twice", *twice));
  }
  const std::int64_t needed = truth_.is_range ? 0 : std::min(k_, rows_.rows);
  if (std::ssize(list) < needed) refuse_list(fmt::format("{} neighbours, but k is {}", list.size(), k_));
  const Measured* farthest = list.data();
  for (const Measured& measured : list) {
    if (!std::isfinite(measured.key)) {
      throw InvalidInput(
          fmt::format("query {} or row {} of the base holds NaN or infinity", query, measured.row));
    }
    if (!truth_.is_range && measured.key + measured.rounding < farthest->key - farthest->rounding) {
      refuse_truth(query, fmt::format("it lists {} before {}", describe(*farthest), describe(measured)));
    }
    if (measured.key > farthest->key) farthest = &measured;
  }
}

void Judge::refuse_omissions(const NeighborLists& found) const {
  measure(found, k_, [&](std::int64_t query, const std::vector<Measured>& list) {
    if (nearest_[query].empty()) return;
    const Measured& last = nearest_[query].back();
    const std::vector<std::int64_t> listed = sorted_rows_of(true_lists_[query]);
    for (const Measured& measured : list) {
      if (measured.key + measured.rounding < last.key - last.rounding &&
          !std::ranges::binary_search(listed, measured.row)) {
        if (measured.row == query && rows_.rows == queries_.rows) {
          refuse(
              truth_.path,
              fmt::format("query {0} lacks row {0}, as in a k-NN graph; expected the nearest of all the rows",
                          query));
        }
        refuse_truth(query, fmt::format("it lists {} but omits {}", describe(last), describe(measured)));
      }
    }
  });
}

Recall Judge::recall(const NeighborLists& found) const {
  // ann-benchmarks and VIBE do not square Euclidean distances.
  const auto published = [&](double key) { return kernels::is_euclidean(metric_) ? std::sqrt(key) : key; };
  std::vector<Recall> hits(queries_.rows);
  measure(found, k_, [&](std::int64_t query, std::vector<Measured>& list) {
    const std::vector<Measured>& nearest = nearest_[query];
    if (nearest.empty()) return;
    std::ranges::sort(list, {}, &Measured::row);
    list.erase(std::ranges::unique(list, {}, &Measured::row).begin(), list.end());
    const auto count = [&](const auto& is_hit) {
      return static_cast<double>(
          std::min(std::ssize(nearest), std::ranges::count_if(list, is_hit, &Measured::key)));
    };
    const double bar = nearest.back().key;
    hits[query] = {count([&](double key) { return key <= bar; }), count([&](double key) {
                     return published(key) <= published(bar) + ann_benchmarks_allowance;
                   })};
  });
  Recall total;
  double wanted = 0;
  for (std::int64_t query = 0; query < queries_.rows; ++query) {
    total.strict += hits[query].strict;
    total.lenient += hits[query].lenient;
    wanted += static_cast<double>(nearest_[query].size());
  }
  return {total.strict / wanted, total.lenient / wanted};
}

std::string Judge::stored_distance_fault() const {
  if (truth_.distances.empty()) return {};
  std::string fault;
  std::int64_t fewest = INT64_MAX;
  for (const auto& key_of : conventions(metric_, rows_.dimension)) {
    std::string first;
    std::int64_t misfits = 0;
    for (std::int64_t query = 0; query < queries_.rows; ++query) {
      const Measured* measured = true_lists_[query].data();
      for (std::int64_t place = truth_.starts[query]; place < truth_.starts[query + 1]; ++place) {
        if (truth_.ids[place] == padding) continue;
        const double stored = truth_.distances[place];
        // They may have been stored as float16.
        const double allowed =
            measured->rounding + std::fabs(key_of(stored * (1 + 0x1p-10)) - key_of(stored));
        const bool fits = std::isfinite(stored) && std::fabs(key_of(stored) - measured->key) <= allowed;
        if (!fits && misfits++ == 0) {
          first = fmt::format("for query {} it stores {:.7g} for {}", query, stored, describe(*measured));
        }
        ++measured;
      }
    }
    if (misfits == 0) return {};
    if (misfits < fewest) {
      fewest = misfits;
      fault = fmt::format("{}: {} of its distances do not match its ids; {}", truth_.path.native(), misfits,
                          first);
    }
  }
  return fault;
}

void Judge::refuse_truth(std::int64_t query, const std::string& fault) const {
  refuse(truth_.path, fmt::format("for query {} {}, so it is damaged, or is the truth for other vectors or "
                                  "another metric",
                                  query, fault));
}

std::string Judge::describe(const Measured& measured) const {
  return fmt::format("row {} ({} {:.9g})", measured.row, to_string(metric_),
                     kernels::distance_of(metric_, measured.key));
}

}  // namespace nearcode::datasets
