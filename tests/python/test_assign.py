import re
from pathlib import Path

import numpy as np
import pytest

import nearcode
from frameworks import ON_CPU, ON_GPU
from support import needs_gpu, run_python, whole_numbers

CODEBOOKS = whole_numbers(3 * 200, 16, seed=1).reshape(3, 200, 16)
X = whole_numbers(3 * 500, 16, seed=2).reshape(3, 500, 16)


def nearest(codebooks, x):
    """Exact, since the values are small whole numbers."""
    differences = x[..., :, None, :].astype(np.float64) - codebooks[..., None, :, :]
    return np.square(differences).sum(-1).argmin(-1)


@pytest.mark.parametrize("codebooks", [CODEBOOKS, CODEBOOKS[1], CODEBOOKS[:, ::-1]])
@pytest.mark.parametrize("x", [X, X[2], X[:, :0], X[:, :1]])
def test_either_argument_may_have_heads(codebooks, x):
    codes = nearcode.assign(codebooks, x)
    assert codes.dtype == np.int64
    np.testing.assert_array_equal(codes, nearest(codebooks, x), strict=True)


@pytest.mark.parametrize("framework", ON_CPU + ON_GPU, indirect=True)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_codes_are_of_the_rows_framework(framework, dtype):
    x = framework.array(X, dtype)
    codes = nearcode.assign(framework.array(CODEBOOKS), x)
    assert type(codes) is type(x)
    assert codes.device == x.device
    np.testing.assert_array_equal(framework.numpy(codes), nearest(CODEBOOKS, X))


def test_out_may_be_strided():
    out = np.full((500, 3), -7)
    assert nearcode.assign(CODEBOOKS, X, out=out.T).base is out
    np.testing.assert_array_equal(out.T, nearest(CODEBOOKS, X))


def test_a_row_that_is_not_finite_gets_minus_one():
    x, expected = X.astype(np.float32), nearest(CODEBOOKS, X)
    x[1, 7, 3], expected[1, 7] = np.nan, -1
    np.testing.assert_array_equal(nearcode.assign(CODEBOOKS, x), expected)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": X[:2]}, ValueError, "3 heads but the rows have 2"),
        ({"x": X[..., :5]}, ValueError, "dimension 5"),
        ({"x": X[None]}, ValueError, r"shape of the rows is \(1, 3, 500, 16\)"),
        ({"x": X[0, 0]}, ValueError, r"shape of the rows is \(16,\)"),
        ({"codebooks": CODEBOOKS[:, :0]}, ValueError, "0 codewords"),
        ({"out": np.empty((3, 499), np.int64)}, ValueError, r"\(3, 499\); expected \(3, 500\)"),
        ({"out": np.empty((3, 500), np.int32)}, TypeError, "int32; expected int64"),
        ({"out": np.empty((3, 500), ">i8")}, TypeError, "cannot be filled"),
        ({"out": np.broadcast_to(0, (3, 500))}, TypeError, "cannot be filled"),
        ({"out": [[0] * 500] * 3}, TypeError, "out is a list"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        nearcode.assign(**{"codebooks": CODEBOOKS, "x": X} | arguments)


@needs_gpu
@pytest.mark.parametrize(("count", "width"), [(200, 4), (200, 16), (1024, 16)])  # the last runs as clusters
def test_a_graph_sees_new_codebooks(count, width):
    torch = pytest.importorskip("torch")
    given = whole_numbers(3 * count, width, seed=1).reshape(3, count, width)
    codebooks, x = (torch.tensor(a).float().cuda() for a in (given, X[..., :width]))
    nearcode.clear_cache()  # so that even the first use of the GPU is captured
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        codes = nearcode.assign(codebooks, x)
    for shift in range(3):
        values = np.roll(given, shift, axis=1)
        codebooks.copy_(torch.tensor(values))
        graph.replay()
        np.testing.assert_array_equal(codes.cpu().numpy(), nearest(values, X[..., :width]))


@needs_gpu
def test_it_does_not_wait():
    torch = pytest.importorskip("torch")
    codebooks, x = (torch.tensor(a).float().cuda() for a in (CODEBOOKS, X))
    nearcode.assign(codebooks, x)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.empty(3, 500, dtype=torch.int64, device="cuda")  # a stream's first allocation may wait
        torch.cuda._sleep(1_000_000_000)
        codes = nearcode.assign(codebooks, x)
        assert not stream.query()
        np.testing.assert_array_equal(codes.cpu().numpy(), nearest(CODEBOOKS, X))


def test_the_autoencoder_learns():
    pytest.importorskip("torch")
    output = run_python(Path(__file__).parents[2] / "examples/vq_autoencoder.py")
    errors = [float(error) for error in re.findall(r"error (\S+)", output)]
    assert errors[-1] < errors[0] / 10
