"""Small two-domain problems, and comparisons that the alignment tests share."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression


def two_domains(n_source=40, n_target=30, n_features=6):
    """Correlated rows whose target is moved and stretched, and the mask of the target."""
    rng = np.random.default_rng(0)
    is_target = np.arange(n_source + n_target) >= n_source
    X = rng.normal(size=(len(is_target), n_features)) * 0.85 ** np.arange(n_features)
    X[is_target] = X[is_target] * rng.uniform(0.6, 1.5, n_features) + 0.4 * X.std(axis=0)
    return X @ np.linalg.qr(rng.normal(size=(n_features, n_features)))[0] + 0.1, is_target


def labelled(*shape):
    """The same rows, with two classes in the source and no labels in the target."""
    X, is_target = two_domains(*shape)
    return X, np.where(is_target, np.nan, X[:, 0] > 0)


def misleading_feature(n_rows=400):
    """The second feature tells the class in the source; in the target it is far off, and noise."""
    rng = np.random.default_rng(0)
    y, is_target = np.arange(n_rows) % 2, np.arange(n_rows) >= n_rows // 2
    X = rng.normal(scale=0.5, size=(n_rows, 4))
    X[:, 0] += 3 * y - 1.5
    X[:, 1] += np.where(is_target, 12, 2 * y - 1)
    return X, y, is_target


def target_accuracy(Z, y, is_target):
    model = LogisticRegression().fit(Z[~is_target], y[~is_target])
    return model.score(Z[is_target], y[is_target])


def assert_same_columns(actual, expected, tolerance=1e-7):
    """Equal up to the sign of each column, to a share of the largest entry."""
    signs = np.sign((actual * expected).sum(axis=0))
    assert_allclose(actual * signs, expected, rtol=0, atol=tolerance * np.abs(expected).max())
