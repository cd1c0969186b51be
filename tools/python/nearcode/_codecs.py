"""Codecs, which turn vectors into short codes and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearcode import _core
from nearcode._contexts import context_for
from nearcode._frameworks import Framework, framework_of
from nearcode._host import as_numpy
from nearcode._scalars import Path, _path, _real, _seed, _sized
from nearcode._search import Array, Metric


class Codec:
    """A trained quantizer. It never changes, belongs to no device, and gives the same codes on all.

    `train_codec` learns one. This constructor makes one from your own codebooks.

    Args:
        spec: `pqM`, `opqM` or `rqM`, with an optional `xB` as in `pq32x4`; or `sq8` or `sq4`.
        codebooks: shaped as the property of that name.
        rotation: for `opq`, an orthogonal matrix. The codebooks are for `rows @ rotation`.
        dimension: needed for a `pq` whose M does not divide it.
        beam: for `rq`, how many partial codes encoding keeps from stage to stage.
        parallel_weight: for `pq` and `opq`, how many times the error along a row counts in encoding.
    """

    def __init__(
        self,
        spec: str,
        codebooks: Array,
        *,
        rotation: Array | None = None,
        dimension: int | None = None,
        beam: int = _core.default_beam,
        parallel_weight: float = 1.0,
    ) -> None:
        spec, codebooks = str(spec), as_numpy(codebooks, "codebooks")
        if spec.lower().startswith("opq") and rotation is None:
            raise ValueError(f"there is no rotation; expected one for {spec}")
        turn = np.empty(0) if rotation is None else as_numpy(rotation, "rotation")
        if dimension is None:
            runs = len(codebooks) if spec.lower().startswith("pq") else 1
            dimension = runs * codebooks.shape[-1] if rotation is None else len(turn)
        dimension = _sized("dimension", dimension)
        shape = tuple(_core.codebooks_shape(spec, dimension))
        if codebooks.shape != shape:
            raise ValueError(
                f"the shape of the codebooks is {codebooks.shape}; "
                f"expected {shape} for {spec} of dimension {dimension}"
            )
        self._codec = _core.Codec(
            spec,
            dimension,
            _flat(codebooks),
            _flat(turn),
            _sized("beam", beam),
            _real("parallel_weight", parallel_weight),
        )

    @classmethod
    def _holding(cls, codec: _core.Codec) -> "Codec":
        made = cls.__new__(cls)
        made._codec = codec
        return made

    def encode(
        self, rows: Array, device: str = "auto", *, memory: int | str | None = None, threads: int = 0
    ) -> Array:
        """uint8 codes of shape (rows, code_bytes), of the rows' framework and on their device."""
        context = context_for(device, threads, memory)
        framework = framework_of(rows)
        rows = framework.accept(rows, "vectors")
        matrix = _as_matrix(rows, "vectors", self.dimension)
        codes = framework.empty(rows, (matrix.shape[0], self.code_bytes), "uint8")
        export = framework.export
        self._codec.encode(context, export(matrix), export(codes), framework.stream(rows) or 0)
        return codes[0] if rows.ndim == 1 else codes

    def decode(
        self,
        codes: Array,
        device: str = "auto",
        *,
        stages: int | None = None,
        memory: int | str | None = None,
        threads: int = 0,
    ) -> Array:
        """float32 vectors, of the codes' framework and on their device.

        An `rq` codec can decode its first `stages` codebooks alone, from just the bytes that hold them.
        """
        if stages is not None and _sized("stages", stages) < 1:
            raise ValueError(f"stages is {stages}; expected 1 or more")
        context = context_for(device, threads, memory)
        framework = framework_of(codes)
        codes = framework.accept(codes, "codes")
        if type(framework) is Framework:
            codes = _as_bytes(codes)
        matrix = _as_matrix(codes, "codes", self.code_bytes)
        rows = framework.empty(codes, (matrix.shape[0], self.dimension), "float32")
        export = framework.export
        self._codec.decode(context, export(matrix), export(rows), stages or 0, framework.stream(codes) or 0)
        return rows[0] if codes.ndim == 1 else rows

    def save(self, path: Path) -> None:
        """Writes a file for `nearcode.load`. An older one stays whole until the new one is on the disk."""
        self._codec.save(_host_context(), _path(path))

    def __getstate__(self) -> bytes:
        return self._codec.to_bytes(_host_context())

    def __setstate__(self, state: bytes) -> None:
        self._codec = _core.Codec.from_bytes(_host_context(), state)

    @property
    def spec(self) -> str:
        return self._codec.spec

    @property
    def dimension(self) -> int:
        return self._codec.dimension

    @property
    def code_bytes(self) -> int:
        return self._codec.code_bytes

    @property
    def codebooks(self) -> NDArray[np.float32]:
        """Read-only. `pq` and `opq`: (M, 2**B, ceil(dimension / M)). `rq`: (M, 2**B, dimension).

        `sq`: (2, dimension), each column's lowest level and then its step.
        """
        return self._codec.codebooks.reshape(_core.codebooks_shape(self.spec, self.dimension))

    @property
    def rotation(self) -> NDArray[np.float32] | None:
        """The matrix of `opq`, read-only."""
        return self._codec.rotation.reshape(self.dimension, -1) if self.spec.startswith("opq") else None

    @property
    def beam(self) -> int:
        return self._codec.beam

    @property
    def parallel_weight(self) -> float:
        return self._codec.parallel_weight

    def __repr__(self) -> str:
        return f"<nearcode.Codec {self.spec}, from dimension {self.dimension} to {self.code_bytes} bytes>"


def train_codec(
    rows: Array,
    spec: str,
    *,
    seed: int = 0,
    metric: Metric = "sqeuclidean",
    sample: int | None = None,
    beam: int = _core.default_beam,
    parallel_weight: float | None = None,
    device: str = "auto",
    memory: int | str | None = None,
    threads: int = 0,
) -> Codec:
    """Learns a codec, which depends on the rows' values and these options alone, not on the device.

    Args:
        spec: `pqM`, `opqM` or `rqM`, with an optional `xB` as in `pq32x4`; or `sq8` or `sq4`.
        metric: what the codes will be searched by. `inner_product` makes `pq` and `opq` score-aware.
        sample: the most rows to learn from; by default 256 for each codeword of a codebook.
        beam: for `rq`, how many partial codes encoding keeps from stage to stage.
        parallel_weight: how many times the error along a row counts, in place of the metric's choice.
    """
    seed = _seed(seed)
    if sample is not None and _sized("sample", sample) < 1:
        raise ValueError(f"sample is {sample}; expected 1 or more")
    if parallel_weight == 0:
        raise ValueError("parallel_weight is 0; expected 1 or more")
    weight = 0 if parallel_weight is None else _real("parallel_weight", parallel_weight)
    context = context_for(device, threads, memory)
    framework = framework_of(rows)
    rows = framework.accept(rows, "vectors")
    if rows.ndim != 2:
        raise ValueError(f"the shape of the vectors is {tuple(rows.shape)}; expected (rows, dimension)")
    options = (seed, sample or 0, str(metric), weight, _sized("beam", beam))
    stream = framework.stream(rows) or 0
    return Codec._holding(_core.train_codec(context, framework.export(rows), str(spec), *options, stream))


def load_codec(path: Path) -> Codec:
    return Codec._holding(_core.Codec.load(_host_context(), _path(path)))


def _host_context() -> _core.Context:
    return context_for("cpu", 0, None)


def _flat(values: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):  # the codec refuses an infinity by its place
        return values.astype(np.float32).ravel()


def _as_matrix(array: Array, what: str, columns: int) -> Array:
    if array.ndim == 1:
        return array[None]
    if array.ndim != 2:
        raise ValueError(
            f"the shape of the {what} is {tuple(array.shape)}; expected (rows, {columns}) or ({columns},)"
        )
    return array.reshape(0, columns) if tuple(array.shape) == (0, 0) else array


def _as_bytes(codes: NDArray[Any]) -> NDArray[Any]:
    """Lists and text files give codes a wider type."""
    if codes.dtype == np.uint8:
        return codes
    if (odd := codes[~np.isin(codes, np.arange(256))]).size:
        raise ValueError(f"the codes hold {odd[0]:g}; expected whole numbers from 0 to 255")
    return codes.astype(np.uint8)
