"""TrAdaBoost beside ADAPT's, with the same learner and the same number of rounds."""

from functools import partial

import numpy as np

from benchmarks.speed.case import Case, shifted_rows

ROUNDS = 20


def learner(data):
    from sklearn.linear_model import LogisticRegression, Ridge

    return Ridge() if data.y_source.dtype.kind == "f" else LogisticRegression(max_iter=1000)


def known_rows(data):
    return data.X_target[: data.n_known], data.y_target[: data.n_known]


def ours(name, data):
    import skiw

    X, y, domain = skiw.stack(data.X_source, data.y_source, *known_rows(data))
    model = getattr(skiw, name)(learner(data), n_estimators=ROUNDS)
    return model.fit(X, y, sample_domain=domain).predict(data.X_target[data.n_known :])


def adapt(name, data):
    from adapt import instance_based

    model = getattr(instance_based, name)(learner(data), n_estimators=ROUNDS, verbose=0)
    model.fit(data.X_source, data.y_source, *known_rows(data))
    return np.ravel(model.predict(data.X_target[data.n_known :]))


CASES = [
    Case(
        "TrAdaBoostClassifier",
        partial(ours, "TrAdaBoostClassifier"),
        {"ADAPT": partial(adapt, "TrAdaBoost")},
        lambda data, predicted: np.mean(predicted == data.y_target[data.n_known :]),
        "accuracy",
        shifted_rows,
        scale=(100_000,),
    ),
    Case(
        "TrAdaBoostRegressor",
        partial(ours, "TrAdaBoostRegressor"),
        {"ADAPT": partial(adapt, "TrAdaBoostR2")},
        lambda data, predicted: -np.sqrt(np.mean((predicted - data.y_target[data.n_known :]) ** 2)),
        "-RMSE",
        partial(shifted_rows, regression=True),
        scale=(100_000,),
    ),
]
