// The commands, each with what it needs from the command line. They report failure by throwing.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "nearcode/datasets.hpp"
#include "nearcode/index.hpp"

namespace nearcode::cli {

/// How to search, whatever the data.
struct SearchSettings {
  ContextOptions context;
  IndexOptions index;
  std::int64_t k = 10;
};

struct InputArguments {
  std::filesystem::path path;
  datasets::ReadOptions options;
};

struct BaseArguments : InputArguments {
  std::optional<std::filesystem::path> row_ids;
  std::optional<std::filesystem::path> row_labels;
  std::optional<std::filesystem::path> row_texts;
  bool has_metric = false;  ///< one was asked for, which a saved index must then have
};

struct BuildArguments {
  BaseArguments base;
  ContextOptions context;
  IndexOptions index;
  bool drops_rows = false;
  InputArguments tuning_queries;  ///< without a path the index is not tuned
  double recall = 0.99;
  std::int64_t k = 10;
  std::filesystem::path output;
};

struct SearchArguments {
  SearchSettings settings;
  BaseArguments base;
  InputArguments queries;
  std::optional<std::filesystem::path> ids;
  std::optional<std::filesystem::path> distances;
  std::optional<std::filesystem::path> truth;
  ElementType distance_type = ElementType::float32;
  std::optional<std::filesystem::path> allow;
  std::optional<std::filesystem::path> deny;
  std::optional<std::filesystem::path> wanted_labels;
  bool wants_same_label = false;  ///< as the query has in its own file
  std::optional<double> radius;
  std::optional<double> min_similarity;
  Probing probing;
  bool is_self = false;  ///< the base is its own queries
  bool verbose = false;
};

struct ConvertArguments {
  InputArguments input;
  std::filesystem::path output;
  std::string type;
  bool may_round = false;
  bool drops_labels = false;
};

struct PairwiseArguments {
  ContextOptions context;
  InputArguments a;
  InputArguments b;  ///< without a path it is `a`
  Metric metric = Metric::sqeuclidean;
  std::optional<ElementType> type;
  std::optional<std::filesystem::path> output;
};

struct InfoArguments {
  InputArguments file;
  SearchSettings settings;
  std::optional<std::int64_t> rows;  ///< without it there is no shape to explain
  std::int64_t dimension = 0;
  std::int64_t queries = 10'000;
};

void run_search(const SearchArguments& arguments);
void run_build(const BuildArguments& arguments);
void run_convert(const ConvertArguments& arguments);
void run_pairwise(const PairwiseArguments& arguments);
void describe_file(const InputArguments& input);
void run_info(const InfoArguments& arguments);
void run_demo(ContextOptions options);

/// Reads the command line and runs the command that it names, or prints the help that it asks for.
void run_command_line(int count, const char* const* words);

}  // namespace nearcode::cli
