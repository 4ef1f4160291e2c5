"""Record the batches and the noise of an adaptation stage, to redo its steps in plain torch."""

import numpy as np
import torch
from torch.nn import functional as F

from skiw import stack
from tests.deep.support import Snapshots

N_STEPS, LR = 4, 0.01


def unlabelled_shift(n_source=24, n_target=20, shape=(4,)):
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(n_source, *shape)), rng.normal(1, 2, (n_target, *shape))
    return stack(source, np.arange(n_source) % 3, target)


def moved_blobs(n_rows=256):
    """Two classes apart in both columns. The target moves so far that the source's rule fails."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 2
    source, target = 4.0 * y[:, None] + rng.normal(size=(2, n_rows, 2))
    return source, y, target + 2.5, y


def target_score(model, X_source, y_source, X_target, y_target):
    X, y, domain = stack(X_source, y_source, X_target)
    model.set_params(random_state=0).fit(X, y, sample_domain=domain)
    return model.score(X_target, y_target)


class Recording(Snapshots):
    """Also keeps each step of the last stage, and torch's random state before it."""

    def on_train_begin(self, net, **kwargs):
        super().on_train_begin(net)
        self.steps, self.states = [], []

    def on_batch_begin(self, net, **kwargs):
        self.states.append(torch.get_rng_state())

    def on_batch_end(self, net, step, **kwargs):
        self.steps.append(step)

    def replay(self, *optimizers):
        """Yield each step's progress and rows, with its noise and its learning rate in place."""
        rates = [optimizer.param_groups[0]["lr"] for optimizer in optimizers]
        assert len(self.steps) == N_STEPS
        with torch.random.fork_rng([]):
            for number, (step, state) in enumerate(zip(self.steps, self.states, strict=True)):
                torch.set_rng_state(state)
                for optimizer, rate in zip(optimizers, rates, strict=True):
                    optimizer.param_groups[0]["lr"] = rate * [1, 1, 1, 0.5][number]
                yield number / N_STEPS, step["source"].X, step["source"].y, step["target"].X


def record(kind, X=None, y=None, sample_weight=None, **params):
    """Fit for four steps, and return the model, the recording and the module as it began."""
    rows, labels, domain = unlabelled_shift()
    recording = Recording()
    model = kind(max_epochs=2, batch_size=12, lr=LR, callbacks=[recording], random_state=0)
    model.set_params(**params).fit(
        rows if X is None else X,
        labels if y is None else y,
        sample_domain=domain,
        sample_weight=sample_weight,
    )
    return model, recording, recording.before[-1].train()


def adam(*parts, lr=LR):
    return torch.optim.Adam(torch.nn.ModuleList(parts).parameters(), lr, betas=(0.5, 0.999))


def bce(scores, answer):
    return F.binary_cross_entropy_with_logits(scores, torch.full_like(scores, answer))


def reached_by(loss, module, *names):
    """The names of those parts of the module to which the loss gives a gradient."""
    module.zero_grad()
    loss.backward(retain_graph=True)
    return {
        name
        for name in names
        if any(p.grad is not None and p.grad.any() for p in module.get_submodule(name).parameters())
    }
