"""The features that transfer component analysis works on, in the cheapest exact form.

Every form of TCA is the primal one on some features F: the rows themselves, the kernel matrix K,
or, where ``K = Z Z'`` has a low rank, ``Z (Z' Z)^(1/2)``, which is K in a basis of its own range.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from skiw.numerics.blocks import map_blocks, take_rows
from skiw.numerics.covariance import Covariance, covariance_of
from skiw.numerics.device import Array, Device, is_dask, to_host
from skiw.numerics.kernels import BlockMap, Kernel
from skiw.numerics.linalg import eigh
from skiw.numerics.nystrom import nystrom_map
from skiw.numerics.subspaces import RowSpan, has_few_rows, row_span


@dataclass(frozen=True)
class FeatureSpace:
    """The features ``F = features(rows) @ basis`` of the training rows. `None` is the identity."""

    covariance: Covariance
    rows: Array
    features: BlockMap | None = None
    basis: np.ndarray | None = None
    #: In the primal form, where `rows` are coordinates within the span of the user's rows.
    span: RowSpan | None = None

    def at(self, indices: np.ndarray) -> Array:
        """Return F for some rows, on the device. The `indices` are ascending."""
        device = self.covariance.device
        is_whole = len(indices) == self.rows.shape[0] and not is_dask(self.rows)
        F = device.put(self.rows if is_whole else take_rows(self.rows, indices))
        if self.features is not None:
            F = map_blocks(self.features, F, width=len(self.covariance.mean), device=device)
        if self.basis is not None:
            return device.put(F, np.float64) @ device.put(self.basis)
        is_far = self.covariance.mean @ self.covariance.mean > 100 * self.covariance.trace
        if self.covariance.matrix is not None or is_far:
            F = device.put(F, np.float64)  # so that an offset does not cancel the digits
        return F


def primal_space(
    X: Array, weights: np.ndarray, contrasts: np.ndarray, device: Device
) -> FeatureSpace:
    """Return the rows as their own features; if they are few, within their span."""
    if has_few_rows(X):
        span = row_span(X, weights)
        rows = span.coordinates
        covariance = covariance_of(rows, weights, contrasts=contrasts, formed=True, device=device)
        return FeatureSpace(covariance, rows, span=span)
    return FeatureSpace(covariance_of(X, weights, contrasts=contrasts, device=device), X)


def linear_space(
    X: Array, weights: np.ndarray, contrasts: np.ndarray, device: Device
) -> FeatureSpace:
    """Return the linear kernel of rows with few columns, without forming it."""
    covariance = covariance_of(X, weights, contrasts=contrasts, formed=True, device=device)
    basis = _root_of_gram(covariance, weights.sum())
    return FeatureSpace(covariance.in_basis(basis), X, basis=basis)


def nystrom_space(
    X: Array,
    weights: np.ndarray,
    contrasts: np.ndarray,
    device: Device,
    kernel: Kernel,
    landmarks: Array,
) -> FeatureSpace:
    """Return the Nystrom form of the kernel, from one pass over the rows."""
    size = landmarks.shape[0]
    device.require_memory(64 * size**2, f"A kernel on {size:,} landmarks", "Lower n_landmarks.")
    to_landmarks = kernel.against(landmarks, device)
    covariance = covariance_of(
        X, weights, contrasts=contrasts, features=to_landmarks, formed=True, device=device
    )
    whitening, signs = nystrom_map(kernel, landmarks, device)
    covariance = covariance.in_basis(whitening)
    root = signs[:, None] * _root_of_gram(covariance, weights.sum())
    return FeatureSpace(covariance.in_basis(root), X, to_landmarks, whitening @ root)


def exact_space(
    X: Array, weights: np.ndarray, contrasts: np.ndarray, device: Device, kernel: Kernel
) -> FeatureSpace:
    """Return the kernel against the rows of non-zero weight, each column times its root weight.

    A GPU that cannot hold it computes it anew, in blocks, for each product.
    """
    n_rows, kept = X.shape[0], np.flatnonzero(weights)
    n_bytes = 1.2 * n_rows * len(kept) * X.dtype.itemsize  # with room for the solver
    if device.is_cpu:
        device.require_memory(
            n_bytes,
            f"The exact kernel of {n_rows:,} rows",
            "Pass n_landmarks='auto', or a number, for the Nystrom form.",
        )
    measure = partial(covariance_of, weights=weights, contrasts=contrasts, device=device)
    roots = device.put(np.sqrt(weights[kept]), X.dtype)
    X = device.put(X.compute() if is_dask(X) else X)
    landmarks = X if len(kept) == n_rows else take_rows(X, kept)
    if n_bytes > 0.8 * device.free_bytes() and not device.is_cpu:
        to_landmarks = kernel.against(landmarks, device)

        def features(block: Array) -> Array:
            return to_landmarks(block) * roots

        return FeatureSpace(measure(X, features=features, formed=False), X, features)
    K = kernel.gram(X) if landmarks is X else kernel(X, landmarks)
    if np.any(weights[kept] != 1):
        K *= roots
    return FeatureSpace(measure(K), K)


def _root_of_gram(covariance: Covariance, total_weight: float) -> np.ndarray:
    """Return R with ``R R' = Z' Z``, for the features Z whose formed covariance is given."""
    gram = total_weight * (covariance.matrix + np.outer(covariance.mean, covariance.mean))
    values, vectors = map(to_host, eigh(covariance.device.put(gram)))
    return vectors * np.sqrt(np.maximum(values, 0))
