import numpy as np
import pytest
from numpy.exceptions import RankWarning

import nearcode
from frameworks import ON_CPU, ON_GPU
from support import DEVICES, QUERIES, ROWS, needs_gpu

SQUARES = ((QUERIES[:, None] - ROWS) ** 2).sum(2)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.parametrize("device", DEVICES)
def test_pairwise_shapes_and_types(device):
    matrix = nearcode.pairwise(QUERIES, ROWS, device=device)
    np.testing.assert_array_equal(matrix, SQUARES, strict=True)
    assert nearcode.pairwise(QUERIES.tolist(), ROWS, device=device).dtype == np.float64
    assert nearcode.pairwise(QUERIES, ROWS, device=device, distance_type="float64").dtype == np.float64
    np.testing.assert_array_equal(np.diag(nearcode.pairwise(ROWS / 7, metric="cosine", device=device)), 0)
    stack = QUERIES.reshape(4, 5, 12)
    np.testing.assert_array_equal(nearcode.pairwise(stack, ROWS, device=device), SQUARES.reshape(4, 5, 300))
    turned = nearcode.pairwise(ROWS[None], stack, device=device)
    np.testing.assert_array_equal(turned, SQUARES.reshape(4, 5, 300).mT)
    assert nearcode.pairwise(QUERIES[:0], ROWS, device=device).shape == (0, 300)
    assert nearcode.pairwise(ROWS, stack[:0], device=device).shape == (0, 300, 5)


@pytest.mark.parametrize("device", DEVICES)
def test_squares_and_cubes_of_a_stack(device):
    stack = normal(5, 70, 70)
    squares = nearcode.pairwise(stack, stack.mT, "inner_product", device)
    cubes = nearcode.pairwise(squares, stack.mT, "inner_product", device)
    np.testing.assert_allclose(cubes, np.linalg.matrix_power(stack, 3), rtol=0, atol=1e-11)


@needs_gpu
def test_a_product_three_times_its_budget():
    a, b = normal(4000, 4000), normal(4000, 4000, seed=1)
    product = nearcode.pairwise(a, b.T, "inner_product", "cuda", memory="128M")
    np.testing.assert_allclose(product, a @ b, rtol=0, atol=1e-11)


def test_out_may_be_a_file(tmp_path):
    out = np.lib.format.open_memmap(tmp_path / "matrix.npy", "w+", np.float32, (20, 300))
    assert nearcode.pairwise(QUERIES, ROWS, out=out) is out
    out.flush()
    np.testing.assert_array_equal(np.load(tmp_path / "matrix.npy"), SQUARES)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"b": ROWS[0]}, ValueError, r"the shape of b is \(12,\)"),
        ({"b": ROWS[:, :5]}, ValueError, "dimension 12 but b has dimension 5"),
        ({"metric": "l2"}, ValueError, "sqeuclidean"),
        ({"distance_type": "float16"}, ValueError, "distance_type is 'float16'"),
        ({"out": np.empty((20, 21))}, ValueError, r"expected \(20, 20\)"),
        ({"out": np.empty((20, 20)).T}, ValueError, "contiguous"),
        ({"out": np.empty((20, 20), np.float16)}, ValueError, "float32 or float64"),
        ({"out": np.empty((20, 20)), "distance_type": "float32"}, ValueError, "out is float64"),
        ({"out": np.broadcast_to(0.0, (20, 20))}, TypeError, "writable"),
    ],
)
def test_pairwise_refuses(arguments, error, message):
    with pytest.raises(error, match=message):
        nearcode.pairwise(QUERIES, **arguments)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", [(200, 300, 3), (8, 2000, 32), (20, 9, 9), (20, 5, 40), (4, 150, 100)])
def test_fits_match_numpy(device, shape):
    x, y = normal(*shape), normal(*shape[:2], 2, seed=1)
    x[1, :, 2] = x[1, :, 0]
    x[2, :, 1] = 0
    x[3] *= np.logspace(0, -5, shape[2])
    beta, ranks = nearcode.least_squares(x, y, device, return_ranks=True)
    for model in range(len(x)):
        right, _, rank, _ = np.linalg.lstsq(x[model], y[model])
        assert ranks[model] == rank
        assert np.linalg.norm(beta[model] - right) <= 1e-9 * np.linalg.norm(right)


def test_fit_shapes_and_the_warning():
    x, y = normal(4, 10, 3), normal(4, 10, seed=1)
    beta = nearcode.least_squares(x, y)
    assert beta.shape == (4, 3)
    np.testing.assert_array_equal(nearcode.least_squares(x[1], y[1]), beta[1])
    np.testing.assert_array_equal(nearcode.least_squares(x[1], y[1, :, None]), beta[1, :, None])
    assert nearcode.least_squares(x[:0], y[:0]).shape == (0, 3)
    assert nearcode.least_squares(x[0], y[0], cutoff=0.999, return_ranks=True)[1] == 1
    x[2, :, 0] = 0
    with pytest.warns(RankWarning, match="1 of the models"):
        nearcode.least_squares(x, y)
    with pytest.raises(ValueError, match=r"that of y is \(4, 9\)"):
        nearcode.least_squares(x, y[:, 1:])
    y[3, 6] = np.inf
    with pytest.raises(ValueError, match="row 6 of y in model 3"):
        nearcode.least_squares(x, y)


@pytest.mark.parametrize("framework", ON_CPU + ON_GPU, indirect=True)
def test_results_are_of_the_framework(framework):
    queries = framework.array(QUERIES)
    for rows in ROWS, framework.array(ROWS, "bfloat16"):
        matrix = nearcode.pairwise(queries, rows)
        assert type(matrix) is type(queries)
        np.testing.assert_array_equal(framework.numpy(matrix), SQUARES)
    x = ROWS.reshape(5, 60, 12)
    beta, ranks = nearcode.least_squares(framework.array(x), framework.array(x.sum(2)), return_ranks=True)
    assert type(beta) is type(queries)
    np.testing.assert_allclose(framework.numpy(beta), np.ones((5, 12)), rtol=1e-12)
    np.testing.assert_array_equal(framework.numpy(ranks), 12)
