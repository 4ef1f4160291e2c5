import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn import functional as F

from skiw import SimultaneousTransferClassifier
from skiw.nn import MLP
from tests.deep.support import Snapshots, assert_same_weights, shifted, tensor

X, Y, DOMAIN = shifted()
SOURCE, KNOWN, TARGET = slice(96), slice(96, 104), slice(96, None)
PARTIAL = np.where(np.arange(128) < 104, Y, np.nan)


def fit(y=PARTIAL, **params):
    defaults = {"max_epochs": 4, "pretrain_epochs": 3, "lr": 0.05, "batch_size": 200}
    model = SimultaneousTransferClassifier(
        MLP([8], "tanh"), scale_inputs=False, random_state=0, **defaults | params
    )
    return model.fit(X, y, sample_domain=DOMAIN)


@pytest.mark.parametrize(("confusion_weight", "soft_label_weight"), [(0.7, 0.4), (0, 0)])
def test_the_transfer_step_matches_the_paper_in_plain_torch(confusion_weight, soft_label_weight):
    snapshots = Snapshots()
    model = fit(
        confusion_weight=confusion_weight,
        soft_label_weight=soft_label_weight,
        callbacks=[snapshots],
    )
    network, rows, y = snapshots.before[1], tensor(X), tensor(Y)
    softened = F.softmax(network(rows[SOURCE]) / 2, dim=1).detach()
    table = torch.stack([softened[y[SOURCE] == k].mean(dim=0) for k in (0, 1)])
    assert_allclose(model.soft_labels_, table, atol=1e-6)

    classifier = [*network.encoder.parameters(), *network.head.parameters()]
    domain_head = list(network.domain_head.parameters())
    adam = torch.optim.Adam([{"params": classifier}, {"params": domain_head, "lr": 0.5}], 0.05)
    for _ in range(4):
        features = network.encoder(rows)
        scores = network.head(features)
        log_q = F.pad(network.domain_head(features), (1, 0)).log_softmax(dim=1)
        classification = F.cross_entropy(scores[:104], y[:104])
        confusion = -(log_q[SOURCE].mean() + log_q[TARGET].mean()) / 2
        soft = -(table[y[KNOWN]] * (scores[KNOWN] / 2).log_softmax(dim=1)).sum(dim=1).mean()
        domain = -(log_q[SOURCE, 0].mean() + log_q[TARGET, 1].mean())
        adam.zero_grad()
        total = classification + confusion_weight * confusion + soft_label_weight * soft
        total.backward(inputs=classifier, retain_graph=True)
        domain.backward(inputs=domain_head)
        adam.step()
    assert_same_weights(model.module_, network)
    recorded = model.history_[-1, ["confusion_loss", "soft_label_loss", "domain_loss"]]
    assert_allclose(recorded, [confusion.item(), soft.item(), domain.item()], atol=1e-5)
    assert recorded[0] >= np.log(2)


def test_without_target_labels_there_is_no_soft_label_loss():
    history = fit(np.where(DOMAIN == "source", Y, np.nan)).history_
    assert history[:, "soft_label_loss"] == [0] * 4


def test_soft_labels_flatten_with_temperature_and_skip_a_class_that_the_source_lacks():
    y = np.where(np.arange(128) == 100, 2, PARTIAL)
    assert_allclose(fit(y, temperature=1e6).soft_labels_, [[1 / 3] * 3] * 2 + [[0] * 3], atol=1e-4)


def test_confusion_hides_the_domain_from_the_features():
    X, y, domain = shifted(200, 200)
    X[200:, 2:] += 2
    y = np.where(np.arange(400) < 206, y, np.nan)

    def domain_accuracy(weight):
        model = SimultaneousTransferClassifier(confusion_weight=weight, random_state=0)
        return model.fit(X, y, sample_domain=domain).history_[-1, "domain_accuracy"]

    assert domain_accuracy(1.0) < 0.7 < 0.8 < domain_accuracy(0.0)


def test_a_few_target_labels_move_the_boundary():
    X = np.random.default_rng(0).normal(size=(600, 3))
    X[300:, 2] += 4
    y = X[:, 0] > np.repeat([-0.8, 0.8], 300)
    domain = np.repeat(["source", "target"], 300)
    model = SimultaneousTransferClassifier(random_state=0)
    without, with_labels = (
        model.fit(X, np.where(np.arange(600) < n, y, np.nan), sample_domain=domain).score(
            X[330:], y[330:]
        )
        for n in (300, 330)
    )
    assert with_labels > without + 0.2
