"""The networks that use a few target labels, each beside its own step in a bare torch loop."""

from functools import partial

import numpy as np

from benchmarks.speed.case import Case, documents, shifted_rows

WIDTH, BATCH, EPOCHS, LR = 128, 64, 10, 1e-3


def accuracy(data, predicted):
    return float(np.mean(predicted[data.n_known :] == data.y_target[data.n_known :]))


def minus_rmse(data, predicted):
    return -float(np.sqrt(np.mean((predicted - data.y_target)[data.n_known :] ** 2)))


def ours(name, data, **params):
    import skiw
    from skiw.nn import MLP

    X, y, domain = skiw.stack(data.X_source, data.y_source, data.X_target, data.y_known)
    shared = {"max_epochs": EPOCHS, "batch_size": BATCH, "lr": LR, "device": "cpu"}
    model = getattr(skiw, name)(MLP((WIDTH, WIDTH)), random_state=0, **shared | params)
    return model.fit(X, y, sample_domain=domain).predict(data.X_target)


class Bare:
    """What a bare loop needs: scaled rows, the same encoder, and fused Adam over shuffled rows."""

    def __init__(self, data, n_outputs=2):
        import torch
        from scipy import sparse
        from sklearn.preprocessing import scale
        from torch import nn

        torch.manual_seed(0)
        if sparse.issparse(data.X_source):
            X = sparse.vstack([data.X_source, data.X_target], dtype=np.float32)
            self.rows = lambda index: torch.from_numpy(X[index.numpy()].toarray())
        else:
            X = torch.tensor(scale(np.vstack([data.X_source, data.X_target])), dtype=torch.float32)
            self.rows = X.__getitem__
        y = torch.from_numpy(np.append(data.y_source, data.y_target))
        self.y = y.float() if n_outputs == 1 else y
        self.source, self.target = torch.arange(len(y)).tensor_split([len(data.y_source)])
        self.known = self.target[: data.n_known]
        self.encoder = nn.Sequential(
            nn.Linear(X.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
        )
        self.head = nn.Linear(WIDTH, n_outputs)
        self.network = nn.Sequential(self.encoder, self.head)

    def train(self, loss, rows, *other_parts, epochs=EPOCHS):
        import torch

        parts = torch.nn.ModuleList([self.network, *other_parts])
        adam = torch.optim.Adam(parts.parameters(), LR, fused=True)
        for epoch in range(epochs):
            for index in rows[torch.randperm(len(rows))].split(BATCH):
                adam.zero_grad()
                loss(index, epoch).backward()
                adam.step()

    def losses(self, index):
        from torch.nn import functional as F

        outputs, y = self.network(self.rows(index)), self.y[index]
        if y.is_floating_point():
            return (outputs[:, 0] - y) ** 2
        return F.cross_entropy(outputs, y, reduction="none")

    def pretrain(self):
        self.train(lambda index, epoch: self.losses(index).mean(), self.source)

    def predict(self):
        import torch

        with torch.no_grad():
            outputs = torch.cat([self.network(self.rows(i)) for i in self.target.split(1024)])
        return (outputs[:, 0] if outputs.shape[1] == 1 else outputs.argmax(dim=1)).numpy()


def some(rows):
    import torch

    return rows if len(rows) <= BATCH else rows[torch.randint(len(rows), (BATCH,))]


def bare_iwfit(data, n_outputs=2):
    import torch

    bare = Bare(data, n_outputs)
    bare.pretrain()
    history = torch.zeros(len(bare.y), EPOCHS)

    def loss(index, epoch):
        losses, share = bare.losses(index), 1 - epoch / (EPOCHS - 1)
        history[index, epoch] = losses.detach()
        scores = share * losses.detach() + 1
        if epoch >= 2:
            variance = history[index, :epoch].var(dim=1, correction=0)
            scores += (1 - share) * (variance + variance**2 / (epoch - 1)).sqrt()
        return (scores / scores.mean() * losses).mean()

    bare.train(loss, bare.known)
    return bare.predict()


def bare_simultaneous(data):
    import torch
    from torch.nn import functional as F

    bare, domain_head = Bare(data), torch.nn.Linear(WIDTH, 2)
    bare.pretrain()
    softened = (bare.network(bare.rows(bare.source)).detach() / 2).softmax(dim=1)
    table = torch.stack([softened[bare.y[bare.source] == k].mean(dim=0) for k in (0, 1)])

    def loss(source, epoch):
        known, target = some(bare.known), some(bare.target)
        features = bare.encoder(bare.rows(torch.cat([known, source, target])))
        scores, both = bare.head(features[: -len(target)]), features[len(known) :]
        domains = (torch.arange(len(both)) >= len(source)).long()
        fixed = F.linear(both, domain_head.weight.detach(), domain_head.bias.detach())
        return (
            F.cross_entropy(scores, bare.y[torch.cat([known, source])])
            - 0.01 * fixed.log_softmax(dim=1).mean()
            + 0.1 * F.cross_entropy(scores[: len(known)] / 2, table[bare.y[known]])
            + F.cross_entropy(domain_head(both.detach()), domains)
        )

    bare.train(loss, bare.source, domain_head)
    return bare.predict()


def bare_shared_layers(data):
    import torch
    from torch.nn import functional as F

    bare, source_head = Bare(data), torch.nn.Linear(WIDTH, 2)

    def loss(index, epoch):
        features = bare.encoder(bare.rows(index))
        is_source = (index < len(bare.source))[:, None]
        scores = torch.where(is_source, source_head(features), bare.head(features))
        return F.cross_entropy(scores, bare.y[index])

    bare.train(loss, torch.cat([bare.source, bare.known]), source_head)
    return bare.predict()


def bare_selective(data):
    import torch
    from torch import nn
    from torch.nn import functional as F

    bare = Bare(data)
    decoder = nn.Sequential(
        nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, data.X_source.shape[1])
    )
    pool = bare.target[data.n_known :]

    def costs(labelled, unlabelled):
        X = bare.rows(torch.cat([labelled, unlabelled]))
        features = bare.encoder(X)
        first, second = bare.head(features).split([len(labelled), len(unlabelled)])
        loss = F.cross_entropy(first, bare.y[labelled], reduction="none")
        entropy = F.cross_entropy(second, second.softmax(dim=1), reduction="none")
        return ((decoder(features) - X) ** 2).sum(dim=1) + torch.cat([loss, entropy])

    def loss(source, epoch):
        batches = [source, some(bare.known), some(chosen_pool)]
        parts = costs(torch.cat(batches[:2]), batches[2]).split([len(b) for b in batches])
        shares = len(chosen) / len(bare.source), 1, len(chosen_pool) / len(pool)
        return sum(s * part.mean() for s, part in zip(shares, parts, strict=True) if s)

    chosen, chosen_pool, limits = bare.source, pool[:0], None
    for number in range(5):
        if number:
            with torch.no_grad():
                on_source, on_pool = costs(bare.source, pool).split([len(bare.source), len(pool)])
            limits = limits or (on_source.quantile(0.9), on_pool.quantile(0.1))
            chosen, chosen_pool = bare.source[on_source < limits[0]], pool[on_pool < limits[1]]
        bare.train(loss, chosen, decoder, epochs=2)
    return bare.predict()


def adapt_fine_tuning(data):
    from adapt.parameter_based import FineTuning
    from sklearn.preprocessing import StandardScaler
    from tensorflow import keras

    scaler = StandardScaler().fit(np.vstack([data.X_source, data.X_target]))
    X_source, X_target = scaler.transform(data.X_source), scaler.transform(data.X_target)
    encoder = keras.Sequential([keras.layers.Dense(WIDTH, "relu") for _ in range(2)])
    task = keras.Sequential([keras.layers.Dense(1, "sigmoid")])
    known = X_target[: data.n_known], data.y_target[: data.n_known]
    for X, y in ((X_source, data.y_source), known):
        adam = keras.optimizers.Adam(LR)
        model = FineTuning(encoder, task, loss="bce", optimizer=adam, verbose=0, random_state=0)
        model.fit(X, y, epochs=EPOCHS, batch_size=BATCH, verbose=0)
        encoder, task = model.encoder_, model.task_
    return model.predict(X_target, verbose=0).ravel() > 0.5


def classifier_case(name, run, peers, data=shifted_rows, **options):
    return Case(name, run, peers, accuracy, "target accuracy", data, **options)


BARE = "bare torch loop"
single = partial(shifted_rows, dtype=np.float32)

CASES = [
    classifier_case(
        "IWFitClassifier",
        partial(ours, "IWFitClassifier", pretrain_epochs=EPOCHS),
        {BARE: bare_iwfit, "ADAPT FineTuning": adapt_fine_tuning},
        single,
        scale=(100_000,),
    ),
    classifier_case(
        "IWFitClassifier, sparse",
        partial(ours, "IWFitClassifier", pretrain_epochs=EPOCHS),
        {BARE: bare_iwfit},
        documents,
    ),
    Case(
        "IWFitRegressor",
        partial(ours, "IWFitRegressor", pretrain_epochs=EPOCHS),
        {BARE: partial(bare_iwfit, n_outputs=1)},
        minus_rmse,
        "minus target RMSE",
        partial(shifted_rows, regression=True),
    ),
    classifier_case(
        "SimultaneousTransferClassifier",
        partial(ours, "SimultaneousTransferClassifier", pretrain_epochs=EPOCHS),
        {BARE: bare_simultaneous},
    ),
    classifier_case(
        "SharedLayerClassifier",
        partial(ours, "SharedLayerClassifier"),
        {BARE: bare_shared_layers},
        single,
    ),
    classifier_case(
        "SelectiveLearningClassifier",
        partial(ours, "SelectiveLearningClassifier", n_rounds=5, max_epochs=2, pretrain_epochs=0),
        {BARE: bare_selective},
    ),
]
