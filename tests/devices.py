"""Fixtures that repeat a test away from the CPU."""

import array_api_strict
import pytest

from skiw.numerics import blocks
from skiw.numerics import device as devices


@pytest.fixture(params=["strict", pytest.param("cupy", marks=pytest.mark.gpu)])
def cuda(request, monkeypatch):
    """Make ``device="cuda"`` work, and return that device.

    The test runs twice: on a device of array-api-strict, which refuses any call that works only
    on the host, and on a real GPU where there is one.
    """
    if request.param == "strict":
        stand_in = devices.Device(array_api_strict, array_api_strict.Device("device1"))
        monkeypatch.setattr(devices, "find_gpu", lambda: stand_in)
    elif devices.find_gpu() is None:
        pytest.skip("needs CuPy and a GPU")
    return devices.resolve_device("cuda", 0)


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut even a small array into many blocks, on every device."""
    for limit in "_MOST_VALUES", "_GPU_VALUES":
        monkeypatch.setattr(blocks, limit, 200)
