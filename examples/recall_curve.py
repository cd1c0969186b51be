"""Writes the ground truth of a benchmark set, and prints the recall of an index with lists as it probes more.

usage: recall_curve.py BASE QUERIES TRUTH
"""

import math
import sys

import nearcode

base, queries = nearcode.read(sys.argv[1]), nearcode.read(sys.argv[2])
true_distances, true_ids = nearcode.search(base, queries, k=10, distance_type="float64")
nearcode.write(sys.argv[3], true_ids)

index = nearcode.Index(base, lists=math.isqrt(len(base)))
probes, recall = 1, 0.0
while recall < 0.999:
    distances, _ = index.search(queries, k=10, probes=probes, distance_type="float64")
    recall = (distances <= true_distances[:, -1:]).mean()  # by distance, so that a tie is a hit
    print(f"{probes} probes: {recall:.3f}")
    probes *= 2
