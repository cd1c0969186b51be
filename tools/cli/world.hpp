// What the program sees of MPI, which is in a module of its own.
#pragma once

#include <optional>

#include "nearcode/ranks.hpp"

namespace nearcode::cli {

struct Failure {
  int rank;
  int exit_code;
};

/// All the processes of one `mpirun`. Once a rank has failed, collectives throw Cancelled on the others, so
/// that each of them unwinds and removes its unfinished files.
class World : public Ranks {
 public:
  /// As `rank` and `count`, among the ranks on this machine.
  [[nodiscard]] virtual int local_rank() const = 0;
  [[nodiscard]] virtual int local_count() const = 0;

  /// Every rank calls it once, after its last collective. Returns the same for all: the lowest that failed.
  virtual std::optional<Failure> conclude(int exit_code) = 0;

  /// Waits for all the ranks, since the first to exit with an error has the others killed, and ends MPI.
  virtual void finish() = 0;
};

}  // namespace nearcode::cli

/// The module's one entry. Waiting ranks call `poll` often, and what it throws must end the process.
extern "C" NEARCODE_API nearcode::cli::World* nearcode_start_mpi(void (*poll)());
