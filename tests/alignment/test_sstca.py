import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from skiw import SSTCATransformer, TCATransformer
from skiw.alignment import sstca
from tests.alignment.samples import (
    assert_same_columns,
    misleading_feature,
    target_accuracy,
    two_domains,
)


def dense_solve(X, y, is_target, K, are_classes, mu, smoothness):
    n, squares = len(X), cdist(X, X, "sqeuclidean")
    standard = np.nan_to_num((y - np.nanmean(y)) / np.nanstd(y))
    Ky = 0.5 * (y[:, None] == y if are_classes else np.outer(standard, standard)) + 0.5 * np.eye(n)
    is_near = squares.argsort(axis=1).argsort(axis=1) <= 5
    M = np.exp(-squares / (2 * squares.mean())) * (is_near | is_near.T)
    G, H = np.diag(M.sum(axis=1)) - M, np.eye(n) - 1 / n
    e = np.where(is_target, -1 / is_target.sum(), 1 / (~is_target).sum())
    B = K.T @ (np.outer(e, e) + smoothness / n**2 * G) @ K + mu * np.eye(K.shape[1])
    return scipy.linalg.eigh(K.T @ H @ Ky @ H @ K, B)


@pytest.mark.parametrize("shape", [(40, 30, 6), (20, 15, 90), (160, 140, 270)])
@pytest.mark.parametrize(
    ("kernel", "container", "are_classes"),
    [("primal", sparse.csr_array, True), ("linear", np.asarray, False), ("rbf", np.asarray, True)],
)
def test_solves_the_generalised_eigenproblem(kernel, container, are_classes, shape):
    X, is_target = two_domains(*shape)
    y = np.where(is_target, np.nan, np.digitize(X[:, 0], [0, 0.2]) if are_classes else X[:, 0])
    model = SSTCATransformer(4, kernel=kernel, mu=0.1, gamma=0.2, smoothness=50, scaling="unit")
    Z = model.fit_transform(container(X), y)
    K = {"primal": X - X.mean(axis=0), "linear": X @ X.T}.get(
        kernel, np.exp(-0.2 * cdist(X, X, "sqeuclidean"))
    )
    rho, W = dense_solve(X, y, is_target, K, are_classes, 0.1, 50)
    assert_allclose(model.eigenvalues_, rho[:-5:-1], rtol=1e-6)
    assert_same_columns(Z, K @ normalize(W[:, :-5:-1], axis=0), 1e-4)


def test_without_labels_and_graph_it_is_tca():
    X, is_target = two_domains()
    y = np.where(is_target, np.nan, X[:, 0] > 0)
    Z = SSTCATransformer(3, label_weight=0, smoothness=0).fit_transform(X, y)
    assert_allclose(Z, TCATransformer(3).fit_transform(X, y), atol=1e-10)


def test_labels_pick_the_component_and_the_gap_is_removed():
    X, y, is_target = misleading_feature()
    X[:, 2] *= 10
    known = np.where(is_target, np.nan, y)
    assert target_accuracy(TCATransformer(1).fit_transform(X, known), y, is_target) < 0.65
    assert target_accuracy(SSTCATransformer(1).fit_transform(X, known), y, is_target) > 0.9


def test_sampled_graph_and_nystrom_are_named_and_close(monkeypatch):
    X, is_target = two_domains(300, 300)
    y = np.where(is_target, np.nan, X[:, 0] > 0)
    exact = SSTCATransformer(4, kernel="rbf").fit_transform(X, y)
    monkeypatch.setattr(sstca, "_GRAPH_ROWS", 300)
    model = SSTCATransformer(4, kernel="rbf", n_landmarks=200)
    Z = model.fit_transform(X, y)
    assert model.approximation_ == "nystrom+sampled_graph"
    assert np.degrees(scipy.linalg.subspace_angles(Z, exact).max()) < 1
