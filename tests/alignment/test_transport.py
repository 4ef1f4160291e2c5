import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import inv, sqrtm
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning

from skiw import TransportTransformer
from tests.alignment.samples import misleading_feature, target_accuracy, two_domains


def test_linear_map_equals_the_closed_form():
    X, is_target = two_domains()
    root, Ct = sqrtm(np.cov(X[~is_target].T, bias=True)), np.cov(X[is_target].T, bias=True)
    model = TransportTransformer(shrinkage=0).fit(X, sample_domain=is_target)
    assert_allclose(model.coef_, inv(root) @ sqrtm(root @ Ct @ root) @ inv(root), atol=1e-8)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("reg", [0.5, 0.02])
def test_entropic_map_equals_plain_sinkhorn(reg, container):
    X, is_target = two_domains()
    log_plan = -cdist(X[~is_target], X[is_target], "sqeuclidean") / reg
    for _ in range(int(30 / reg)):
        log_plan -= logsumexp(log_plan, axis=0)
        log_plan -= logsumexp(log_plan, axis=1, keepdims=True)
    model = TransportTransformer("entropic", reg=reg, tol=1e-4)
    Z = model.fit_transform(container(X), sample_domain=is_target)
    assert_allclose(Z[~is_target], np.exp(log_plan) @ X[is_target], atol=0.01)
    assert_array_equal(Z[is_target], X[is_target])


def test_entropic_defaults_adapt_on_any_scale_and_offset():
    X, y, is_target = misleading_feature()
    model = TransportTransformer("entropic")
    Z = model.fit_transform(X, sample_domain=is_target)
    assert target_accuracy(Z, y, is_target) > 0.9
    assert_allclose(model.fit_transform(1e8 * (X + 1e4), sample_domain=is_target) / 1e8, Z + 1e4)


def test_sampled_plan_is_named_and_close_to_exact():
    X, is_target = two_domains(600, 600, 2)
    X[is_target] += 1
    exact = TransportTransformer("entropic").fit_transform(X, sample_domain=is_target)
    model = TransportTransformer("entropic", n_landmarks=300)
    Z = model.fit_transform(X, sample_domain=is_target)
    assert (model.approximation_, model.n_landmarks_) == ("sampled_plan", 300)
    assert np.linalg.norm(Z - exact) < 0.15 * np.linalg.norm(exact - X)


def test_stopping_early_warns():
    X, is_target = two_domains()
    with pytest.warns(ConvergenceWarning, match="Raise reg or max_iter"):
        TransportTransformer("entropic", max_iter=2).fit(X, sample_domain=is_target)
