// Searches of all the segments of a snapshot. The arguments have been checked.
#pragma once

#include "engine/pipeline.hpp"
#include "index/live/filtered.hpp"

namespace nearcode::live {

/// Some queries, to be searched for in one segment.
struct Part {
  Vectors queries;
  Results results;
  std::int64_t first_query;
  bool before_root;
};

using SearchPart = std::function<SearchReport(const Filtered::Target& target, const Part& part)>;

/// Merges what `search_part` finds in each target, with ids in place of rows. Errors count the queries from
/// 0.
SearchReport search_each(const engine::Site& site, std::span<const Filtered::Target> targets,
                         const Vectors& queries, const Results& results, const SearchPart& search_part);

class OutputToSink final : public RangeOutput {
 public:
  explicit OutputToSink(RangeSink sink) : sink_(std::move(sink)) {}

  Results room(std::int64_t first_query, std::span<const std::int64_t> offsets) override;
  void filled() override { sink_(first_query_, batch_); }

 private:
  RangeSink sink_;
  std::int64_t first_query_ = 0;
  RangeResults batch_;
};

// `first_query` numbers the first of `queries` in errors, among the filter's labels, and for the output.
SearchReport search(const Filtered& filtered, const Vectors& queries, const Results& results,
                    std::int64_t first_query = 0);
SearchReport search_range(const Filtered& filtered, const Vectors& queries, double radius,
                          RangeOutput& output, std::int64_t first_query = 0);

SearchReport search(const Filtered& filtered, Source& source, std::int64_t k, Sink& sink);
SearchReport search_range(const Filtered& filtered, Source& source, double radius, RangeOutput& output);

SearchReport find_pairs(const Context& context, const Snapshot& snapshot, double radius,
                        const std::function<void(Pairs&)>& take);

}  // namespace nearcode::live
