#include "tools/cli/launch.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sched.h>

#include <array>
#include <cstdlib>
#include <set>
#include <thread>

#include "kernels/portable.hpp"
#include "tools/cli/reading.hpp"
#include "tools/cli/world.hpp"

namespace nearcode::cli {
namespace {

World* world = nullptr;

/// The variable in which Open MPI's or MPICH's launcher tells of several ranks, or null.
const char* sign_of_launch() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    const char* count = std::getenv(name);
    if (count != nullptr && std::string_view(count) != "1") return name;
  }
  return nullptr;
}

World* start_mpi(const char* sign) {
  const std::string launched = std::getenv(sign);
  // Open MPI's own plug-ins look for its symbols in the global scope.
  void* module = dlopen("libnearcode_mpi.so", RTLD_NOW | RTLD_GLOBAL);
  void* entry = module == nullptr ? nullptr : dlsym(module, "nearcode_start_mpi");
  if (entry == nullptr) {
    throw InvalidInput(
        fmt::format("this is one of {} ranks, but nearcode is without MPI ({}); expected a "
                    "build with MPI, or {} unset for a run on its own",
                    launched, dlerror(), sign));
  }
  World* started = reinterpret_cast<decltype(&nearcode_start_mpi)>(entry)(throw_if_interrupted);
  // Under another MPI's launcher, every process is rank 0 of 1.
  if (std::to_string(started->count()) != launched) {
    throw InvalidInput(fmt::format(
        "{} is {}, but MPI counts {}; expected the mpirun of the MPI that nearcode was built with", sign,
        launched, started->count()));
  }
  return started;
}

/// It is a list of those that work, so that a new option is refused until it does.
bool works_over_ranks(const std::string& search_option) {
  static const std::set<std::string_view> options = {"BASE",
                                                     "QUERIES",
                                                     "-k",
                                                     "--metric",
                                                     "--device",
                                                     "--threads",
                                                     "--route",
                                                     "--precision",
                                                     "--memory",
                                                     "--truth",
                                                     "--ids",
                                                     "--distances",
                                                     "--distance-type",
                                                     "--base-rows",
                                                     "--query-rows",
                                                     "--verbose",
                                                     "--allow",
                                                     "--deny",
                                                     "--format",
                                                     "--type",
                                                     "--decimal",
                                                     "--text-type",
                                                     "--query-format",
                                                     "--query-header",
                                                     "--query-labels"};
  return options.contains(search_option);
}

bool may_differ_by_rank(const std::string& option) {
  return option == "--device" || option == "--threads" || option == "--memory" || option == "--route" ||
         option == "--precision" || option == "--verbose";
}

int share_of_cores() {
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / world->local_count();
  cpu_set_t bound;
  const int own = sched_getaffinity(0, sizeof bound, &bound) == 0 ? CPU_COUNT(&bound) : share;
  return std::max(1, std::min(own, share));
}

}  // namespace

void join_ranks(const std::string& command, const GivenOptions& given) {
  const char* sign = sign_of_launch();
  // These write no file, and tell what each rank can see.
  if (sign == nullptr || command == "info" || command == "demo") return;
  world = start_mpi(sign);
  if (command != "search" && command != "train") {
    throw InvalidInput(
        fmt::format("{} does not run over ranks; expected search or train, or {} unset for a run on its own",
                    command, sign));
  }
  std::string job = command;
  for (const auto& [option, words] : given) {
    if (command == "search" && !works_over_ranks(option))
      throw InvalidInput(fmt::format("{} does not work over ranks; expected a run without mpirun", option));
    if (!may_differ_by_rank(option)) job += fmt::format("\n{} {}", option, fmt::join(words, " "));
  }
  if (!all_agree_on(job)) {
    throw InvalidInput(fmt::format(
        "the ranks have different arguments; expected one job, or {} unset for runs on their own", sign));
  }
}

bool is_sharded() { return world != nullptr; }

Ranks& ranks() {
  static LoneRank alone;
  if (is_sharded()) return *world;
  return alone;
}

bool all_agree_on(const std::string& text) {
  const auto hash = static_cast<std::int64_t>(std::hash<std::string>()(text));
  std::array<std::int64_t, 2> extremes = {hash, ~hash};
  ranks().raise(extremes);
  return extremes[0] == ~extremes[1];
}

ContextOptions for_this_rank(ContextOptions options) {
  if (!is_sharded()) return options;
  if (options.threads == 0) options.threads = share_of_cores();
  if (options.device == Device::cpu()) return options;
  std::vector<DeviceInfo> gpus = list_devices().devices;
  std::erase_if(gpus, [](const DeviceInfo& info) { return !info.device.is_cuda(); });
  const auto first =
      options.device.is_cuda() ? std::ranges::find(gpus, options.device, &DeviceInfo::device) : gpus.begin();
  if (first == gpus.end()) return options;  // which ends on the CPU, or in the usual refusal

  const std::int64_t count = std::ssize(gpus);
  const DeviceInfo& own = gpus[(first - gpus.begin() + world->local_rank()) % count];
  options.device = own.device;
  // By default each would plan with nine tenths of what was free before the others took theirs.
  const std::int64_t sharers = divide_up(world->local_count() - world->local_rank() % count, count);
  if (options.memory_budget == 0 && sharers > 1) options.memory_budget = own.memory / 5 * 4 / sharers;
  return options;
}

int leave_ranks(int exit_code, const char* message) {
  const std::optional<Failure> failure = world->conclude(exit_code);
  if (failure && failure->rank == world->rank())
    std::fprintf(stderr, "nearcode: rank %d: %s\n", failure->rank, message);
  world->finish();
  return failure ? failure->exit_code : 0;
}

}  // namespace nearcode::cli
