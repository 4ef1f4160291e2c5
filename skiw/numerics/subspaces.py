"""Principal subspaces of rows, the angles between two subspaces, and projections."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .blocks import map_blocks
from .covariance import covariance_of, is_narrow
from .device import CPU, Array, Device, is_dask
from .eigen import fix_signs, leading_eigenpairs
from .linalg import inner
from .moments import centred, mean_and_variance, shares

# Up to here the products between all pairs of rows are the cheapest way to the subspace.
_GRAM_ROWS = 2500


class Subspace(NamedTuple):
    """The leading principal directions of some rows, in float64."""

    mean: np.ndarray
    #: Orthonormal columns, no more of them than the rank of the centred rows.
    basis: np.ndarray
    #: The variance along each column, descending. The divisor is the total weight.
    variances: np.ndarray
    total_variance: float


class PrincipalAngles(NamedTuple):
    """Ascending angles, and the vector of each subspace between which each is measured."""

    angles: np.ndarray
    first: np.ndarray
    second: np.ndarray


def principal_subspace(
    X: Array,
    n_components: int,
    weights: np.ndarray | None = None,
    device: Device = CPU,
    tol: float = 0.0,
) -> Subspace:
    """Return the weighted PCA of dense, sparse or Dask rows, without a centred copy if sparse.

    A `tol` lets the solver stop once each residual is within that share of its eigenvalue.
    """
    n_rows, n_columns = X.shape
    few_rows = n_rows < n_columns and n_rows <= max(10 * n_components, 0 if tol else _GRAM_ROWS)
    if few_rows and not is_dask(X):
        return _subspace_from_gram(X, n_components, weights)
    formed = is_narrow(X) or n_columns <= 8 * n_components
    covariance = covariance_of(X, weights, formed=formed, device=device)
    variances, basis = covariance.eigenpairs(n_components, tol=tol)
    return Subspace(covariance.mean, basis, variances, covariance.trace)


def _subspace_from_gram(X: Array, n_components: int, weights: np.ndarray | None) -> Subspace:
    share, resolution = shares(weights, X.shape[0]), 1e-11 if X.dtype == np.float32 else 1e-13
    mean, variances = mean_and_variance(X, weights)
    rows = X.astype(np.float64, copy=False) if sparse.issparse(X) else X - mean
    gram, roots = inner(rows, rows), np.sqrt(share)[:, None]
    gram -= share @ gram
    gram -= (gram @ share)[:, None]
    gram *= roots
    gram *= roots.T
    total = float(variances.sum())
    values, vectors = leading_eigenpairs(
        gram.__matmul__, len(gram), n_components, floor=resolution * total
    )
    coefficients = roots * vectors / np.sqrt(values)
    coefficients -= np.outer(share, coefficients.sum(axis=0))
    return Subspace(mean, fix_signs(rows.T @ coefficients), values, total)


def least_squares_basis(
    X: Array, Y: np.ndarray, n_components: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the orthonormal weight vectors of partial least squares, deflating no rows."""
    covariance = covariance_of(X, weights, contrasts=shares(weights, len(Y))[:, None] * Y)
    cross = covariance.contrasts
    least = 1e3 * covariance.resolution * np.linalg.norm(cross)
    basis = rotations = loadings = np.empty((X.shape[1], 0))
    while basis.shape[1] < min(n_components, X.shape[1]):
        cross = cross - basis @ (basis.T @ cross)  # rounding only
        if np.linalg.norm(cross) <= least:
            break
        direction = np.linalg.svd(cross, full_matrices=False)[0][:, :1]
        rotation = direction - rotations @ (loadings.T @ direction)
        loading = covariance.times(rotation)
        loading /= rotation.T @ loading
        cross = cross - loading @ (rotation.T @ cross)
        basis, rotations = np.hstack([basis, direction]), np.hstack([rotations, rotation])
        loadings = np.hstack([loadings, loading])
    return basis


def principal_angles(first: np.ndarray, second: np.ndarray) -> PrincipalAngles:
    """Return the principal angles and vectors between the spans of two orthonormal bases."""
    left, cosines, right = np.linalg.svd(first.T @ second, full_matrices=False)
    first, second = first @ left, second @ right.T
    # The cosine alone cannot tell an angle of 1e-8 from 0.
    sines = np.linalg.norm(second - first * cosines, axis=0)
    return PrincipalAngles(np.arctan2(sines, cosines), first, second)


def project(X: Array, mean: np.ndarray, columns: np.ndarray, device: Device = CPU) -> Array:
    """Return the dense ``(X - mean) @ columns`` in the precision of `X`."""
    if sparse.issparse(X):
        result = X @ columns.astype(X.dtype)
        result -= (mean @ columns).astype(X.dtype)
        return result
    mean, columns = device.put(mean), device.put(columns, X.dtype)
    return map_blocks(
        lambda block: centred(block, mean) @ columns, X, width=columns.shape[1], device=device
    )
