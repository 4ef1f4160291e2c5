import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import inv, sqrtm

from skiw import CORALTransformer, TransportTransformer
from tests.alignment.samples import misleading_feature, target_accuracy, two_domains

both = pytest.mark.parametrize("cls", [CORALTransformer, TransportTransformer])


def cov(X):
    return np.cov(X.T, bias=True)


def test_equals_the_closed_form():
    X, is_target = two_domains()
    Xs, Xt = X[~is_target], X[is_target]
    model = CORALTransformer(shrinkage=0)
    Z = model.fit_transform(X, sample_domain=is_target)
    expected = (Xs - Xs.mean(axis=0)) @ inv(sqrtm(cov(Xs))) @ sqrtm(cov(Xt)) + Xt.mean(axis=0)
    assert_allclose(Z[~is_target], expected, atol=1e-8)
    assert_array_equal(Z[is_target], Xt)
    assert not np.shares_memory(model.transform(Xt), Xt)


@both
def test_defaults_match_the_covariance_of_features_in_unlike_units(cls):
    X, is_target = two_domains(4000, 4000)
    units = 10.0 ** np.arange(-3, 3)
    Z = cls().fit_transform(X * units, sample_domain=is_target) / units
    before = np.linalg.norm(cov(X[~is_target]) - cov(X[is_target]))
    assert np.linalg.norm(cov(Z[~is_target]) - cov(X[is_target])) < 0.05 * before


@both
def test_one_distribution_gives_nearly_the_identity(cls):
    X, _ = two_domains(400, 0, 20)
    model = cls().fit(X, sample_domain=np.arange(400) >= 200)
    assert_allclose(model.coef_, np.eye(20), atol=0.15)


@both
def test_defaults_adapt(cls):
    X, y, is_target = misleading_feature()
    assert target_accuracy(cls().fit_transform(X, sample_domain=is_target), y, is_target) > 0.85


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_wide_rows_equal_the_full_matrices(container):
    X, is_target = two_domains(20, 15, 260)
    Xs, Xt = X[~is_target], X[is_target]
    model = CORALTransformer(shrinkage=0.3)
    Z = model.fit_transform(container(X), sample_domain=is_target)
    Cs, Ct = (0.7 * C + 0.3 * np.trace(C) / 260 * np.eye(260) for C in (cov(Xs), cov(Xt)))
    expected = (Xs - Xs.mean(axis=0)) @ inv(sqrtm(Cs)) @ sqrtm(Ct) + Xt.mean(axis=0)
    assert model.approximation_ is None
    assert model.coef_.shape[0] < 35
    assert_allclose(Z[~is_target], expected, atol=1e-5)


def test_low_rank_is_named_and_close_to_exact():
    X, is_target = two_domains(300, 300, 60)
    exact = CORALTransformer(shrinkage=0.05).fit_transform(X, sample_domain=is_target)
    model = CORALTransformer(shrinkage=0.05, n_components=20)
    Z = model.fit_transform(X, sample_domain=is_target)
    assert model.approximation_ == "low_rank"
    assert np.linalg.norm(Z - exact) < 0.1 * np.linalg.norm(exact - X)


def test_many_sparse_features_take_little_memory():
    X = sparse.random_array((1100, 20_000), density=0.002, format="csr", rng=0)
    tracemalloc.start()
    CORALTransformer(n_components=10).fit(X, sample_domain=np.arange(1100) >= 550)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # the dense rows alone would take 176 MB


@both
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_constant_and_repeated_columns_without_shrinkage(cls, container):
    X, is_target = two_domains()
    X = np.column_stack([X, X[:, 0], np.full(len(X), 0.3)])
    Z = cls(shrinkage=0).fit_transform(container(X), sample_domain=is_target)
    assert_allclose(cov(Z[~is_target]), cov(X[is_target]), atol=1e-6)


def test_a_domain_of_equal_rows_is_refused():
    X, is_target = two_domains()
    X[is_target] = 1
    with pytest.raises(ValueError, match="2 different rows"):
        CORALTransformer().fit(X, sample_domain=is_target)
