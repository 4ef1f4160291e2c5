import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from torch.nn import functional as F

from skiw import SharedLayerClassifier
from skiw.nn import MLP
from tests.deep.support import Snapshots, assert_same_weights, descend, tensor

X = np.random.default_rng(0).normal(size=(120, 4))
TASKS = np.repeat(["a", "b"], [80, 40])
Y = np.where(TASKS == "a", X[:, 0] > 0, 5 + np.digitize(X[:, 1], [-0.5, 0.5]))
NEW_Y = np.where(X[:, 0] + X[:, 1] > 0, "high", "low")


def fit(y=Y, **params):
    defaults = {"encoder": MLP([8], "tanh"), "max_epochs": 30, "lr": 0.05, "random_state": 0}
    return SharedLayerClassifier(**defaults | params).fit(X, y, sample_domain=TASKS)


def test_each_row_is_trained_under_its_own_tasks_softmax():
    snapshots = Snapshots()
    model = fit(
        max_epochs=4, batch_size=200, balance_tasks=False, scale_inputs=False, callbacks=[snapshots]
    )
    network = snapshots.before[0]
    adam = torch.optim.Adam(network.parameters(), 0.05)
    for _ in range(4):
        features = network.encoder(tensor(X))
        first = F.cross_entropy(network.heads[0](features[:80]), tensor(Y[:80]), reduction="sum")
        second = F.cross_entropy(
            network.heads[1](features[80:]), tensor(Y[80:] - 5), reduction="sum"
        )
        descend(adam, (first + second) / 120)
    assert_same_weights(model.module_, network)


@pytest.mark.parametrize(("balance_tasks", "share"), [(True, 1 / 2), (False, 1 / 3)])
def test_the_share_of_a_small_task_in_the_batches(balance_tasks, share):
    class Tasks(Snapshots):
        def on_batch_end(self, net, batch, **kwargs):
            seen.extend(batch[1][:, 0].tolist())

    seen = []
    fit(balance_tasks=balance_tasks, callbacks=[Tasks()])
    assert np.mean(seen) == pytest.approx(share, abs=0.03)


def test_each_task_has_its_own_classes():
    model = fit()
    assert {k: v.tolist() for k, v in model.task_classes_.items()} == {"a": [0, 1], "b": [5, 6, 7]}
    probabilities = model.predict_proba(X, sample_domain=TASKS)
    assert_allclose([*probabilities[:80, :2].sum(axis=1), *probabilities[80:, 2:].sum(axis=1)], 1)
    assert model.score(X, Y, sample_domain=TASKS) > 0.9
    with pytest.raises(ValueError, match=r"sample_domain= with one of \['a', 'b'\]"):
        model.predict(X)


def test_one_tasks_classes_may_be_words_and_anothers_numbers():
    y = [*Y[:80], *NEW_Y[80:]]
    model = fit(y)
    assert model.classes_.tolist() == [0, 1, "high", "low"]
    assert np.mean(model.predict(X, sample_domain=TASKS) == np.array(y, object)) > 0.9
    assert model.score(X[:80], Y[:80], sample_domain="a") > 0.9


@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_new_task_leaves_the_old_ones_bit_identical(fine_tune):
    model = fit()
    before, features = model.predict_proba(X, sample_domain=TASKS), model.transform(X)
    model = pickle.loads(pickle.dumps(model.add_task(X, NEW_Y, fine_tune=fine_tune)))
    assert_array_equal(model.predict_proba(X, sample_domain=TASKS)[:, :5], before)
    assert_array_equal(model.transform(X, sample_domain=TASKS), features)
    assert np.array_equal(model.transform(X), features) != fine_tune
    assert model.score(X, NEW_Y) > 0.9


def test_a_new_head_is_logistic_regression_on_the_features():
    noisy = X[:, 0] + np.random.default_rng(1).normal(size=120) > 0
    model = fit(encoder=MLP([2], "tanh")).set_params(max_epochs=300, batch_size=200)
    model.add_task(X, noisy, "c")
    exact = LogisticRegression(C=1e9, tol=1e-8).fit(model.transform(X), noisy)
    probabilities = model.predict_proba(X, sample_domain="c")[:, :2]
    assert_allclose(probabilities, exact.predict_proba(model.transform(X)), atol=1e-3)


def test_a_refused_task_changes_nothing():
    model = fit(max_epochs=1)
    with pytest.raises(ValueError, match="already a task called 'a'"):
        model.add_task(X, NEW_Y, "a")
    with pytest.raises(ValueError, match="2 classes or more"):
        model.add_task(X, np.zeros(120))
    with pytest.raises(ValueError, match="3 features"):
        model.add_task(X[:, :3], NEW_Y)
    assert list(model.task_classes_) == ["a", "b"] and len(model.module_.heads) == 2


def test_a_task_with_few_rows_gains_from_the_shared_layers():
    X = np.random.default_rng(0).normal(size=(2020, 30))
    y = X.sum(axis=1) > 0
    model = SharedLayerClassifier(random_state=0)
    alone = model.fit(X[1000:1020], y[1000:1020]).score(X[1020:], y[1020:])
    model.fit(X[:1000], ~y[:1000]).add_task(X[1000:1020], y[1000:1020])
    assert model.score(X[1020:], y[1020:]) > alone + 0.1
