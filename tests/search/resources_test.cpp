// Memory budgets, threads, cancellation and fork.
#include "engine/resources.hpp"

#include <atomic>
#include <cfenv>
#include <thread>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "tests/support/fork.hpp"
#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

class Resources : public RouteTest {
 public:
  /// Builds and searches within `budget`.
  void check_budget(std::size_t budget, std::int64_t k) const {
    const Context limited({.device = device(), .memory_budget = budget});
    const Answer found = search(limited, Index(limited, rows, options()), queries, k);
    EXPECT_TRUE(same(found, oracle(rows, queries, k))) << "budget " << budget;
    EXPECT_LE(limited.peak_memory(device()), budget);
    EXPECT_GT(limited.peak_memory(device()), 0);
  }

  /// Starts with far too little, and takes the total that each refusal asks for until there is none.
  [[nodiscard]] std::size_t least_budget(std::int64_t k) const {
    std::size_t budget = 16;
    for (int refusals = 0; refusals < 8; ++refusals) {
      try {
        check_budget(budget, k);
        EXPECT_GT(refusals, 0);
        return budget;
      } catch (const OutOfMemory& error) {
        const std::string message = error.what();
        EXPECT_TRUE(mentions(message, {"budget of " + std::to_string(budget) + " bytes", "needs"}));
        budget = std::stoull(message.substr(message.rfind(", ") + 2));
      }
    }
    ADD_FAILURE() << "still refused at " << budget << " bytes";
    return budget;
  }

  const Table& rows = normal(5000, 40, 1);
  const Table& queries = normal(70, 40, 2);
};

TEST_P(Resources, ARefusalSaysHowMuchIsNeededAndAnyBudgetFromThereGivesTheSameBits) {
  for (const std::int64_t k : {1, 50}) {
    const std::size_t least = least_budget(k);
    for (const std::size_t more : {50'000, 1'000'000}) check_budget(least + more, k);
  }
}

TEST_P(Resources, LaterPassesStayWithinTheBudget) {
  constexpr std::size_t budget = 8U << 20U;
  const Table copies(30'000, 8, [&](auto row, auto column) { return rows.at(row % 2, column); });
  const Table& near_copies = normal(100, 8, 2);
  const Context limited({.device = device(), .memory_budget = budget});
  EXPECT_TRUE(same(search(limited, Index(limited, copies, options()), near_copies, 10),
                   oracle(copies, near_copies, 10)));
  EXPECT_LE(limited.peak_memory(device()), budget);
}

TEST_P(Resources, AnyThreadCountGivesTheSameBits) {
  for (const int threads : {1, 3, 19}) {
    const Context threaded({.device = device(), .threads = threads});
    const Index index(threaded, rows, options());
    for (const std::int64_t count : {1, 70}) {
      for (const std::int64_t k : {1, 50}) {
        EXPECT_TRUE(same(search(threaded, index, queries.view().slice(0, count), k),
                         oracle(rows, queries, k).first(count, k)))
            << threads << " threads";
      }
    }
  }
}

TEST_P(Resources, AnIndexOutlivesItsContext) {
  const Index index(Context({.device = device(), .threads = 1}), rows, options());
  EXPECT_TRUE(same(search(context(), index, queries, 50), oracle(rows, queries, 50)));
}

TEST_P(Resources, ACancelledSearchThrowsAndTheNextOneWorks) {
  const Index index(context(), rows, options());
  std::atomic<bool> stop = true;
  const Context stoppable = context().with_cancellation([&] { return stop.load(); });
  EXPECT_TRUE(throws<Cancelled>([&] { search(stoppable, index, queries, 50); }));
  EXPECT_TRUE(same(search(context(), index, queries, 50), oracle(rows, queries, 50)));
  stop = false;
  EXPECT_TRUE(same(search(stoppable, index, queries, 50), oracle(rows, queries, 50)));
}

TEST_P(Resources, CancellationAtAnyStepGivesTheMemoryBack) {
  const Context limited({.device = device(), .memory_budget = least_budget(50)});
  const Index index(limited, rows, options());
  std::atomic<int> polls = 0;
  search(limited.with_cancellation([&] { return ++polls < 0; }), index, queries, 50);
  for (const int allowed : {0, polls / 2, polls - 1}) {
    polls = 0;
    const Context stoppable = limited.with_cancellation([&] { return ++polls > allowed; });
    EXPECT_TRUE(throws<Cancelled>([&] { search(stoppable, index, queries, 50); })) << allowed << " polls";
  }
  EXPECT_TRUE(same(search(limited, index, queries, 50), oracle(rows, queries, 50)));
}

TEST_P(Resources, TheCallersFloatingPointModeChangesNothingAndIsKept) {
  // Most of these values are subnormal.
  const Table small(
      3000, 40, [&](auto row, auto column) { return 3e-5 * rows.at(row, column); }, ElementType::float16);
  const Answer& expected = oracle(small, queries, 5, Metric::cosine);
  std::jthread([&] {
    std::fesetround(FE_UPWARD);
#ifdef __x86_64__
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
#endif
    const Context own({.device = device(), .threads = 2});
    EXPECT_TRUE(same(search(own, Index(own, small, options(Metric::cosine)), queries, 5), expected));
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
  }).join();
}

class ManyThreads : public Resources {
 public:
  /// Eight threads search one index at once, each with its own k and queries.
  void check(const Context& shared, int rounds) const {
    const Index index(shared, rows, options());
    const Answer& expected = oracle(rows, queries, 50);
    std::vector<std::jthread> threads(8);
    for (int thread = 0; thread < 8; ++thread) {
      threads[thread] = std::jthread([&, thread] {
        const Answer own = expected.first(8 - thread, 1 + 7 * thread);
        for (int round = 0; round < rounds; ++round) {
          ASSERT_TRUE(same(search(shared, index, queries.view().slice(0, own.queries), own.k), own));
        }
      });
    }
  }
};

TEST_P(ManyThreads, SearchOneIndex) { check(context(), 10); }

TEST_P(ManyThreads, LargeCountOfSearches) { check(context(), 200); }

TEST_P(ManyThreads, TakeTurnsWhenTheBudgetHoldsOneSearch) {
  const std::size_t budget = std::max(least_budget(1), least_budget(50)) + 100'000;
  const Context limited({.device = device(), .memory_budget = budget});
  check(limited, 5);
  EXPECT_LE(limited.peak_memory(device()), budget);
}

TEST_P(ManyThreads, BuildAnIndexBesideASearch) {
  const Context limited({.device = device(), .memory_budget = 4 * least_budget(50)});
  const Index index(limited, rows, options());
  const Answer& expected = oracle(rows, queries, 50);
  const std::jthread searching([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) search(limited, index, rows.view().slice(0, 500), 50);
  });
  for (int round = 0; round < 5; ++round) {
    EXPECT_TRUE(same(search(limited, Index(limited, rows, options()), queries, 50), expected));
  }
}

class CpuResources : public Resources {};

TEST_P(CpuResources, SearchWorksAfterFork) {
  const Context threaded({.device = device(), .threads = 3});
  const Index index(threaded, rows, options());
  const Answer& expected = oracle(rows, queries, 50);
  ASSERT_TRUE(same(search(threaded, index, queries, 50), expected));
  expect_in_forked_child([&] {
    return same(search(threaded, index, queries, 50), expected) &&
           same(search(threaded, Index(threaded, rows, options()), queries, 50), expected);
  });
}

TEST_P(CpuResources, SearchWorksAfterAForkInTheMiddleOfAnother) {
  const Context limited({.device = device(), .memory_budget = least_budget(50)});
  const Index index(limited, rows, options());
  const Answer& expected = oracle(rows, queries, 50);
  const Context forking = limited.with_cancellation([&] {  // the search holds the whole budget by now
    expect_in_forked_child([&] { return same(search(limited, index, queries, 50), expected); });
    return true;
  });
  EXPECT_TRUE(throws<Cancelled>([&] { search(forking, index, queries, 50); }));
}

TEST_P(CpuResources, BorrowedRowsAreNotCopied) {
  const auto peak = [&](bool borrow) {
    const Context own({.device = device()});
    IndexOptions chosen = options();
    chosen.borrow = borrow;
    EXPECT_TRUE(same(search(own, Index(own, rows, chosen), queries, 50), oracle(rows, queries, 50)));
    return own.resources().host_memory->peak();
  };
  EXPECT_GE(peak(false), peak(true) + rows.rows() * rows.dimension() * sizeof(float));
}

NEARCODE_ON_EVERY_ROUTE(Resources);
NEARCODE_ON_EVERY_ROUTE(ManyThreads);
NEARCODE_ON_ROUTES(Cpu, CpuResources, cpu_routes());

}  // namespace
}  // namespace nearcode::tests
