"""PyTorch, CuPy and JAX on each device, behind the few operations that the tests need."""

import numpy as np
import pytest

from support import needs_gpu


class Torch:
    def __init__(self, device):
        self.torch, self.device = pytest.importorskip("torch"), device

    def array(self, values, dtype="float32"):
        return self.torch.tensor(values).to(self.device, getattr(self.torch, dtype))

    def numpy(self, array):
        return array.cpu().numpy()


class CuPy:
    def __init__(self, device):
        self.cupy, self.device = pytest.importorskip("cupy"), device

    def array(self, values, dtype="float32"):
        if dtype == "bfloat16":
            dtype = pytest.importorskip("ml_dtypes").bfloat16
        return self.cupy.asarray(values.astype(dtype))

    def numpy(self, array):
        return array.get()


class Jax:
    def __init__(self, device):
        self.jax, self.device = pytest.importorskip("jax"), device
        try:
            self.place = self.jax.devices(device)[0]
        except RuntimeError:
            pytest.skip(f"this JAX has no {device} back end")

    def array(self, values, dtype="float32"):
        with self.jax.enable_x64(True):
            return self.jax.device_put(values.astype(self.jax.numpy.dtype(dtype)), self.place)

    def numpy(self, array):
        return np.asarray(array)


ON_GPU = [
    pytest.param((kind, "cuda"), id=f"{kind.__name__}-cuda", marks=needs_gpu) for kind in (Torch, CuPy, Jax)
]
ON_CPU = [pytest.param((kind, "cpu"), id=f"{kind.__name__}-cpu") for kind in (Torch, Jax)]
