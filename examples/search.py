"""Finds the rows nearest to a few queries."""

import numpy as np

import nearcode

rows = np.random.default_rng(0).standard_normal((10_000, 64), dtype=np.float32)
queries = rows[[7, 42]] + 0.01

index = nearcode.Index(rows, metric="euclidean")
distances, ids = index.search(queries, k=3)
for query in range(len(queries)):
    print(f"query {query}: row {ids[query, 0]} at {distances[query, 0]:.2f}")
