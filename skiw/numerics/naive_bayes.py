"""Naive Bayes with fractional class memberships.

Both event models are linear in some statistics of a row. A fit needs only each class's weighted
sum of them, and a row's log-likelihoods are ``statistics @ coef.T + intercept``.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from .device import Array, dense
from .scaling import column_moments

_TINY = np.finfo(np.float64).tiny


@dataclass(frozen=True)
class Multinomial:
    """For counts, with Laplace's smoothing."""

    def statistics(self, X: Array) -> Array:
        return X.astype(np.float64, copy=False)

    def fit(self, sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients and intercepts, from each class's sums and total weight."""
        counts = 1 + np.maximum(sums, 0)
        return np.log(counts / counts.sum(axis=1, keepdims=True)), _log_priors(sizes)


@dataclass(frozen=True)
class Gaussian:
    """For measurements. One imagined row in each class, of the column's variance, smooths it."""

    #: None where centring would fill a sparse matrix.
    origin: np.ndarray | None
    factor: np.ndarray

    @classmethod
    def of(cls, X: Array, weights: np.ndarray | None = None) -> Self:
        mean, variance = column_moments(X, weights)
        factor = np.divide(1, np.sqrt(variance), out=np.zeros_like(mean), where=variance > 0)
        return cls(None if sparse.issparse(X) else mean, factor)

    def statistics(self, X: Array) -> Array:
        if self.origin is None:
            scaled = sparse.csr_array(X) @ sparse.diags_array(self.factor)
            return sparse.hstack([scaled, scaled.power(2)], format="csr")
        scaled = (dense(X) - self.origin) * self.factor
        return np.hstack([scaled, scaled**2])

    def fit(self, sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients and intercepts, from each class's sums and total weight."""
        first, second = np.hsplit(sums, 2)
        means = first / np.maximum(sizes, 1e-6)[:, None]
        variances = (1 + np.maximum(second - first * means, 0)) / (1 + sizes[:, None])
        variances[:, self.factor == 0] = 1  # a constant column says nothing
        constant = (means**2 / variances + np.log(variances)).sum(axis=1)
        return np.hstack([means / variances, -0.5 / variances]), _log_priors(sizes) - constant / 2


EventModel = Multinomial | Gaussian


def looks_like_counts(X: Array) -> bool:
    """Tell whether rows are non-negative, and either whole numbers or often zero, like TF-IDF."""
    values = X.data if sparse.issparse(X) else X
    if values.min(initial=0) < 0:
        return False
    if np.count_nonzero(values) <= 0.75 * X.shape[0] * X.shape[1]:
        return True
    # Beyond this, float32 holds little but whole numbers.
    return bool(values.max() < 2**16 and np.array_equal(values, np.rint(values)))


def event_model(name: str, X: Array, weights: np.ndarray | None = None) -> EventModel:
    """Return the model called "multinomial" or "gaussian" for the rows `X`."""
    return Multinomial() if name == "multinomial" else Gaussian.of(X, weights)


def _log_priors(sizes: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(sizes / sizes.sum(), _TINY))
