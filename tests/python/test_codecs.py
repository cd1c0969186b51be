import pickle
from pathlib import Path

import numpy as np
import pytest

import nearcode
from frameworks import ON_CPU, ON_GPU
from support import DEVICES, whole_numbers

ROWS = whole_numbers(400, 10, seed=0)
SPECS = ["pq4x5", "opq4x5", "rq3x5", "sq8", "sq4"]
VERSION_1 = Path(__file__).parents[1] / "file/version-1.codec"


def indices_of(codes, count, bits):
    """As docs/codecs.md unpacks them."""
    each = np.unpackbits(codes, axis=1, bitorder="little")[:, : count * bits].reshape(-1, count, bits)
    return each @ (1 << np.arange(bits))


@pytest.mark.parametrize("device", DEVICES)
def test_codebooks_explain_the_codes(device):
    pq, opq, rq, sq = (
        nearcode.train_codec(ROWS, s, device=device) for s in ("pq5x6", "opq5x6", "rq3x6", "sq4")
    )
    runs = ROWS.reshape(-1, 5, 1, 2).astype(np.float64)
    nearest = ((runs - pq.codebooks) ** 2).sum(3).argmin(2)
    np.testing.assert_array_equal(indices_of(pq.encode(ROWS, device), 5, 6), nearest)
    for codec, count, bits, restore in [
        (pq, 5, 6, lambda i: pq.codebooks[np.arange(5), i].reshape(-1, 10)),
        (opq, 5, 6, lambda i: opq.codebooks[np.arange(5), i].reshape(-1, 10) @ opq.rotation.T),
        (rq, 3, 6, lambda i: rq.codebooks[np.arange(3), i].sum(1)),
        (sq, 10, 4, lambda i: sq.codebooks[0] + i * sq.codebooks[1]),
    ]:
        codes = codec.encode(ROWS, device)
        assert (codes.dtype, codes.shape) == (np.uint8, (400, codec.code_bytes))
        np.testing.assert_allclose(
            codec.decode(codes, device), restore(indices_of(codes, count, bits)), atol=1e-4
        )
    codes = rq.encode(ROWS, device)
    np.testing.assert_array_equal(
        rq.decode(codes[:, :1], device, stages=1), rq.codebooks[0, codes[:, 0] & 63]
    )


@pytest.mark.parametrize("spec", SPECS)
def test_a_codec_survives_saving_pickling_and_rebuilding(spec, tmp_path):
    codec = nearcode.train_codec(ROWS, spec, seed=7, metric="inner_product", beam=3)
    codec.save(tmp_path / "codec")
    settings = {name: getattr(codec, name) for name in ("rotation", "dimension", "beam", "parallel_weight")}
    rebuilt = nearcode.Codec(spec, codec.codebooks.tolist(), **settings)
    for copy in (nearcode.load(tmp_path / "codec"), pickle.loads(pickle.dumps(codec)), rebuilt):
        assert repr(copy) == f"<nearcode.Codec {spec}, from dimension 10 to {codec.code_bytes} bytes>"
        assert (copy.beam, copy.parallel_weight > 1) == (3, "pq" in spec)
        np.testing.assert_array_equal(copy.encode(ROWS), codec.encode(ROWS))


def test_a_file_of_version_1_still_loads(tmp_path):
    codec = nearcode.load(VERSION_1)
    assert (codec.spec, codec.dimension, codec.parallel_weight) == ("opq2x2", 3, 1.5)
    assert codec.encode([[0, 2, 30], [6, 7, 20]]).tolist() == [[0b1100], [0b1011]]
    assert codec.decode([[0b1100], [0b1011]]).tolist() == [[0, 1, 30], [6, 7, 20]]
    whole = VERSION_1.read_bytes()
    for damaged in (b"", whole[:7], whole[: len(whole) // 2], whole[:-1], whole[:130] + b"!" + whole[131:]):
        (tmp_path / "damaged").write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            nearcode.load(tmp_path / "damaged")


def test_codebooks_are_read_only_and_outlive_their_codec():
    given = whole_numbers(8, 3, seed=1).reshape(2, 4, 3)
    codebooks = nearcode.Codec("pq2x2", given).codebooks
    others = [nearcode.Codec("pq2x2", 0 * given) for _ in range(10)]
    np.testing.assert_array_equal(codebooks, given)
    assert others[0].rotation is None
    with pytest.raises(ValueError, match="read-only"):
        codebooks[0] = 0


def test_one_vector_and_none():
    codec = nearcode.train_codec(ROWS.astype(np.uint8), "pq4x5")
    codes = codec.encode(ROWS)
    np.testing.assert_array_equal(codec.encode(ROWS[3].tolist()), codes[3])
    np.testing.assert_array_equal(codec.decode(codes[3].tolist()), codec.decode(codes)[3])
    np.testing.assert_array_equal(codec.decode(np.asfortranarray(codes)), codec.decode(codes))
    assert codec.encode([]).shape == (0, 3)
    assert codec.decode([]).shape == (0, 10)


@pytest.mark.parametrize("framework", ON_CPU + ON_GPU, indirect=True)
def test_results_are_of_the_input_framework(framework):
    rows = framework.array(ROWS, "float16")
    codec, plain = nearcode.train_codec(rows, "pq4x5"), nearcode.train_codec(ROWS, "pq4x5", device="cpu")
    codes = codec.encode(rows)
    restored = codec.decode(codes)
    assert type(codes) is type(restored) is type(rows)
    assert codes.device == restored.device == rows.device
    np.testing.assert_array_equal(framework.numpy(codes), plain.encode(ROWS, "cpu"))
    np.testing.assert_array_equal(framework.numpy(restored), plain.decode(plain.encode(ROWS, "cpu"), "cpu"))


def test_score_aware_codes_find_more_of_the_largest_products():
    random = np.random.default_rng(2)
    rows = (
        random.standard_normal((6000, 32)) + random.standard_normal((30, 32))[random.integers(30, size=6000)]
    )
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    base, queries = rows[:5000], rows[5000:]
    best = nearcode.search(base, queries, 1, "inner_product")[1]

    def recall(metric):
        codec = nearcode.train_codec(base, "pq16x4", metric=metric)
        found = nearcode.search(codec.decode(codec.encode(base)), queries, 2, "inner_product")[1]
        return (found == best).sum() / len(queries)

    assert recall("inner_product") > recall("sqeuclidean") + 0.03


def test_mistakes_are_named():
    codec = nearcode.train_codec(ROWS, "rq2x3")
    for call, message in [
        (lambda: nearcode.train_codec(ROWS, "pq"), "the codec is 'pq'"),
        (lambda: nearcode.train_codec(ROWS[0], "pq2"), r"shape of the vectors is \(10,\)"),
        (lambda: nearcode.train_codec([], "pq2"), "no vectors"),
        (lambda: nearcode.train_codec(ROWS, "pq2", seed=-1), "seed is -1"),
        (lambda: nearcode.train_codec(ROWS, "pq2", sample=0), "sample is 0"),
        (lambda: nearcode.train_codec(ROWS, "rq2", beam=2**40), "beam is"),
        (lambda: nearcode.train_codec(ROWS, "pq2", parallel_weight=0), "parallel_weight is 0"),
        (lambda: nearcode.Codec("pq2x2", np.zeros((4, 2, 3))), r"is \(4, 2, 3\); expected \(2, 4, 6\)"),
        (lambda: nearcode.Codec("opq2x2", np.zeros((2, 4, 3))), "no rotation"),
        (lambda: nearcode.Codec("pq1x1", [[[0], [1e39]]]), "value 1 of the codebooks"),
        (lambda: codec.encode(ROWS[:, :9]), "dimension 9 but the codec has dimension 10"),
        (lambda: codec.encode(ROWS[None]), r"shape of the vectors is \(1, 400, 10\)"),
        (lambda: codec.decode([[256]]), "hold 256"),
        (lambda: codec.decode([[1, 2]]), "2 bytes each; expected 1"),
        (lambda: codec.decode([[1]], stages=0), "stages is 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
