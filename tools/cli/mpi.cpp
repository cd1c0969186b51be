// The collectives on MPI. Each starts with a roll call, which a failed rank answers with its exit code.
// MPI's own errors end the job through its default handler.
#include <mpi.h>

#include <chrono>
#include <climits>
#include <thread>

#include "tools/cli/world.hpp"

namespace nearcode::cli {
namespace {

/// MPI counts in int, and may allocate a piece over again.
constexpr std::size_t piece_bytes = 64U << 20U;

/// Calls `visit(first, count)` on pieces that cover `values`.
template <class T, class Visit>
void in_pieces(std::span<T> values, const Visit& visit) {
  constexpr std::size_t step = piece_bytes / sizeof(T);
  for (std::size_t first = 0; first < values.size(); first += step)
    visit(first, static_cast<int>(std::min(step, values.size() - first)));
}

class MpiWorld final : public World {
 public:
  explicit MpiWorld(void (*poll)()) : poll_(poll) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    if (provided < MPI_THREAD_SERIALIZED) throw Error("this MPI lacks MPI_THREAD_SERIALIZED");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &count_);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &local_rank_);
    MPI_Comm_size(machine, &local_count_);
    MPI_Comm_free(&machine);
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int count() const override { return count_; }
  [[nodiscard]] int local_rank() const override { return local_rank_; }
  [[nodiscard]] int local_count() const override { return local_count_; }

  void add(std::span<std::int64_t> values) override { reduce(values, MPI_SUM); }
  void raise(std::span<std::int64_t> values) override { reduce(values, MPI_MAX); }

  void broadcast(std::span<std::byte> bytes) override {
    require_all();
    in_pieces(bytes, [&](std::size_t first, int size) {
      MPI_Ibcast(&bytes[first], size, MPI_BYTE, 0, MPI_COMM_WORLD, &request_);
      wait(false);
    });
  }

  void gather(std::span<const std::byte> own, std::byte* all) override {
    require_all();
    in_pieces(own, [&](std::size_t first, int size) {
      // A rank's piece lands a whole array after that of the rank before.
      MPI_Datatype piece = MPI_DATATYPE_NULL;
      MPI_Datatype spaced = MPI_DATATYPE_NULL;
      MPI_Type_contiguous(size, MPI_BYTE, &piece);
      MPI_Type_create_resized(piece, 0, static_cast<MPI_Aint>(own.size()), &spaced);
      MPI_Type_commit(&spaced);
      MPI_Igather(&own[first], size, MPI_BYTE, rank_ == 0 ? all + first : nullptr, 1, spaced, 0,
                  MPI_COMM_WORLD, &request_);
      wait(false);
      MPI_Type_free(&spaced);
      MPI_Type_free(&piece);
    });
  }

  std::optional<Failure> conclude(int exit_code) override {
    call_roll(exit_code);
    return failure_;
  }

  void finish() override {
    MPI_Ibarrier(MPI_COMM_WORLD, &request_);
    wait(true);
    MPI_Finalize();
  }

 private:
  void reduce(std::span<std::int64_t> values, MPI_Op operation) {
    require_all();
    in_pieces(values, [&](std::size_t first, int size) {
      MPI_Iallreduce(MPI_IN_PLACE, &values[first], size, MPI_INT64_T, operation, MPI_COMM_WORLD, &request_);
      wait(false);
    });
  }

  void call_roll(int exit_code) {
    constexpr int exit_codes = 256;
    if (failure_) return;
    int lowest = exit_code == 0 ? INT_MAX : rank_ * exit_codes + exit_code;
    MPI_Iallreduce(MPI_IN_PLACE, &lowest, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD, &request_);
    wait(true);
    if (lowest != INT_MAX) failure_ = Failure{lowest / exit_codes, lowest % exit_codes};
  }

  void require_all() {
    call_roll(0);
    if (failure_) throw Cancelled("another rank has failed");
  }

  /// MPI's blocking calls would spin, and be deaf to signals. Data moves only while it is tested for, so the
  /// thread sleeps only when it `awaits_ranks` that are still at work.
  void wait(bool awaits_ranks) {
    using namespace std::chrono_literals;
    const auto patience = std::chrono::steady_clock::now() + 200us;
    for (int is_done = 0;;) {
      MPI_Test(&request_, &is_done, MPI_STATUS_IGNORE);
      if (is_done != 0) return;
      poll_();
      if (awaits_ranks && std::chrono::steady_clock::now() > patience) {
        std::this_thread::sleep_for(100us);
      } else {
        std::this_thread::yield();
      }
    }
  }

  void (*poll_)();
  int rank_ = 0;
  int count_ = 1;
  int local_rank_ = 0;
  int local_count_ = 1;
  MPI_Request request_ = MPI_REQUEST_NULL;
  std::optional<Failure> failure_;
};

}  // namespace
}  // namespace nearcode::cli

nearcode::cli::World* nearcode_start_mpi(void (*poll)()) {
  static nearcode::cli::MpiWorld world(poll);
  return &world;
}
