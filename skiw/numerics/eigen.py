"""The leading eigenpairs of a symmetric matrix that is known only by its products."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .device import CPU, Array, Device, device_of, namespace, to_host
from .linalg import cholesky, eigh, solve_triangular

#: Multiplies a symmetric matrix by float64 columns, on their device.
Operator = Callable[[Array], Array]

_DENSE_SIZE = 256
_MOST_BLOCKS = 10
_MOST_STEPS = 200
# A GPU multiplies by this many columns nearly as fast as by a few, and then needs fewer steps.
_GPU_BLOCK = 96


def leading_eigenpairs(
    times: Operator,
    size: int,
    n_pairs: int,
    *,
    metric: Operator | None = None,
    floor: float = 0.0,
    tol: float = 1e-6,
    device: Device = CPU,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve ``A v = value * B v`` for the `n_pairs` largest values, in descending order.

    `times` multiplies by A and `metric` by B, which is the identity by default; ``v' B v = 1``.
    Pairs whose value is at most `floor` are rounding noise, and are left out. Each residual is
    within `tol` of its value. The result is on the host, and the same on every call.
    """
    n_pairs = min(n_pairs, size)
    block = n_pairs + max(10, n_pairs // 4)
    operators = [times] if metric is None else [times, metric]
    if size <= max(_DENSE_SIZE, _MOST_BLOCKS * block):
        identity = device.put(np.eye(size))
        values, vectors = descending_eigh(*(operator(identity) for operator in operators))
    else:
        block = block if device.is_cpu else max(block, min(_GPU_BLOCK, size // _MOST_BLOCKS))
        start = np.random.default_rng(0).random((size, block), dtype=np.float32) - 0.5
        start = times(device.put(start, np.float64))
        values, vectors = _block_krylov(operators, start, n_pairs, floor, tol)
    n_pairs = min(n_pairs, values.shape[0])
    return tidy(to_host(values[:n_pairs]), to_host(vectors[:, :n_pairs]), floor)


def descending_eigh(A: Array, B: Array = None) -> tuple[Array, Array]:
    """Solve the dense symmetric problem ``A v = value * B v``, largest value first."""
    xp, A = namespace(A), (A + A.T) / 2
    if B is None:
        values, vectors = eigh(A)
    else:
        lower = cholesky(B)
        values, vectors = eigh(solve_triangular(lower, solve_triangular(lower, A).T))
        vectors = solve_triangular(lower, vectors, transpose=True)
    # The copy gives BLAS the forward strides that it needs.
    return xp.flip(values), xp.asarray(xp.flip(vectors, axis=1), copy=True)


def tidy(values: np.ndarray, vectors: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Drop the pairs whose value is at most `floor`, and fix the signs of the rest."""
    kept = values > floor
    return values[kept], fix_signs(vectors[:, kept])


def fix_signs(columns: np.ndarray) -> np.ndarray:
    """Make each column's largest entry positive."""
    return columns * largest_signs(columns)


def largest_signs(columns: np.ndarray) -> np.ndarray:
    """Return the sign of each column's largest entry."""
    largest = columns[np.abs(columns).argmax(axis=0), np.arange(columns.shape[1])]
    return np.where(largest < 0, -1, 1).astype(columns.dtype)


def _block_krylov(
    operators: list[Operator], start: Array, n_pairs: int, floor: float, tol: float
) -> tuple[Array, Array]:
    """Grow a basis by the residuals of its best vectors, which span the next Krylov block."""
    device, block = device_of(start), start.shape[1]
    xp = device.xp
    basis = _orthonormal(start)
    if basis.shape[1] == 0:
        return xp.sum(basis, axis=0), basis
    images = [operator(basis) for operator in operators]
    projected = [basis.T @ image for image in images]
    for _ in range(_MOST_STEPS):
        values, ritz = descending_eigh(*projected)
        values = values[: min(block, values.shape[0])]
        best = ritz[:, : values.shape[0]]
        residuals = images[0] @ best
        if len(operators) == 2:
            residuals -= images[1] @ (best * values)
        # What lies within the basis is rounding in the products, which no step can lower.
        residuals -= basis @ (basis.T @ residuals)
        errors, sizes = to_host(xp.linalg.vector_norm(residuals, axis=0)), to_host(values)
        is_open = errors > np.where(sizes > floor, tol * sizes + floor / 100, floor)
        if not is_open[:n_pairs].any():
            break
        new = _orthonormal(xp.take(residuals, device.put(np.flatnonzero(is_open)), axis=1), basis)
        if new.shape[1] == 0:
            break
        if basis.shape[1] + new.shape[1] > _MOST_BLOCKS * block:  # restart from the best vectors
            kept = _orthonormal(ritz[:, : 3 * block])
            best, basis, images = kept.T @ best, basis @ kept, [image @ kept for image in images]
            projected = [kept.T @ matrix @ kept for matrix in projected]
        basis = xp.concat([basis, new], axis=1)
        for index, operator in enumerate(operators):
            image = operator(new)
            images[index] = xp.concat([images[index], image], axis=1)
            projected[index] = _bordered(projected[index], basis.T @ image)
    else:
        warnings.warn(
            f"The eigenvectors did not settle in {_MOST_STEPS} steps, so they are approximate.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return values, basis[:, : best.shape[0]] @ best


def _orthonormal(columns: Array, basis: Array = None) -> Array:
    """Return orthonormal columns that span the independent part of `columns` beside `basis`."""
    xp = namespace(columns)
    columns = columns / xp.clip(xp.linalg.vector_norm(columns, axis=0), 1e-300, None)
    for least in (1e-13, 0.1):  # the second pass removes the rounding of the first
        if basis is not None:
            columns = columns - basis @ (basis.T @ columns)
        values, vectors = descending_eigh(columns.T @ columns)
        rank = np.count_nonzero(to_host(values) > least)
        columns = columns @ (vectors[:, :rank] / xp.sqrt(values[:rank]))
        if rank == 0:
            break
    return columns


def _bordered(matrix: Array, columns: Array) -> Array:
    """Extend a symmetric matrix by its next `columns`."""
    xp = namespace(matrix)
    top = xp.concat([matrix, columns[: matrix.shape[0], :]], axis=1)
    return xp.concat([top, columns.T], axis=0)
