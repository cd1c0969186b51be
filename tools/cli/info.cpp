#include <fmt/format.h>

#include "tools/cli/commands.hpp"

namespace nearcode::cli {
namespace {

void print_devices() {
  const DeviceList list = list_devices();
  fmt::print("nearcode {}\n", version());
  for (const DeviceInfo& info : list.devices) {
    const std::string processors =
        info.device.is_cuda() ? fmt::format("compute capability {}.{}, {} multiprocessors",
                                            info.capability / 10, info.capability % 10, info.processors)
                              : fmt::format("{} cores", info.processors);
    fmt::print("{}: {}, {}, {:.1f} GiB\n", to_string(info.device), info.name, processors,
               static_cast<double>(info.memory) / 0x1p30);
  }
  if (!list.why_no_gpu.empty()) fmt::print("cuda: {}\n", list.why_no_gpu);
}

}  // namespace

void run_info(const InfoArguments& arguments) {
  if (!arguments.file.path.empty()) return describe_file(arguments.file);
  if (!arguments.rows) return print_devices();
  // Listing the devices would start CUDA, and so change what `auto` picks.
  const SearchSettings& settings = arguments.settings;
  const SearchShape shape{.rows = *arguments.rows,
                          .dimension = arguments.dimension,
                          .queries = arguments.queries,
                          .k = settings.k};
  fmt::print("{}", explain(Context(settings.context), shape, settings.index));
}

}  // namespace nearcode::cli
