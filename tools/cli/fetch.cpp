#include <fmt/format.h>

#include <algorithm>

#include "tools/cli/catalogue.hpp"
#include "tools/cli/evaluation.hpp"
#include "tools/cli/interrupt.hpp"

namespace nearcode::cli {
namespace {

void print_catalogue(const std::vector<StandardSet>& sets) {
  constexpr const char* line = "{:<14} {:>10} {:>9} {:>7}  {:<9}  {}\n";
  fmt::print(line, "set", "rows", "dimension", "queries", "metric", "address");
  for (const StandardSet& set : sets) {
    fmt::print(line, set.name, set.rows, set.dimension, set.queries, to_string(set.metric),
               set.files.front().address);
    for (std::size_t i = 1; i < set.files.size(); ++i)
      fmt::print(line, "", "", "", "", "", set.files[i].address);
  }
}

StandardSet find_set(const std::vector<StandardSet>& sets, const std::string& name) {
  if (const auto set = std::ranges::find(sets, name, &StandardSet::name); set != sets.end()) return *set;
  std::string names;
  for (const StandardSet& set : sets) names += (names.empty() ? "" : ", ") + set.name;
  throw InvalidInput(fmt::format("the set is '{}'; expected one of {}", name, names));
}

void use_mirror(StandardSet& set, const std::string& mirror) {
  if (!mirror.starts_with("http://") && !mirror.starts_with("https://")) {
    throw InvalidInput(
        fmt::format("the mirror is '{}'; expected an address that starts with http:// or https://", mirror));
  }
  for (RemoteFile& file : set.files) {
    file.address = mirror + (mirror.ends_with('/') ? "" : "/") + file.published_name();
  }
}

}  // namespace

void run_fetch(const FetchArguments& arguments) {
  if (!arguments.set) return print_catalogue(standard_sets());
  StandardSet set = find_set(standard_sets(), *arguments.set);
  if (arguments.mirror) use_mirror(set, *arguments.mirror);
  const std::filesystem::path folder = arguments.folder.value_or(set.name);
  const DeferredInterrupt interrupt;
  download(set, folder, DeferredInterrupt::is_pending);
  for (const RemoteFile& file : set.files) fmt::print("{}\n", (folder / file.name()).native());
}

}  // namespace nearcode::cli
