// What is measured. main.cpp chooses the shapes, devices and routes.
#pragma once

#include <benchmark/benchmark.h>

#include "bench/workload.hpp"

namespace nearcode::bench {

/// Makes an index, with its copy of the rows, and drops it.
void build(benchmark::State& state, const Workload& workload, Route route);

/// A warm search of all the queries.
void search(benchmark::State& state, const Workload& workload, Route route);

/// The same search with a wait around each stage. A counter for each has its milliseconds, over all passes.
void stages(benchmark::State& state, const Workload& workload, Route route);

/// Each of the benchmark's threads sends one query at a time to an index on the CPU that they share. A call
/// computes on at most `threads_a_call`; 0 is every core.
void callers(benchmark::State& state, const Shape& shape, int threads_a_call);

/// Adds and runs a benchmark of every feature, on the data that features.py has put in `folder`.
void run_features(const std::filesystem::path& folder);

}  // namespace nearcode::bench
