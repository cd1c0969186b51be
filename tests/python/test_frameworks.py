import numpy as np
import pytest

import nearcode
from frameworks import ON_CPU, ON_GPU, CuPy, Jax, Torch
from support import DEVICES, QUERIES, ROWS, assert_exact, needs_gpu

everywhere = pytest.mark.parametrize("framework", ON_CPU + ON_GPU, indirect=True)


def assert_like(framework, results, queries, k=5, values=QUERIES):
    assert [(type(part), part.device) for part in results] == [(type(queries), queries.device)] * 2
    assert_exact(map(framework.numpy, results), ROWS, values, k)


@everywhere
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "int8", "uint8"])
def test_results_are_of_the_queries_kind(framework, dtype):
    rows, queries = framework.array(ROWS, dtype), framework.array(QUERIES, dtype)
    assert_like(framework, nearcode.Index(rows).search(queries, 5), queries)
    assert_like(framework, nearcode.search(rows, queries, 5), queries)


@everywhere
@pytest.mark.parametrize("device", DEVICES)
def test_arrays_and_index_may_be_on_different_devices(framework, device):
    queries = framework.array(QUERIES)
    assert_like(framework, nearcode.Index(ROWS, device=device).search(queries, 5), queries)
    assert_exact(nearcode.search(framework.array(ROWS), QUERIES, 5, device=device), ROWS, QUERIES, 5)


@everywhere
def test_strides_single_vectors_and_no_queries(framework):
    index = nearcode.Index(framework.array(ROWS.T.copy()).T, borrow=True)
    queries = framework.array(np.repeat(QUERIES, 2, axis=1))[:, ::2]
    assert_like(framework, index.search(queries, 5), queries)
    assert_like(framework, [part[None] for part in index.search(queries[2], 5)], queries, values=QUERIES[2:3])
    assert [tuple(part.shape) for part in index.search(queries[:0], 5)] == [(0, 5), (0, 5)]


@everywhere
def test_float64_distances(framework):
    distances, ids = nearcode.search(ROWS, framework.array(QUERIES), 5, "euclidean", distance_type="float64")
    assert framework.numpy(distances).dtype == np.float64
    assert_exact(map(framework.numpy, (distances, ids)), ROWS, QUERIES, 5, "euclidean")


@everywhere
def test_later_searches_leave_earlier_results_alone(framework):
    index, queries = nearcode.Index(ROWS), framework.array(QUERIES)
    first = index.search(queries, 5)
    index.search(framework.array(QUERIES + 50), 5)
    assert_like(framework, first, queries)


@everywhere
def test_other_element_types_are_refused_by_name(framework):
    with pytest.raises(TypeError, match="element type of the queries is int32"):
        nearcode.search(ROWS, framework.array(QUERIES, "int32"))


@pytest.mark.parametrize("device", DEVICES)
def test_torch_parameters_and_lazy_signs(device):
    framework = Torch(device)
    torch = framework.torch
    index = nearcode.Index(torch.nn.Parameter(framework.array(ROWS)), device=torch.device(device))
    queries = framework.array(QUERIES)
    assert_like(framework, index.search(queries.clone().requires_grad_() * 1, 5), queries)
    negated_lazily = torch.complex(queries, -queries).conj().imag
    assert negated_lazily.is_neg()
    assert_like(framework, index.search(negated_lazily, 5), queries)
    with pytest.raises(TypeError, match=r"layout of the queries is torch\.sparse_coo"):
        index.search(queries.to_sparse())


@needs_gpu
def test_torch_pinned_memory():
    framework = Torch("cpu")
    queries = framework.array(QUERIES).pin_memory()
    assert_like(framework, nearcode.Index(ROWS, device="cuda").search(queries, 5), queries)


@needs_gpu
def test_cupy_negative_strides():
    framework = CuPy("cuda")
    rows, queries = (framework.array(values[::-1, ::-1].copy())[::-1, ::-1] for values in (ROWS, QUERIES))
    assert_like(framework, nearcode.search(rows, queries, 5), queries)


def test_jax_ids_follow_its_integer_width_and_tracing_is_refused():
    framework = Jax("cpu")
    index, queries = nearcode.Index(ROWS), framework.array(QUERIES)
    assert index.search(queries)[1].dtype == np.int32
    with framework.jax.enable_x64(True):
        assert index.search(queries)[1].dtype == np.int64
    with pytest.raises(TypeError, match="outside jit"):
        framework.jax.jit(index.search)(queries)
