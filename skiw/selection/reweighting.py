"""Retrain on the source rows that resemble the target, as far as held-out errors support it."""

import numpy as np

from skiw.core.types import Floats
from skiw.selection.members import (
    SOURCE_ONLY,
    Ensemble,
    Member,
    fit_members,
    held_out_scores,
    recipe,
    scaled,
)
from skiw.selection.shift import DensityRatio, ramp
from skiw.selection.task import Task

REWEIGHTED = "reweighted"


def blend_with_reweighted(task: Task, source_only: Member, ratio: DensityRatio) -> Ensemble:
    """Return the source-only model, and the reweighted one if it has earned a share."""
    alone = {SOURCE_ONLY: (source_only, 1.0)}
    log_ratios = ratio.log(task.numbers(task.source_sample))
    # Source labels say nothing of target rows that lie beyond all source rows.
    covered = ratio.log(task.numbers(task.target_sample)) <= np.quantile(log_ratios, 0.99)
    coverage = ramp(covered.mean(), 0.2, 0.6)
    if coverage == 0 or not log_ratios.any():
        return alone

    weights = ratio.weights(task.numbers(task.source))
    recipes = [recipe(task, task.learner, "inputs", task.source, w) for w in (None, weights)]
    tested = task.sample_positions
    plain, weighted = (held_out_scores(task, one, tested, method="predict") for one in recipes)
    if plain is None or weighted is None:
        return alone
    importance = (weights * task.data.sample_weight[task.source])[tested]
    share = coverage * proven_share(task.truth(task.source_sample), plain, weighted, importance)
    fitted = fit_members(task, {REWEIGHTED: recipes[1]} if share else {})
    if not fitted:
        return alone
    blend = {SOURCE_ONLY: (source_only, 1 - share), REWEIGHTED: (fitted[REWEIGHTED], share)}
    return scaled(blend, 1.0)


def proven_share(truth: Floats, current: Floats, other: Floats, weights: Floats) -> float:
    """Return how far to move from one prediction to another, without risk to the squared error.

    The error is a parabola in the share. It is least at ``best``, and no worse than at 0 up to
    twice ``best``, so twice a lower confidence bound of ``best`` is safe.
    """
    step = other - current
    pull = weights * np.sum((truth - current) * step, axis=1)
    curvature = weights @ np.sum(step**2, axis=1)
    if curvature == 0:
        return 0.0
    best, error = pull.sum() / curvature, pull.std() * np.sqrt(len(pull)) / curvature
    return float(np.clip(min(best, 2 * (best - 2 * error)), 0, 1))
