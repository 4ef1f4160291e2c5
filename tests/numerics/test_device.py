import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skiw.numerics import device, linalg
from skiw.numerics.device import CPU, GPU_MIN_WORK, resolve_device, to_host


def test_auto_takes_the_gpu_for_large_dense_problems(cuda):
    assert resolve_device("auto", GPU_MIN_WORK) == cuda
    assert resolve_device("auto", GPU_MIN_WORK / 2) == CPU
    assert resolve_device("auto", GPU_MIN_WORK, sparse.eye_array(2)) == CPU
    assert resolve_device("cpu", GPU_MIN_WORK) == CPU


def test_without_a_gpu(monkeypatch):
    monkeypatch.setattr(device, "find_gpu", lambda: None)
    assert resolve_device("auto", 1e30) == CPU
    with pytest.raises(ValueError, match=r"Install skiw\[cuda12\]"):
        resolve_device("cuda", 1)


def test_refusal_gives_the_size_and_the_way_out(cuda):
    for place in CPU, cuda:
        place.require_memory(1000, "This", "Do that.")
        with pytest.raises(ValueError, match=r"This needs 1,000,000\.0 GB.*Do that"):
            place.require_memory(1e15, "This", "Do that.")


def test_factorisations(cuda):
    B = np.random.default_rng(0).normal(size=(6, 9))
    A = B @ B.T
    for place in CPU, cuda:
        lower = linalg.cholesky(place.put(A))
        assert_allclose(A @ to_host(linalg.cho_solve(lower, place.put(B))), B)
        assert_allclose(to_host(linalg.eigh(place.put(A))[0]), np.linalg.eigvalsh(A))
        with pytest.raises(np.linalg.LinAlgError):
            linalg.cholesky(place.put(-A))
