import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

import skiw
from skiw import TKLTransformer
from tests.alignment.samples import two_domains


@pytest.mark.parametrize("damping", [1.1, 2])
def test_equals_the_quadratic_programme(damping):
    X, is_target = two_domains()
    K, source = rbf_kernel(X, gamma=0.2), ~is_target
    g, Ft = np.linalg.eigh(K[is_target][:, is_target])
    F = K[:, is_target] @ (Ft / g)[:, :-7:-1]
    best = minimize(
        lambda spectrum: np.sum((F[source] * spectrum @ F[source].T - K[source][:, source]) ** 2),
        np.zeros(6),
        constraints={"type": "ineq", "fun": lambda x: x - damping * np.append(x[1:], 0)},
        tol=1e-13,
    )
    model = TKLTransformer(6, gamma=0.2, damping=damping)
    Z = model.fit_transform(X, sample_domain=is_target)
    assert_allclose(model.eigenvalues_, best.x, atol=1e-4)
    assert_allclose(Z @ Z.T, F * best.x @ F.T, atol=1e-5)


def test_equal_domains_without_damping_give_the_kernel_back():
    X, _ = two_domains()
    model = TKLTransformer(damping=1).fit(np.vstack([X, X]), sample_domain=np.arange(140) >= 70)
    Z = model.transform(X)
    assert_allclose(Z @ Z.T, rbf_kernel(X, gamma=model.gamma_), atol=1e-7)


def test_a_feature_that_the_target_lacks_is_ignored():
    X, is_target = two_domains()
    X[is_target, 0] = 0
    model = TKLTransformer(kernel="linear").fit(X, sample_domain=is_target)
    assert_allclose(model.transform(np.eye(6))[0], 0, atol=1e-12)
    assert np.abs(model.transform(np.eye(6))[1]).max() > 0.1


def test_thinning_is_named_and_close_to_exact():
    X, is_target = two_domains(500, 500)
    exact = TKLTransformer(30).fit_transform(X, sample_domain=is_target)
    model = TKLTransformer(30, n_landmarks=250)
    Z = model.fit_transform(X, sample_domain=is_target)
    assert (model.approximation_, len(model.landmarks_)) == ("nystrom", 250)
    assert np.linalg.norm(Z @ Z.T - exact @ exact.T) < 0.1 * np.linalg.norm(exact @ exact.T)


def test_columns_in_unlike_units_all_count():
    X, y = load_wine(return_X_y=True)
    model = skiw.make_pipeline(skiw.TKLTransformer(), LogisticRegression())
    assert model.fit(X[::2], y[::2], X_target=X[1::2]).score(X[1::2], y[1::2]) > 0.9
