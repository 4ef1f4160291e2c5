"""What a speed case is. This file and the cases import nothing heavy at the top: the runner also
loads them in ADAPT's environment, where skiw is not installed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Data:
    """A generated two-domain problem. No method may read ``y_target`` beyond ``n_known``."""

    X_source: Any
    y_source: np.ndarray
    X_target: Any
    y_target: np.ndarray
    #: How many of the first target rows have a label that may be used.
    n_known: int = 0

    @property
    def y_known(self) -> np.ndarray:
        """The target's labels, with NaN where they may not be used."""
        return np.where(np.arange(len(self.y_target)) < self.n_known, self.y_target, np.nan)


#: Does the timed work on the data, and returns what ``Case.quality`` judges.
Runner = Callable[[Data], Any]


@dataclass(frozen=True)
class Case:
    """One piece of work, done by skiw and by each peer that has the method."""

    name: str
    ours: Runner
    #: By name. A name that starts with "ADAPT" runs in ADAPT's environment. Where no library has
    #: the method, give a plain baseline and say in its name what it is.
    peers: dict[str, Runner]
    #: Greater is better, e.g. target accuracy or minus an MMD. It is not timed, and uses only
    #: NumPy, SciPy and scikit-learn.
    quality: Callable[[Data, Any], float]
    quality_name: str
    #: Makes the problem from a number of rows, both domains together.
    data: Callable[[int], Data]
    #: The sizes at which skiw is compared with the peers.
    sizes: tuple[int, ...] = (200, 4000)
    #: Further sizes, at which skiw runs alone.
    scale: tuple[int, ...] = ()


def shifted_rows(
    n_rows: int, n_features: int = 100, dtype: Any = np.float64, regression: bool = False
) -> Data:
    """Correlated Gaussian rows; the target is moved and stretched. A tenth of it is labelled."""
    rng = np.random.default_rng(0)
    rank = min(10, n_features)
    loadings = (rng.normal(size=(rank, n_features)) / np.sqrt(rank)).astype(dtype)
    direction = rng.normal(size=rank)

    def domain(size: int, mean: float, spread: float) -> tuple[np.ndarray, np.ndarray]:
        factors = mean + spread * rng.standard_normal((size, rank), dtype=dtype)
        X = rng.standard_normal((size, n_features), dtype=dtype)
        X *= 0.3
        X += factors @ loadings
        signal = factors @ direction + 0.5 * factors[:, 0] ** 2 + rng.normal(size=size)
        return X, signal if regression else (signal > 0.5).astype(int)

    half = n_rows // 2
    return Data(*domain(half, 0.0, 1.0), *domain(half, 0.3, 0.8), n_known=max(20, half // 10))


def documents(n_rows: int, n_features: int = 20_000, length: int = 60) -> Data:
    """Word presences with Zipf frequencies; each domain has words, and class words, of its own."""
    import scipy.sparse as sp

    rng = np.random.default_rng(0)
    half = n_rows // 2

    def domain(own: int) -> tuple[Any, np.ndarray]:
        y = rng.integers(2, size=half)
        words = (n_features // 4) ** rng.random((half, length), dtype=np.float32)
        words = 4 * (words.astype(np.int32) - 1)
        # Of each four columns, two are shared, one is the source's and one the target's.
        words += np.where(rng.random(words.shape, dtype=np.float32) < 0.6, words // 4 % 2, 2 + own)
        telling = rng.integers(50, size=(half, 6), dtype=np.int32)
        agrees = np.where(rng.random(telling.shape) < 0.8, y[:, None], 1 - y[:, None])
        words[:, :6] = 4 * (20 + 2 * telling + agrees) + np.array([0, 0, 2, 2, 2, 2])
        words[:, 2:6] += own
        pointers = np.arange(0, words.size + 1, length)
        X = sp.csr_matrix((np.ones(words.size), words.ravel(), pointers), (half, n_features))
        X.sum_duplicates()
        X.data[:] = 1
        return X, y

    return Data(*domain(0), *domain(1), n_known=max(20, half // 10))
