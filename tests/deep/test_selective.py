from itertools import product

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional as F

from benchmarks.speed.case import documents
from skiw import SelectiveLearningClassifier, stack
from skiw.nn import MLP, TextCNN
from tests.deep.support import Snapshots, assert_same_weights, descend, tensor

X = np.random.default_rng(0).normal(size=(100, 4))
DOMAIN = np.repeat(["source", "target", "pool"], [50, 10, 40])
SOURCE, TARGET, POOL = (name == DOMAIN for name in ("source", "target", "pool"))
CLASSES = (X[:, 0] > 0).astype(int)
Y = np.where(POOL, np.nan, CLASSES)


def fit(X=X, y=Y, **params):
    defaults = {"encoder": MLP([8], "tanh"), "n_rounds": 2, "max_epochs": 3, "pretrain_epochs": 2}
    model = SelectiveLearningClassifier(
        lr=0.05, batch_size=200, scale_inputs=False, random_state=0, **defaults | params
    )
    return model.fit(X, y, sample_domain=DOMAIN)


def errors_and_costs(network):
    features = network.encoder(tensor(X))
    errors = ((network.decoder(features) - tensor(X)) ** 2).sum(dim=1)
    log_p = network.head(features).log_softmax(dim=1)
    entropy = -(log_p.exp() * log_p).sum(dim=1)
    loss = F.nll_loss(log_p, tensor(CLASSES), reduction="none")
    return errors, errors + torch.where(torch.from_numpy(POOL), entropy, loss)


def test_the_rounds_match_the_paper_in_plain_torch():
    snapshots = Snapshots()
    model = fit(n_rounds=3, pool_threshold=2, callbacks=[snapshots])
    network = snapshots.before[0]
    adam = torch.optim.Adam(network.parameters(), 0.05)
    for _ in range(2):
        descend(adam, errors_and_costs(network)[0].mean())
    selected, threshold = ~POOL, None
    for number in range(3):
        if number:
            costs = errors_and_costs(network)[1].detach().numpy()
            threshold = threshold or np.quantile(costs[SOURCE], 0.9)
            selected = TARGET | (costs < np.where(SOURCE, threshold, 2))
        adam = torch.optim.Adam(network.parameters(), 0.05)
        for _ in range(3):
            kept = errors_and_costs(network)[1] * torch.from_numpy(selected)
            descend(adam, kept[SOURCE].mean() + kept[POOL].mean() + kept[TARGET].mean())
    assert_same_weights(model.module_, network, atol=1e-4)
    assert_array_equal(model.sample_weight_, selected)
    assert_allclose(model.source_threshold_, threshold, rtol=1e-4)


def test_the_selection_is_the_best_of_all_selections():
    snapshots = Snapshots()
    model = fit(source_threshold=2.5, callbacks=[snapshots])
    costs = errors_and_costs(snapshots.after[1])[1].detach().numpy()[:10]
    best = min(product([0, 1], repeat=10), key=lambda v: (costs - 2.5) @ v)
    assert 0 < sum(best) < 10
    assert_array_equal(model.sample_weight_[:10], best)


@pytest.mark.parametrize(("n_rounds", "quota"), [(2, 2), (3, 4), (8, 10)])
def test_the_pool_gives_its_cheapest_rows_of_each_predicted_class(n_rounds, quota):
    snapshots = Snapshots()
    selected = fit(n_rounds=n_rounds, callbacks=[snapshots]).sample_weight_[POOL] > 0
    network = snapshots.before[-1]
    costs = errors_and_costs(network)[1].detach().numpy()[POOL]
    predicted = network(tensor(X[POOL])).argmax(dim=1).numpy()
    for rows in (predicted == 0, predicted == 1):
        assert_array_equal(np.sort(costs[rows & selected]), np.sort(costs[rows])[:quota])


def test_the_selection_grows_with_the_thresholds_from_the_target_alone_to_all_rows():
    selections = [
        fit(source_threshold=threshold, pool_threshold=threshold).sample_weight_
        for threshold in (0, 1, 3, np.inf)
    ]
    assert_array_equal(selections[0], TARGET)
    assert (np.diff(selections, axis=0) >= 0).all() and selections[-1].all()


def test_mislabelled_source_rows_and_distant_pool_rows_are_left_out():
    rows, y = X.copy(), Y.copy()
    flipped = np.argsort(-np.abs(X[:50, 0]))[:4]
    y[flipped] = 1 - y[flipped]
    rows[90:] = 30 * rows[90:]
    model = fit(rows, y, n_rounds=4, max_epochs=15, pretrain_epochs=0)
    assert not model.sample_weight_[flipped].any() and not model.sample_weight_[90:].any()
    assert model.sample_weight_[SOURCE].mean() > 0.8 and model.sample_weight_[POOL].any()


@pytest.mark.parametrize("kind", ["images", "tokens"])
def test_images_and_token_ids_can_be_learned(kind):
    if kind == "images":
        rows, encoder = np.repeat(X[:, :1], 16).reshape(100, 1, 4, 4), MLP([8])
    else:
        rows, encoder = (
            np.column_stack([CLASSES + 2, np.arange(100) % 3 + 4]),
            TextCNN(9, 4, [1], 8, 16),
        )
    assert fit(rows, encoder=encoder, max_epochs=20).score(rows, CLASSES) > 0.9


def test_a_bag_of_words_is_learned_with_defaults():
    data = documents(600, n_features=1000, length=30)
    rows, y, domain = stack(data.X_source, data.y_source, data.X_target, data.y_known)
    model = SelectiveLearningClassifier(random_state=0).fit(rows, y, sample_domain=domain)
    assert model.history_[0, "stage"] == "round 1"
    assert model.score(data.X_target[30:], data.y_target[30:]) > 0.6
