"""Drops the sentences that nearly repeat an earlier one, saves an index of the rest, and searches it.

usage: deduplicate.py EMBEDDINGS TEXTS INDEX, where TEXTS has a line for each row of EMBEDDINGS
"""

import sys
from pathlib import Path

import nearcode

embeddings_file, texts_file, index_file = sys.argv[1:]
embeddings = nearcode.read(embeddings_file)
texts = Path(texts_file).read_text(encoding="utf-8").split("\n")

index = nearcode.Index(embeddings, metric="cosine")  # a row's id is its line, and stays so
earlier, later, _ = index.near_duplicates(min_similarity=0.95)
for kept, dropped in zip(earlier[:3], later[:3], strict=True):
    print(f"{texts[dropped]!r} repeats {texts[kept]!r}")
print(f"{index.remove(later)} of {len(embeddings)} dropped")
index.save(index_file)

distances, ids = nearcode.load(index_file).search(embeddings[0], k=3)
for distance, row in zip(distances, ids, strict=True):
    print(f"{1 - distance:.2f} {texts[row]}")
