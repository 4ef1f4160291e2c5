"""The Nystrom form of a kernel: a low-rank stand-in built on a few landmark rows."""

import numpy as np

from .device import CPU, Array, Device, to_host
from .kernels import Kernel
from .linalg import eigh

#: ``n_landmarks="auto"`` is exact up to this many rows, and takes `AUTO_LANDMARKS` beyond.
EXACT_ROWS = 10_000
AUTO_LANDMARKS = 1000


def count_landmarks(n_landmarks: int | str | None, n_rows: int) -> int | None:
    """Turn an ``n_landmarks=`` parameter into a number, or `None` for the exact kernel."""
    if isinstance(n_landmarks, str):
        return AUTO_LANDMARKS if n_rows > EXACT_ROWS else None
    return n_landmarks if n_landmarks is not None and n_landmarks < n_rows else None


def draw_landmarks(chances: np.ndarray, n_landmarks: int, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted indices of distinct rows, drawn in proportion to their `chances`."""
    size = min(n_landmarks, np.count_nonzero(chances))
    return np.sort(rng.choice(len(chances), size, replace=False, p=chances / chances.sum()))


def thin_out(
    weights: np.ndarray, n_landmarks: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `n_landmarks` rows of non-zero weight, with weights of the same total."""
    kept = np.flatnonzero(weights)
    if n_landmarks is not None and n_landmarks < len(kept):
        kept = np.sort(rng.choice(kept, n_landmarks, replace=False))
    return kept, weights[kept] * (weights.sum() / weights[kept].sum())


def nystrom_map(
    kernel: Kernel, landmarks: Array, device: Device = CPU
) -> tuple[np.ndarray, np.ndarray]:
    """Return `T` and `signs`, such that ``k(x, y)`` is about ``(z(x) * signs) @ z(y)``.

    Here ``z(x) = k(x, landmarks) @ T``. The signs are all 1 for a positive definite kernel.
    """
    values, vectors = map(to_host, eigh(kernel(device.put(landmarks, np.float64))))
    # A smaller eigenvalue would magnify the rounding in k(x, landmarks) more than it would add.
    kept = np.abs(values) > np.finfo(landmarks.dtype).eps ** 0.8 * np.abs(values).max()
    return vectors[:, kept] / np.sqrt(np.abs(values[kept])), np.sign(values[kept])
