"""Whole matrices of distances or products, and batches of linear fits."""

import warnings

from numpy.exceptions import RankWarning

from nearcode import _core
from nearcode._contexts import context_for
from nearcode._frameworks import common_stream, framework_of, framework_of_out
from nearcode._scalars import _flag, _real
from nearcode._search import Array, DistanceType, Metric


def pairwise(
    a: Array,
    b: Array | None = None,
    metric: Metric = "sqeuclidean",
    device: str = "auto",
    *,
    distance_type: DistanceType | None = None,
    out: Array | None = None,
    memory: int | str | None = None,
    threads: int = 0,
) -> Array:
    """The metric of every row of `a` with every row of `b`, of the framework of `a` and on its device.

    Args:
        a, b: matrices, or stacks of as many matrices; one matrix is paired with each of a stack. Without `b`,
            `a` is compared with itself.
        metric: `inner_product` gives the product of `a` and the transpose of `b`.
        distance_type: of the result. By default float64 if `a` or `b` is, and else float32.
        out: a contiguous array to fill and return, on any device. A memory map puts the result in a file.
        device, memory, threads: as for `Index`.
    """
    context = context_for(device, threads, memory)
    of_a = framework_of(a)
    a = of_a.accept(a, "array a")
    of_b = of_a if b is None else framework_of(b)
    b = a if b is None else of_b.accept(b, "array b")
    for name, array in ("a", a), ("b", b):
        if array.ndim not in (2, 3):
            raise ValueError(
                f"the shape of {name} is {tuple(array.shape)}; "
                "expected (rows, dimension) or (sets, rows, dimension)"
            )
    sets = b.shape[:-2] if b.ndim == 3 and (a.ndim == 2 or a.shape[0] == 1) else a.shape[:-2]
    shape = (*sets, a.shape[-2], b.shape[-2])
    stream = common_stream(of_b, b, of_a.stream(a))
    if distance_type not in (None, "float32", "float64"):
        raise ValueError(f"distance_type is {distance_type!r}; expected 'float32' or 'float64'")
    if out is None:
        of_out = of_a
        usual = "float64" if 8 in (a.dtype.itemsize, b.dtype.itemsize) else "float32"
        out = of_a.empty(a, shape, distance_type or usual)
    else:
        of_out = framework_of_out(out)
        _check_out(out, shape, distance_type)
        stream = common_stream(of_out, out, stream)
    _core.pairwise(context, of_a.export(a), of_b.export(b), of_out.export(out), str(metric), stream or 0)
    return out


def least_squares(
    x: Array,
    y: Array,
    device: str = "auto",
    *,
    cutoff: float | None = None,
    return_ranks: bool = False,
    memory: int | str | None = None,
    threads: int = 0,
) -> Array:
    """The float64 `beta` that fits `x @ beta` to `y` for each model, of the framework and device of `x`.

    A model whose rank is below the number of features gets its shortest solution. Unless the ranks are
    asked for, a `numpy.exceptions.RankWarning` says that there are such models.

    Args:
        x: (models, samples, features), or (samples, features) for one model.
        y: (models, samples), which gives (models, features); or (models, samples, targets), which gives
            (models, features, targets). Without the first axis for one model.
        cutoff: singular values up to this share of a model's largest count as zero, as with NumPy's `rcond`.
        return_ranks: return the coefficients and each model's rank.
        device, memory, threads: as for `Index`.
    """
    context = context_for(device, threads, memory)
    cutoff = None if cutoff is None else _real("cutoff", cutoff)
    return_ranks = _flag("return_ranks", return_ranks)
    of_x, of_y = framework_of(x), framework_of(y)
    x, y = of_x.accept(x, "array x"), of_y.accept(y, "array y")
    if x.ndim not in (2, 3) or y.ndim > x.ndim or tuple(y.shape[: x.ndim - 1]) != tuple(x.shape[:-1]):
        raise ValueError(
            f"the shape of x is {tuple(x.shape)} and that of y is {tuple(y.shape)}; "
            "expected (models, samples, features) and (models, samples) or (models, samples, targets)"
        )
    has_targets = y.ndim == x.ndim
    y = y if has_targets else y[..., None]
    models = tuple(x.shape[:-2])
    targets = (y.shape[-1],) if has_targets else ()
    coefficients = of_x.empty(x, (*models, x.shape[-1], *targets), "float64")
    ranks = of_x.empty(x, models or (1,), "int64")
    stream = common_stream(of_y, y, of_x.stream(x)) or 0
    export = of_x.export
    deficient = _core.least_squares(
        context, export(x), of_y.export(y), export(coefficients), export(ranks), cutoff, stream
    )
    if return_ranks:
        return coefficients, of_x.native_ids(ranks) if models else int(ranks[0])
    if deficient:
        message = (
            f"{deficient} of the models have a rank below their {x.shape[-1]} features, and get the "
            "shortest of their solutions; return_ranks=True says which"
        )
        warnings.warn(message, RankWarning, stacklevel=2)
    return coefficients


def _check_out(out: Array, shape: tuple[int, ...], distance_type: str | None) -> None:
    if tuple(out.shape) != shape:
        raise ValueError(f"the shape of out is {tuple(out.shape)}; expected {shape}")
    if distance_type is not None and not str(out.dtype).endswith(distance_type):
        raise ValueError(f"the element type of out is {out.dtype}, but distance_type is {distance_type!r}")
