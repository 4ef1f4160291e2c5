"""Turn a task into one with a few target labels."""

import numpy as np

from skiw import stack


def draw_labels(task, n_labels, seed):
    """Split the target at random into ``(X, y)`` with labels to use and ``(X, y)`` to test on."""
    order = np.random.default_rng(seed).permutation(len(task.y_target))
    return [(task.X_target[rows], task.y_target[rows]) for rows in np.split(order, [n_labels])]


def pooled(source, target):
    """Join two ``(X, y)`` pairs as if they were one domain."""
    return stack(*source, *target)[:2]
