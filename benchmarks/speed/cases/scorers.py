"""The scorers. Each runner fits a small pipeline on the source, and scores it once."""

from functools import partial

import numpy as np

from benchmarks.speed.case import Case, shifted_rows
from benchmarks.speed.cases.alignment import stacked

SKADA_NAMES = {
    "SourceScorer": "SupervisedScorer",
    "ImportanceWeightedScorer": "ImportanceWeightedScorer",
    "CircularScorer": "CircularValidation",
    "DeepEmbeddedScorer": "DeepEmbeddedValidation",
    "EntropyScorer": "PredictionEntropyScorer",
    "MixValScorer": "MixValScorer",
}


def steps():
    from sklearn.naive_bayes import GaussianNB
    from sklearn.preprocessing import StandardScaler

    return StandardScaler(), GaussianNB()


def ours(name, data):
    import skiw

    model = skiw.make_pipeline(*steps()).fit(data.X_source, data.y_source, X_target=data.X_target)
    scorer = getattr(skiw.model_selection, name)
    scorer = scorer() if name == "SourceScorer" else scorer(data.X_target)
    return scorer(model, data.X_source, data.y_source)


def from_skada(name, data):
    import skada

    scaler, classifier = steps()
    model = skada.make_da_pipeline(scaler, classifier.set_score_request(sample_weight=True))
    X, domain = stacked(data)
    y = np.append(data.y_source, np.full(len(data.y_target), -1))
    model.fit(X, y, sample_domain=domain)
    labels = {"target_labels": np.append(data.y_source, data.y_target)}
    extra = labels if name == "SupervisedScorer" else {}
    return getattr(skada.metrics, name)()(model, X, y, sample_domain=domain, **extra)


CASES = [
    Case(
        name,
        partial(ours, name),
        {"skada": partial(from_skada, theirs)},
        lambda data, score: score,
        "the score, each on its own scale:",
        shifted_rows,
    )
    for name, theirs in SKADA_NAMES.items()
]
