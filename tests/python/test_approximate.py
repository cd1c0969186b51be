"""Indexes with lists or a codec. tests/live/ checks their answers and their tuning in depth."""

import pickle

import numpy as np
import pytest

import nearcode
from frameworks import ON_CPU, ON_GPU
from support import DEVICES, QUERIES, ROWS, assert_exact


@pytest.mark.parametrize("device", DEVICES)
def test_settings_are_readable_and_saved(device, tmp_path):
    index = nearcode.Index(ROWS, device=device, lists=10, codec="pq3x4", seed=5)
    assert (index.lists, index.codec.spec, index.centroids.shape) == (10, "pq3x4", (10, 12))
    tuning = index.tune(QUERIES, recall=0.9, k=5)
    assert tuning == index.tuning == (index.probes, index.rerank, tuning.recall, 5, False)
    assert tuning.recall >= 0.9
    index.save(tmp_path / "a")
    copies = [nearcode.load(tmp_path / "a", device, borrow=borrow) for borrow in (False, True)]
    nearcode.Index(QUERIES).save(tmp_path / "a")
    for other in (*copies, pickle.loads(pickle.dumps(index))):
        assert other.tuning == tuning
        np.testing.assert_array_equal(other.search(QUERIES), index.search(QUERIES))
        assert_exact(other.search(QUERIES, 7, probes=10, rerank=300), ROWS, QUERIES, 7)


def test_an_exact_index_has_no_settings():
    index = nearcode.Index(ROWS)
    assert (index.lists, index.codec, index.centroids, index.probes, index.rerank) == (0, None, None, 0, 0)
    assert_exact(index.search(QUERIES, probes=None, rerank=None), ROWS, QUERIES, 10)


@pytest.mark.parametrize("framework", ON_CPU + ON_GPU, indirect=True)
def test_arrays_of_any_framework(framework):
    trained = nearcode.Index(ROWS, lists=10, codec="opq3x4")
    rows, queries, centroids = map(framework.array, (ROWS, QUERIES, trained.centroids))
    index = nearcode.Index(rows, lists=centroids, codec=trained.codec)
    assert index.tune(queries) == trained.tune(QUERIES)
    for found, expected in zip(index.search(queries), trained.search(QUERIES), strict=True):
        np.testing.assert_array_equal(framework.numpy(found), expected)


def test_bad_arguments_are_named():
    for options, error, words in [
        ({"lists": 2.5}, TypeError, "lists is 2.5"),
        ({"lists": "many"}, TypeError, "lists is 'many'"),
        ({"lists": 2**70}, ValueError, "lists is 118"),
        ({"lists": [1, 2]}, ValueError, "shape of the centroids"),
        ({"codec": 32}, TypeError, "codec is 32"),
        ({"codec": "hnsw"}, ValueError, "codec is 'hnsw'"),
        ({"lists": 4, "seed": -1}, ValueError, "seed is -1"),
    ]:
        with pytest.raises(error, match=words):
            nearcode.Index(ROWS, **options)
    index = nearcode.Index(ROWS, lists=4)
    with pytest.raises(TypeError, match=r"probes is 1\.5"):
        index.search(QUERIES, probes=1.5)
    with pytest.raises(TypeError, match="nprobe"):
        index.search(QUERIES, nprobe=1)


@pytest.mark.parametrize("device", DEVICES)
def test_tuning_counts_a_tie_with_the_last_neighbour_as_a_hit(device):
    """Small whole numbers tie for some of the queries, but not for all."""
    values = np.random.default_rng(0).integers(9, size=(2200, 12)).astype(np.float32)
    rows, queries = values[:2000], values[2000:]
    nearest = nearcode.search(rows, queries, 6)[0]
    assert 0.1 < (nearest[:, 4] == nearest[:, 5]).mean() < 0.9
    index = nearcode.Index(rows, device=device, lists=20, codec="pq3x4")
    reported = index.tune(queries, recall=0.8, k=5).recall
    assert reported == (index.search(queries, 5)[0] <= nearest[:, 4:5]).mean() < 1
