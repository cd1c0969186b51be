"""Every argument that has a default is refused by its name, whatever nonsense it is given."""

import functools
import inspect
import re

import pytest

import nearcode
from nearcode._files import ReadOptions
from nearcode._index import Filter, Options
from support import QUERIES, ROWS

INDEX = nearcode.Index(ROWS, "cosine", "cpu", lists=4, codec="sq8")
CODEC = nearcode.train_codec(ROWS, "rq2x2")
# Each call with arguments that it accepts, and the keywords that its signature does not spell out.
CALLS = [
    (nearcode.Index, [ROWS], ()),
    (INDEX.search, [QUERIES], Options.__annotations__),
    (INDEX.search_self, [], ()),
    (INDEX.snapshot().tune, [QUERIES], ()),
    (functools.partial(INDEX.range_search, radius=0.1), [QUERIES], Filter.__annotations__),
    (functools.partial(INDEX.near_duplicates, min_similarity=0.99), [], ()),
    (INDEX.snapshot().add, [QUERIES], ()),
    (INDEX.save, [], ["path"]),
    (nearcode.load, ["saved.index"], ()),
    (nearcode.search, [ROWS, QUERIES], ()),
    (nearcode.search_self, [ROWS], ()),
    (functools.partial(nearcode.explain, rows=9, dimension=2, queries=1), [], ()),
    (nearcode.kmeans, [ROWS, 2], ()),
    (nearcode.assign, [ROWS, QUERIES], ()),
    (nearcode.train_codec, [ROWS, "pq2x2"], ()),
    (nearcode.Codec, ["rq2x2", CODEC.codebooks], ()),
    (CODEC.encode, [ROWS], ()),
    (CODEC.decode, [CODEC.encode(ROWS)], ()),
    (CODEC.save, [], ["path"]),
    (nearcode.pairwise, [QUERIES], ()),
    (nearcode.least_squares, [ROWS[:, 1:], ROWS[:, 0]], ()),
    (nearcode.read, ["rows.csv"], ReadOptions.__annotations__),
    (nearcode.write, ["written.csv", QUERIES], ()),
]
WORDS = {"deny": "denied ids", "label_columns": "label.column"}


@pytest.mark.parametrize(
    ("call", "given", "more"), CALLS, ids=[getattr(call, "func", call).__qualname__ for call, _, _ in CALLS]
)
def test_a_refusal_names_the_argument(call, given, more, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    INDEX.save("saved.index")
    nearcode.write("rows.csv", QUERIES)
    parameters = inspect.signature(call).parameters.values()
    unnamed = []
    for name in [*(p.name for p in parameters if p.default is not p.empty), *more]:
        for value in [object(), 10**400] + ([] if name in ("path", "labels", "label_columns") else ["x"]):
            with pytest.raises((TypeError, ValueError)) as refusal:
                call(*given, **{name: value})
            message = str(refusal.value)
            if not re.search(rf"\b{WORDS.get(name, name)}", message) or "incompatible" in message:
                unnamed.append((name, message[:200]))
    assert not unnamed
