import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.devices import cuda, small_blocks  # noqa: F401


@pytest.fixture(scope="session")
def real_data():
    """The filled data cache. Tests that take it never download."""
    folder = os.environ.get("SKIW_DATA")
    if not folder or not (Path(folder) / "amazon_sentiment").is_dir():
        pytest.skip("needs the real data: set SKIW_DATA to a filled cache")
    return Path(folder)


def pytest_configure(config):
    if config.getoption("numprocesses", None):
        # The workers inherit this. With a thread a core each, they would only wait on each other.
        os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not (torch.cuda.is_available() and find_spec("cupy")):
            pytest.skip("needs a CUDA device and CuPy")
