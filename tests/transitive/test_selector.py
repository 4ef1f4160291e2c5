import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from skiw import IntermediateDomainSelector
from skiw.datasets import make_bridge
from skiw.exceptions import NoAdaptationWarning


@pytest.fixture(scope="module")
def task():
    """The bridge, and two decoys: more rows like the source, and more like the target."""
    task, other = make_bridge(random_state=0), make_bridge(random_state=1)
    task.X = np.vstack([task.X, other.X[:200], other.X_target])
    task.y = np.append(task.y, np.full(400, np.nan))
    task.sample_domain = np.append(task.sample_domain, np.repeat(["a", "z"], 200))
    return task


def fit(task, estimator=None, **params):
    selector = IntermediateDomainSelector(estimator, random_state=0)
    return selector.fit(task.X, task.y, **{"sample_domain": task.sample_domain} | params)


def test_it_finds_the_bridge_and_crosses_it(task):
    selector = fit(task)
    assert selector.candidates_ == ["a", "intermediate", "z"]
    assert selector.best_domain_ == "intermediate"
    assert len(selector.estimator_.memberships_) == 600
    assert selector.score(task.X_target, task.y_target) > 0.93


def test_the_six_features(task):
    features = fit(task).triple_features_
    assert np.all((features >= 0) & (features <= [1, 1, 1, 2, 2, 2]))
    assert not np.ptp(features[:, [0, 2, 4]], axis=0).any()
    np.testing.assert_allclose(features[[0, 2], 3:], [[0, 2, 2], [2, 2, 0]], atol=0.3)
    assert features[1, 1] < features[0, 1]


def test_past_triples_overrule_the_heuristic(task):
    past = np.random.default_rng(0).uniform(0, [1, 1, 1, 2, 2, 2], size=(60, 6))
    helped = past[:, 3] < 1
    with pytest.warns(NoAdaptationWarning, match="no feature in common"):
        selector = fit(task, past_triples=(past, helped))
    assert selector.best_domain_ == "a"
    expected = LogisticRegression().fit(past, helped).predict_proba(selector.triple_features_)
    np.testing.assert_allclose(selector.scores_, expected[:, 1])


def test_a_candidate_without_weight_is_no_candidate(task):
    assert fit(task, sample_weight=task.sample_domain != "z").candidates_ == ["a", "intermediate"]


def test_bad_arguments_are_named(task):
    with pytest.raises(ValueError, match="past_triples"):
        fit(task, past_triples=(np.ones((4, 5)), [0, 1, 0, 1]))
    with pytest.raises(TypeError, match="LogisticRegression would ignore"):
        fit(task, LogisticRegression())
    with pytest.raises(ValueError, match="'lone' has 1 row"):
        fit(task, sample_domain=[*task.sample_domain[:-1], "lone"])
