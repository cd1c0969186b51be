import os

import pytest

# Left to itself, JAX takes three quarters of the GPU from the other frameworks under test.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def framework(request):
    """Made from a parameter of frameworks.py, so that an absent framework skips the test."""
    kind, device = request.param
    return kind(device)
