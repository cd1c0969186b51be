#include "engine/filter.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/copy.hpp"
#include "engine/devices.hpp"
#include "engine/pipeline.hpp"
#include "engine/row_lists.hpp"

namespace nearcode::engine {
namespace {

using kernels::RowList;

/// Queries are sorted by label this many at a time, at most.
constexpr std::int64_t longest_labelled_batch = 1 << 18;

/// How many times as long as the int8 screen of its device the index's first screen takes.
double slowness(const IndexShape& index) {
  const bool is_bits = index.metric == Metric::hamming;
  if (index.route == Route::highway) return index.metric == Metric::manhattan ? 8 : (is_bits ? 3 : 1);
  if (index.metric == Metric::manhattan || index.route == Route::direct) return 60;
  if (index.route == Route::cublas) return is_bits ? 60 : 15;
  return index.route == Route::mma ? 2.5 : 1;
}

/// The quickest way for `queries` to search the `passing` rows, from round figures measured on server cores
/// and on an H100. The unit is the time of one product in the device's int8 screen.
Narrowing quickest(const IndexShape& index, std::int64_t passing, std::int64_t queries, bool can_gather,
                   bool is_alone) {
  const bool on_cpu = index.route == Route::highway;
  const auto width = static_cast<double>(index.dimension + 16);
  const double all = static_cast<double>(index.rows) * width;
  const double few = static_cast<double>(passing) * width;
  const auto count = static_cast<double>(queries);
  const double start = on_cpu ? 1e6 : 4e10;
  const auto sweep = [&](double values, double crowding) {
    const double reading = on_cpu ? 5 : 250;
    return start + values * (reading + count * slowness(index) * crowding);
  };
  // Under a mask the thresholds are lower, so more groups of rows have to be looked into.
  const double masked = sweep(all, 1 + std::min(0.45, 0.05 * all / (few + 1)));
  // The listed groups of a labelled search share their launches.
  const double listed =
      (is_alone ? start : 0) +
      few * (on_cpu ? 10 * count + 50 : 180 * static_cast<double>(round_up<std::int64_t>(queries, 32)));
  const double gathered = (on_cpu ? 3e6 + 280 * few : 1.5e11 + 12'000 * few) + sweep(few, 1);
  if (can_gather && gathered < std::min(masked, listed)) return Narrowing::gathered;
  return listed <= masked ? Narrowing::listed : Narrowing::masked;
}

class Narrowed {
 public:
  Narrowed(const Context& context, const Backend& backend, const FilteredSearch& search)
      : site_(context, backend.device()), backend_(backend), search_(search), mask_(search.filter.mask) {}

  SearchReport run(const Vectors& queries, const Results& results) {
    if (search_.filter.labels == nullptr) {
      search_under_mask(queries, results);
      return report_;
    }
    const std::size_t each = 2 * (row_bytes(queries) + row_bytes(results)) + 3 * sizeof(std::int32_t);
    const auto step = std::clamp<std::int64_t>(static_cast<std::int64_t>(site_.room() / 4 / each), 1,
                                               longest_labelled_batch);
    for (std::int64_t first = 0; first < queries.rows; first += step) {
      const std::int64_t count = std::min(step, queries.rows - first);
      search_by_label(first, queries.slice(first, count), results.slice(first, count));
    }
    return report_;
  }

 private:
  /// The queries of a batch that have one label.
  struct Group {
    Narrowing narrowing;
    int size_class;  ///< listed groups of about one size are searched together
    std::int32_t number;
    std::int32_t first;  ///< in the batch, sorted by label
    std::int32_t count;
  };

  [[nodiscard]] std::int64_t rows() const { return backend_.shape().rows; }

  [[nodiscard]] Narrowing choose(std::int64_t passing, std::int64_t queries) const {
    if (passing == 0) return Narrowing::listed;
    if (search_.narrowing != Narrowing::automatic) return search_.narrowing;
    const bool is_alone = search_.filter.labels == nullptr;
    const Narrowing chosen = quickest(backend_.shape(), passing, queries, true, is_alone);
    if (chosen != Narrowing::gathered) return chosen;
    // A copy, its codes, and the scratch to make and search them.
    const std::size_t bytes = 4 * passing * (row_bytes(backend_.rows()) + 256);
    return quickest(backend_.shape(), passing, queries, bytes <= site_.room(), is_alone);
  }

  void search(const Backend& backend, const Vectors& queries, const Results& results, Scope scope) {
    scope.before_root = search_.before_root;
    add_report(report_, search_view(site_.context(), backend, queries, results, scope));
  }

  /// Those of `candidates` that pass the mask. They are kept in `storage`, which has room for `most`.
  RowList passing_among(RowList candidates, std::int64_t most, Array<std::int32_t>& storage) const {
    if (mask_.bits == nullptr) return candidates;
    storage = site_.array<std::int32_t>(most + 1, "a filter");  // never null
    return {storage.data(), most == 0 ? 0 : list_passing(site_, candidates, mask_.bits, storage.data())};
  }

  void search_under_mask(const Vectors& queries, const Results& results) {
    const Narrowing narrowing = choose(mask_.count, queries.rows);
    if (narrowing != Narrowing::masked) {
      try {
        Array<std::int32_t> storage;
        const RowList passing =
            passing_among({nullptr, static_cast<std::int32_t>(rows())}, mask_.count, storage);
        return search_list(passing, narrowing, queries, results);
      } catch (const OutOfMemory&) {
        // The sweep needs the least.
      }
    }
    search(backend_, queries, results, scope_of(mask_, false));
  }

  void search_list(RowList passing, Narrowing narrowing, const Vectors& queries, const Results& results) {
    if (narrowing == Narrowing::listed || passing.count == 0) {
      return search(backend_, queries, results,
                    {.selection = {.members = passing.rows, .longest = passing.count}});
    }
    if (narrowing == Narrowing::gathered) return search_copy(passing, queries, results);
    const auto bits = site_.array<std::uint32_t>(mask_words(rows()), "a filter");
    const Site::Guard guard(site_);
    mark_rows(site_, passing, bits.data(), bits.size());
    search(backend_, queries, results, scope_of({bits.data(), passing.count}, false));
  }

  void search_copy(RowList passing, const Vectors& queries, const Results& results) {
    const Context& context = site_.context();
    const Vectors stored = backend_.rows();
    const auto values = site_.array<std::byte>(passing.count * static_cast<std::int64_t>(row_bytes(stored)),
                                               "the rows that pass");
    const Site::Guard guard(site_);
    const Vectors copy = gather_rows(site_, stored, passing, values.data());
    IndexShape shape = backend_.shape();
    shape.rows = copy.rows;
    search(*make_backend(context, site_.device(), copy, shape, true), queries, results, {});

    const Site home = home_of(context, results.device);
    Array<std::int32_t> brought;
    if (home.device() != site_.device()) {
      brought = home.copy_of(passing.rows, site_.device(), passing.count, "the rows that pass");
      passing.rows = brought.data();
    }
    rename_rows(home, passing, results.ids, results.queries * results.k);
    home.wait();
  }

  /// Sorts a batch's queries into groups, the listed ones first, and writes three arrays with an entry for
  /// each query to `plan`: the query at each place, the place of each query, and the group at each place.
  std::vector<Group> plan_groups(const std::int64_t* query_labels, std::int32_t count,
                                 std::int32_t* plan) const {
    const Labels& labels = *search_.filter.labels;
    std::vector<std::pair<std::int32_t, std::int32_t>> sorted(count);
    for (std::int32_t query = 0; query < count; ++query)
      sorted[query] = {labels.group_of(query_labels[query]), query};
    std::ranges::sort(sorted);
    std::vector<Group> groups;
    for (std::int32_t first = 0, end = 0; first < count; first = end) {
      const std::int32_t number = sorted[first].first;
      while (end < count && sorted[end].first == number) ++end;
      const auto size = static_cast<std::uint32_t>(labels.rows_of(number).count);
      const auto size_class = static_cast<int>(std::bit_width(size / 128)) / 2;
      groups.push_back({choose(size, end - first), size_class, number, first, end - first});
    }
    std::ranges::stable_sort(groups, {}, [](const Group& group) {
      return std::pair(group.narrowing != Narrowing::listed, group.size_class);
    });
    std::int32_t place = 0;
    for (Group& group : groups) {
      for (std::int32_t i = 0; i < group.count; ++i) {
        const std::int32_t query = sorted[group.first + i].second;
        plan[place + i] = query;
        plan[count + query] = place + i;
        plan[2 * count + place + i] = group.number;
      }
      group.first = std::exchange(place, place + group.count);
    }
    return groups;
  }

  void search_by_label(std::int64_t first_query, const Vectors& queries, const Results& results) {
    const auto count = static_cast<std::int32_t>(queries.rows);
    std::vector<std::int32_t> host_plan(3 * queries.rows);
    const std::vector<Group> groups =
        plan_groups(search_.filter.query_labels + first_query, count, host_plan.data());

    const auto bytes = [&](std::size_t each) {
      return site_.array<std::byte>(count * static_cast<std::int64_t>(each), "a batch of labelled queries");
    };
    const bool reads_in_place = site_.holds(queries.device) && queries.column_stride == 1;
    const auto plan = site_.array<std::int32_t>(std::ssize(host_plan), "a batch of labelled queries");
    const auto staging = bytes(std::max(reads_in_place ? 0 : row_bytes(queries),
                                        site_.holds(results.device) ? 0 : row_bytes(results)));
    const auto query_memory = bytes(row_bytes(queries));
    const auto result_memory = bytes(row_bytes(results));
    const Site::Guard guard(site_);
    site_.upload(host_plan, plan.data());
    const Vectors sorted = gather_rows(site_, reads_in_place ? queries : site_.bring(queries, staging.data()),
                                       {plan.data(), count}, query_memory.data());
    const Results found = results_in(result_memory.data(), results, site_.device());

    for (auto group = groups.begin(); group != groups.end();) {
      const auto end = std::find_if(group + 1, groups.end(), [&](const Group& other) {
        return other.narrowing != Narrowing::listed || other.size_class != group->size_class;
      });
      const std::int32_t first = group->first;
      const std::int32_t size = (end == groups.end() ? count : end->first) - first;
      try {
        search_groups({group, end}, plan.data() + 2 * queries.rows + first, sorted.slice(first, size),
                      found.slice(first, size));
      } catch (const RefusedValue& refused) {
        throw RefusedValue("queries", first_query + host_plan[first + refused.row]);
      }
      group = end;
    }

    const auto put_back = [&](const void* from, ElementType type, void* to) {
      const Vectors matrix(from, type, count, results.k, site_.device());
      gather_rows(site_, matrix, {plan.data() + count, count},
                  site_.holds(results.device) ? to : staging.data());
      if (site_.holds(results.device)) return;
      site_.copy(staging.data(), site_.device(), static_cast<std::byte*>(to), results.device,
                 static_cast<std::int64_t>(dense_bytes(matrix)));
    };
    put_back(found.ids, ElementType::float64, results.ids);  // only the size of an element matters
    put_back(found.distances, results.distance_type, results.distances);
    site_.wait();
  }

  /// Any number of listed groups, or one of another kind.
  void search_groups(std::span<const Group> groups, const std::int32_t* query_groups, const Vectors& queries,
                     const Results& results) {
    const Labels& labels = *search_.filter.labels;
    if (groups.front().narrowing == Narrowing::listed) {
      std::int32_t longest = 0;
      for (const Group& group : groups) longest = std::max(longest, labels.rows_of(group.number).count);
      return search(backend_, queries, results,
                    {.selection = {.mask = mask_.bits,
                                   .query_groups = query_groups,
                                   .members = labels.members(),
                                   .starts = labels.starts(),
                                   .longest = longest}});
    }
    const RowList members = labels.rows_of(groups.front().number);
    Array<std::int32_t> storage;
    const RowList passing = passing_among(members, members.count, storage);
    try {
      search_list(passing, choose(passing.count, queries.rows), queries, results);
    } catch (const OutOfMemory&) {
      search_list(passing, Narrowing::masked, queries, results);
    }
  }

  const Site site_;
  const Backend& backend_;
  const FilteredSearch& search_;
  const Mask mask_;
  SearchReport report_;
};

}  // namespace

SearchReport search_filtered(const Context& context, const Backend& backend, const Vectors& queries,
                             const Results& results, const FilteredSearch& search) {
  const Mask& mask = search.filter.mask;
  const bool all_pass = mask.bits == nullptr || mask.count == backend.shape().rows;
  if (queries.rows == 0 || (all_pass && search.filter.labels == nullptr))
    return search_view(context, backend, queries, results, {.before_root = search.before_root});
  return Narrowed(context, backend, search).run(queries, results);
}

}  // namespace nearcode::engine
