"""Randomness that leaves NumPy's global generator alone, even for ``random_state=None``."""

from typing import Any

import numpy as np
from sklearn.base import clone

from skiw.core.types import Seed

_SEED_LIMIT = 2**31 - 1


def make_rng(random_state: Seed) -> np.random.Generator:
    """Return a private generator for an estimator's ``random_state``."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(_SEED_LIMIT))
    return np.random.default_rng(random_state)


def draw_seed(rng: np.random.Generator) -> int:
    """Return an integer that any library accepts as a seed."""
    return int(rng.integers(_SEED_LIMIT))


def seeded_clone(estimator: Any, rng: np.random.Generator) -> Any:
    """Clone an estimator and seed each ``random_state`` in it that the user left as None."""
    estimator = clone(estimator)
    seeds = {
        name: draw_seed(rng)
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return estimator.set_params(**seeds) if seeds else estimator
