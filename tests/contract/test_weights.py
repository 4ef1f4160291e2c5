"""What ``sample_weight_`` and ``predict_weights`` promise."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler

import skiw
from skiw.exceptions import PoorOverlapWarning
from tests.contract.subjects import every, fit, fitted, is_weighter, make, problem


class Recorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.weights_, self.classes_ = X, y, sample_weight, np.unique(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.classes_[0])


def estimates_a_ratio(cls):
    return is_weighter(cls) and cls.__name__ not in ("PUIWeighter", "LabelShiftWeighter")


@every()
def test_one_weight_for_each_row(cls):
    weights = getattr(fitted(cls), "sample_weight_", None)
    assert weights is not None or not is_weighter(cls)
    if weights is not None:
        assert weights.shape == (110,)
        assert np.all(weights >= 0)
        assert weights.any()


@every(is_weighter)
def test_target_rows_weigh_one_if_labelled_and_else_nothing(cls):
    task = problem(cls)
    task.y[60:64] = [0, 1, 0, 1]
    weights = fit(make(cls), task).sample_weight_
    np.testing.assert_array_equal(weights[60:], np.arange(50) < 4)


@every(is_weighter)
def test_the_users_weights_multiply(cls):
    own = np.linspace(0, 3, 110)
    weights = fit(make(cls), problem(cls), sample_weight=own).sample_weight_
    np.testing.assert_allclose(weights, own * fitted(cls).sample_weight_)


@every(lambda cls: is_weighter(cls) or cls.__name__.startswith("PUI"))
def test_the_users_weights_may_be_zero_on_the_unlabelled_target(cls):
    task = problem(cls)
    model = fit(make(cls), task, sample_weight=task.domain == "source")
    np.testing.assert_allclose(model.sample_weight_, fitted(cls).sample_weight_)


@every(is_weighter)
def test_fitted_rows_keep_their_weight_in_any_subset(cls):
    rows = [41, 3, 17, 3]
    weights = fitted(cls).predict_weights(problem(cls).X[rows])
    np.testing.assert_allclose(weights, fitted(cls).sample_weight_[rows], rtol=1e-4, atol=1e-6)


@every(estimates_a_ratio)
def test_every_source_row_gets_a_weight_with_mean_one(cls):
    task = problem(cls, n_source=1001, n_target=300)
    model = fit(make(cls), task)
    weights = model.sample_weight_[:1001]
    assert weights.mean() == pytest.approx(1)
    assert model.effective_sample_size_ == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    source, target = task.X[:1001, :2], task.X[1001:, :2].mean(axis=0)
    moved = np.average(source, axis=0, weights=weights)
    assert np.linalg.norm(moved - target) < np.linalg.norm(source.mean(axis=0) - target)


@every(estimates_a_ratio)
def test_identical_domains_weigh_close_to_one(cls):
    X = problem(cls, n_source=300).X[:300]
    model = make(cls).fit(np.vstack([X, X]), sample_domain=np.arange(600) >= 300)
    assert model.sample_weight_[:300].std() < 0.2


@every(estimates_a_ratio)
def test_without_overlap_no_handful_takes_all(cls):
    task = problem(cls, n_source=300, n_target=300)
    task.X[300:] += 30
    with pytest.warns(PoorOverlapWarning):
        model = fit(make(cls), task)
    assert np.isfinite(model.sample_weight_).all()
    assert model.effective_sample_size_ >= 15


@every(is_weighter)
def test_the_last_estimator_receives_exactly_the_weights(cls):
    task = problem(cls)
    expected = fitted(cls).sample_weight_[:60]
    pipeline = skiw.make_pipeline(make(cls), StandardScaler(), Recorder())
    pipeline.fit(task.X[:60], task.y[:60].astype(int), X_target=task.X[60:])
    np.testing.assert_array_equal(pipeline[-1].weights_, expected)
    np.testing.assert_allclose(pipeline[-1].X_, StandardScaler().fit_transform(task.X)[:60])
    wrapper = fit(skiw.ReweightedClassifier(Recorder(), make(cls)), task)
    np.testing.assert_array_equal(wrapper.estimator_.weights_, expected)
