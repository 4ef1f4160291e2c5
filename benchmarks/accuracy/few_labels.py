"""Simultaneous transfer, shared layers and selective learning, with a few target labels."""

import warnings
from collections import defaultdict

import numpy as np

from benchmarks import tasks
from benchmarks.few_labels import draw_labels, pooled
from benchmarks.report import print_table
from skiw import (
    IWFitClassifier,
    SelectiveLearningClassifier,
    SharedLayerClassifier,
    SimultaneousTransferClassifier,
    stack,
)
from skiw.exceptions import NoAdaptationWarning

SEEDS = range(3)
N_LABELS = 30


def plain(rows, seed):
    """The default network, trained on one domain."""
    return IWFitClassifier(random_state=seed).fit(*rows)


def same_classes(task, other_rows, seed):
    """Half of the remaining target rows are given without labels, and half are scored."""
    known, (X_rest, y_rest) = draw_labels(task, N_LABELS, seed)
    unlabelled, test = X_rest[::2], (X_rest[1::2], y_rest[1::2])
    source = task.X_source, task.y_source
    X, y, domain = stack(*source, *known)
    models = {
        "target only": plain(known, seed),
        "pooled": plain(pooled(source, known), seed),
        "shared layers": SharedLayerClassifier(random_state=seed).fit(X, y, sample_domain=domain),
    }
    for name, method, extra, role in (
        ("simultaneous", SimultaneousTransferClassifier, unlabelled, "target"),
        ("selective", SelectiveLearningClassifier, np.vstack([unlabelled, *other_rows]), "pool"),
    ):
        models[name] = method(random_state=seed).fit(
            np.vstack([X, extra]),
            np.append(y, np.full(len(extra), np.nan)),
            sample_domain=[*domain, *[role] * len(extra)],
        )
    return {name: model.score(*test) for name, model in models.items()}


def new_classes(task, seed):
    """The source has the digits 0 to 4, and the new task the digits 5 to 9."""
    old, new = task.y_source < 5, task.y_target >= 5
    task = task._replace(X_target=task.X_target[new], y_target=task.y_target[new])
    known, test = draw_labels(task, N_LABELS, seed)
    scores = {"target only": plain(known, seed).score(*test)}
    for name, fine_tune in (("new head", False), ("all layers", True)):
        model = SharedLayerClassifier(random_state=seed).fit(task.X_source[old], task.y_source[old])
        scores[name] = model.add_task(*known, fine_tune=fine_tune).score(*test)
    return scores


def summarise(name, runs):
    scores = defaultdict(list)
    for run in runs:
        for method, score in run.items():
            scores[method].append(100 * score)
    cells = {
        m: f"{np.mean(s):.1f} ± {np.std(s, ddof=1) / len(s) ** 0.5:.1f}" for m, s in scores.items()
    }
    return {"task": name, **cells}


def main():
    warnings.simplefilter("ignore", NoAdaptationWarning)
    office = {task.name: task for task in tasks.office_surf()}
    between = office["caltech > dslr"]
    problems = [(office["amazon > webcam"], [between.X_source, between.X_target])]
    problems += [(task, []) for task in tasks.digits()]
    print_table(
        f"Accuracy and its standard error, {N_LABELS} target labels",
        [
            summarise(task.name, (same_classes(task, others, seed) for seed in SEEDS))
            for task, others in problems
        ],
    )
    print_table(
        f"SharedLayerClassifier.add_task with new classes, {N_LABELS} labels",
        [summarise(t.name, (new_classes(t, seed) for seed in SEEDS)) for t in tasks.digits()],
    )


if __name__ == "__main__":
    main()
