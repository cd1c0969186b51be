"""The look-up of codebooks that change at every call."""

from nearcode import _core
from nearcode._contexts import context_for
from nearcode._frameworks import common_stream, framework_of, framework_of_out
from nearcode._search import Array, Metric


def assign(
    codebooks: Array,
    x: Array,
    metric: Metric = "sqeuclidean",
    device: str = "auto",
    *,
    out: Array | None = None,
    threads: int = 0,
) -> Array:
    """The nearest codeword of each row of `x`, exactly, as int64; -1 for a row that is not finite.

    With arrays on a GPU it queues one kernel on the current stream and returns, so it can be captured in a
    CUDA graph.

    Args:
        codebooks: (heads, codes, dimension), or (codes, dimension) for one codebook.
        x: (heads, n, dimension), or (n, dimension) for the same rows under every head.
        out: an int64 array for the result, which is (heads, n), or (n,) if neither argument has heads.
    """
    context = context_for(device, threads, None)
    of_x, of_codebooks = framework_of(x), framework_of(codebooks)
    x, codebooks = of_x.accept(x, "rows"), of_codebooks.accept(codebooks, "codebooks")
    stream = common_stream(of_codebooks, codebooks, of_x.stream(x))
    if out is None:
        heads = codebooks if codebooks.ndim == 3 else x
        codes = of_x.empty_for_queued_work(x, (*heads.shape[:-2], *x.shape[-2:-1]), "int64")
    else:
        codes, stream = out, common_stream(framework_of_out(out), out, stream)
    exported = of_codebooks.export(codebooks), of_x.export(x), framework_of(codes).export(codes)
    _core.assign(context, *exported, str(metric), stream or 0)
    return of_x.after_queued_work(codes, x) if out is None else out
