"""Keep NumPy's and SciPy's thread pools from fighting over the cores.

Their wheels each bring a copy of OpenBLAS, whose threads spin for a while after a call. Work that
alternates between the two, as most solvers do, then stalls for milliseconds at every switch, and
runs up to ten times slower. So while skiw fits, SciPy's copy keeps to one thread, and gets its
threads back for a large factorisation. Where the two share one library, nothing is touched.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import scipy.linalg
from threadpoolctl import ThreadpoolController

# Multiply-adds from which threads repay the stall of switching between the pools.
_LONG_WORK = 2e9

_lock = threading.RLock()
# For each fit in progress, in any thread, the counts from before the first of them.
_usual_counts: list[list[int]] = []


@cache
def _scipy_pools() -> list[Any]:
    home = str(Path(scipy.linalg.__file__).resolve().parents[1])  # .../scipy, or .../scipy.libs
    pools = ThreadpoolController().select(user_api="blas").lib_controllers
    return [pool for pool in pools if pool.filepath.startswith(home)]


def _set_counts(counts: list[int]) -> None:
    for pool, count in zip(_scipy_pools(), counts, strict=False):
        pool.set_num_threads(count)


@contextmanager
def one_busy_pool() -> Iterator[None]:
    """Hold SciPy's BLAS to one thread. The last of several holders restores it."""
    with _lock:
        counts = _usual_counts[0] if _usual_counts else [p.num_threads for p in _scipy_pools()]
        _usual_counts.append(counts)
        _set_counts([1] * len(counts))
    try:
        yield
    finally:
        with _lock:
            _usual_counts.pop()
            if not _usual_counts:
                _set_counts(counts)


@contextmanager
def both_pools(work: float = math.inf) -> Iterator[None]:
    """Lift `one_busy_pool` if `work`, in multiply-adds, is enough to gain from threads."""
    wanted = work > _LONG_WORK
    with _lock:
        if wanted and _usual_counts:
            _set_counts(_usual_counts[0])
    try:
        yield
    finally:
        with _lock:
            if wanted and _usual_counts:
                _set_counts([1] * len(_usual_counts[0]))


def pools_for(estimator: Any) -> AbstractContextManager[None]:
    """Let a user's estimator run as it would alone, unless its solver alternates the pools."""
    return one_busy_pool() if getattr(estimator, "solver", None) == "lbfgs" else both_pools()
