"""Generated numeric problems whose shift is known."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.datasets import make_moons
from sklearn.utils import Bunch

from skiw.core.random import make_rng
from skiw.core.types import Seed

TwoDomains = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def make_covariate_shift(
    n_samples: int = 500,
    n_features: int = 2,
    *,
    shift: float = 1.0,
    regression: bool = False,
    random_state: Seed = None,
) -> TwoDomains:
    """Generate two Gaussian domains that share one curved labelling rule.

    The source is N(0, I) and the target's first column has mean ``shift``, so the true density
    ratio is ``exp(shift * x0 - shift**2 / 2)``. The label follows ``x1 - x0**2 + 1``. No linear
    model fits that everywhere, so it gains from weighting the source.

    Parameters
    ----------
    n_samples : int, default=500
        Rows in each domain.
    n_features : int, default=2
        Columns, at least two. The others are noise.
    shift : float, default=1.0
        The target's mean in the first column.
    regression : bool, default=False
        Whether the labels are the noisy value of the rule, or two classes by its sign.
    random_state : int, RandomState instance or None, default=None
        Seed of the draw.

    Returns
    -------
    X_source, y_source, X_target, y_target : ndarray
        The rows and labels of each domain.
    """
    if n_features < 2:
        raise ValueError(f"n_features must be at least 2; got {n_features}.")
    rng = make_rng(random_state)
    X = rng.standard_normal((2, n_samples, n_features))
    X[1, :, 0] += shift
    value = X[..., 1] - X[..., 0] ** 2 + 1 + rng.normal(scale=0.2, size=(2, n_samples))
    y = value if regression else (value > 0).astype(int)
    return X[0], y[0], X[1], y[1]


def make_rotated_moons(
    n_samples: int = 500,
    *,
    angle: float = 30.0,
    noise: float = 0.1,
    random_state: Seed = None,
) -> TwoDomains:
    """Generate two interleaved half circles about the origin, turned in the target.

    Parameters
    ----------
    n_samples : int, default=500
        Rows in each domain.
    angle : float, default=30.0
        How far the target is turned anticlockwise, in degrees.
    noise : float, default=0.1
        Standard deviation of the noise on each coordinate.
    random_state : int, RandomState instance or None, default=None
        Seed of the draw.

    Returns
    -------
    X_source, y_source, X_target, y_target : ndarray
        The rows and labels of each domain.
    """
    seeds = make_rng(random_state).integers(2**31, size=2)
    (X_source, y_source), (X_target, y_target) = (
        make_moons(n_samples, noise=noise, random_state=seed) for seed in seeds
    )
    centre = np.array([0.5, 0.25])
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    return X_source - centre, y_source, (X_target - centre) @ [[cos, sin], [-sin, cos]], y_target


def make_label_shift(
    n_samples: int = 500,
    *,
    source_prior: Sequence[float] = (0.5, 0.5),
    target_prior: Sequence[float] = (0.1, 0.9),
    random_state: Seed = None,
) -> TwoDomains:
    """Generate two domains that have the same classes in different proportions.

    Each class is a Gaussian of unit variance, centred 1.5 along an axis of its own.

    Parameters
    ----------
    n_samples : int, default=500
        Rows in each domain.
    source_prior : sequence of float, default=(0.5, 0.5)
        The probability of each class in the source.
    target_prior : sequence of float, default=(0.1, 0.9)
        The probability of each class in the target.
    random_state : int, RandomState instance or None, default=None
        Seed of the draw.

    Returns
    -------
    X_source, y_source, X_target, y_target : ndarray
        The rows and labels of each domain.
    """
    n_classes = len(source_prior)
    if len(target_prior) != n_classes:
        raise ValueError("source_prior and target_prior must have one entry for each class.")
    rng = make_rng(random_state)
    y = np.array([rng.choice(n_classes, n_samples, p=p) for p in (source_prior, target_prior)])
    X = rng.normal(1.5 * np.eye(n_classes)[y])
    return X[0], y[0], X[1], y[1]


def _sinc_annotator(X: ArrayLike) -> np.ndarray:
    return 2 * np.sinc(np.asarray(X)[:, 0] / 2)


def make_fidelity_toy(
    n_weak: int = 100,
    n_true: int = 10,
    *,
    noise: float = 0.05,
    random_state: Seed = None,
) -> Bunch:
    """Generate the toy regression of fidelity-weighted learning (Dehghani et al., 2018).

    The truth is ``sin(x)`` and the weak annotator says ``2 sinc(x / 2)``, for x drawn uniformly
    from [-10, 10].

    Parameters
    ----------
    n_weak : int, default=100
        Rows labelled by the weak annotator.
    n_true : int, default=10
        Rows labelled by the truth, with noise.
    noise : float, default=0.05
        Standard deviation of that noise.
    random_state : int, RandomState instance or None, default=None
        Seed of the draw.

    Returns
    -------
    Bunch
        ``X_weak`` and ``y_weak``; ``X_true`` and ``y_true``; ``X_test``, an even grid of 400
        points, and the exact ``y_test``; and the function ``weak_annotator``.
    """
    rng = make_rng(random_state)
    X_weak, X_true = (rng.uniform(-10, 10, (n_rows, 1)) for n_rows in (n_weak, n_true))
    X_test = np.linspace(-10, 10, 400)[:, None]
    return Bunch(
        X_weak=X_weak,
        y_weak=_sinc_annotator(X_weak),
        X_true=X_true,
        y_true=rng.normal(np.sin(X_true[:, 0]), noise),
        X_test=X_test,
        y_test=np.sin(X_test[:, 0]),
        weak_annotator=_sinc_annotator,
    )


def make_bridge(n_samples: int = 200, *, random_state: Seed = None) -> Bunch:
    """Generate a source and a target with no feature in common, and a domain that joins them.

    There are two blocks of 50 Poisson counts, and 20 of each depend on the class. The source has
    the first block, the target the second, and the intermediate domain both.

    Parameters
    ----------
    n_samples : int, default=200
        Rows in each of the three domains.
    random_state : int, RandomState instance or None, default=None
        Seed of the draw.

    Returns
    -------
    Bunch
        ``X``, all rows; ``y``, NaN outside the source; ``sample_domain``, one of ``"source"``,
        ``"intermediate"`` and ``"target"``; and ``X_target`` and ``y_target`` to score on.
    """
    rng = make_rng(random_state)
    sample_domain = np.repeat(["source", "intermediate", "target"], n_samples)
    labels = rng.integers(2, size=3 * n_samples)
    column = np.arange(100) % 50
    rates = np.where(column < 20, np.where(column % 2 == labels[:, None], 0.6, 0.1), 0.3)
    is_source, is_target = sample_domain == "source", sample_domain == "target"
    rates[is_source, 50:] = 0
    rates[is_target, :50] = 0
    X = rng.poisson(rates).astype(float)
    return Bunch(
        X=X,
        y=np.where(is_source, labels, np.nan),
        sample_domain=sample_domain,
        X_target=X[is_target],
        y_target=labels[is_target],
    )
