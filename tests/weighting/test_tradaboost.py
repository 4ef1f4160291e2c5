import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import skiw
from skiw import TrAdaBoostClassifier, TrAdaBoostRegressor
from skiw.datasets import make_covariate_shift, make_label_shift
from skiw.exceptions import NoAdaptationWarning


def fit(model, X_source, y_source, X_target, y_target, **params):
    X, y, domain = skiw.stack(X_source, y_source, X_target, y_target)
    return model.fit(X, y, sample_domain=domain, **params)


def blobs(n_classes=2):
    prior = np.full(n_classes, 1 / n_classes)
    return make_label_shift(400, source_prior=prior, target_prior=prior, random_state=0)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_round_by_hand(n_classes):
    X_source, y_source, X_target, y_target = blobs(n_classes)
    model = TrAdaBoostClassifier(RidgeClassifier(), n_estimators=2, target_weight=1)
    fit(model, X_source, y_source, X_target[:60], y_target[:60])

    X, y = np.vstack([X_source, X_target[:60]]), np.append(y_source, y_target[:60])
    wrong = RidgeClassifier().fit(X, y).predict(X) != y
    error = wrong[400:].mean()
    source_beta = 1 / (1 + np.sqrt(2 * np.log(400) / 2))
    target_beta = error / (1 - error) / (n_classes - 1)
    weights = np.append(source_beta ** wrong[:400], target_beta ** -wrong[400:].astype(float))
    np.testing.assert_allclose(model.sample_weight_, weights / weights.mean())
    assert model.estimator_errors_[0] == pytest.approx(error)
    votes = np.log((n_classes - 1) * (1 / model.estimator_errors_ - 1))
    np.testing.assert_allclose(model.estimator_weights_, votes / votes.sum())


def test_one_regression_round_by_hand():
    X_source, y_source, X_target, y_target = make_covariate_shift(regression=True, random_state=0)
    model = TrAdaBoostRegressor(Ridge(), n_estimators=2)
    fit(model, X_source[:100], y_source[:100], X_target[:60], y_target[:60])

    X, y = np.vstack([X_source[:100], X_target[:60]]), np.append(y_source[:100], y_target[:60])
    deviation = np.abs(y[100:] - y[100:].mean()).mean()
    loss = np.minimum(np.abs(Ridge().fit(X, y).predict(X) - y) / (2 * deviation), 1)
    beta = loss[100:].mean() / (1 - loss[100:].mean())
    weights = np.append((1 + np.sqrt(np.log(100))) ** -loss[:100], beta ** -loss[100:])
    np.testing.assert_allclose(model.sample_weight_, weights / weights.mean())


def test_warm_starts_give_the_members_of_cold_ones():
    X_source, y_source, X_target, y_target = blobs()
    model = TrAdaBoostClassifier(LogisticRegression(tol=1e-10), n_estimators=5)
    fit(model, X_source, y_source, X_target[:60], y_target[:60])
    X, y = np.vstack([X_source, X_target[:60]]), np.append(y_source, y_target[:60])
    cold = LogisticRegression(tol=1e-10).fit(X, y, model.sample_weight_)
    np.testing.assert_allclose(model.estimators_[-1].coef_, cold.coef_, atol=1e-5)
    assert not np.allclose(model.estimators_[0].coef_, cold.coef_, atol=1e-2)


@pytest.mark.parametrize("n_flipped", [250, 400])
def test_source_rows_with_the_wrong_meaning_fade(n_flipped):
    X_source, y_source, X_target, y_target = blobs()
    y_source[:n_flipped] = 1 - y_source[:n_flipped]
    model = fit(TrAdaBoostClassifier(), X_source, y_source, X_target[:40], y_target[:40])
    pooled = fit(skiw.ReweightedClassifier(), X_source, y_source, X_target[:40], y_target[:40])
    assert pooled.score(X_target, y_target) < 0.6
    assert model.score(X_target, y_target) > 0.8


def test_the_regressor_overcomes_an_offset_in_the_source():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 3))
    y = X.sum(axis=1) + rng.normal(scale=0.2, size=900)
    model = fit(TrAdaBoostRegressor(), X[:500], y[:500] + 10, X[500:530], y[500:530])
    assert model.score(X[530:], y[530:]) > 0.9


def test_a_member_without_mistakes_ends_the_boosting():
    X_source, y_source, X_target, y_target = blobs()
    model = fit(
        TrAdaBoostClassifier(DecisionTreeClassifier()), X_source, y_source, X_target, y_target
    )
    assert len(model.estimators_) == 1


def test_rows_without_a_label_or_a_weight_have_no_effect():
    X_source, y_source, X_target, y_target = blobs()
    plain = fit(TrAdaBoostClassifier(), X_source[50:], y_source[50:], X_target[:40], y_target[:40])
    known = np.where(np.arange(400) < 40, y_target, np.nan)
    weights = np.arange(800) >= 50
    model = fit(TrAdaBoostClassifier(), X_source, y_source, X_target, known, sample_weight=weights)
    np.testing.assert_allclose(model.predict_proba(X_target), plain.predict_proba(X_target))
    np.testing.assert_allclose(model.sample_weight_, np.pad(plain.sample_weight_, (50, 360)))


def test_a_source_without_labels_is_no_source():
    X_source, _, X_target, y_target = blobs()
    with pytest.warns(NoAdaptationWarning):
        model = fit(TrAdaBoostClassifier(), X_source, np.full(400, np.nan), X_target, y_target)
    alone = skiw.ReweightedClassifier().fit(X_target, y_target)
    np.testing.assert_allclose(model.predict_proba(X_source), alone.predict_proba(X_source))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [(KNeighborsClassifier(), "sample_weight"), (skiw.ReweightedClassifier(), "stock estimator")],
)
def test_an_estimator_that_cannot_be_boosted_is_refused(estimator, message):
    with pytest.raises(TypeError, match=message):
        fit(TrAdaBoostClassifier(estimator), *blobs())
