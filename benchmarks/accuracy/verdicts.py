"""How often compare's intervals cover the truth, and what it says where the answer is known.

The truth is each method's gain on 10,000 further target rows, when it is fitted on all the data
that compare was given. A draw is covered if the intervals of all its methods hold at once.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge

import skiw
from benchmarks import tasks
from benchmarks.report import print_table
from skiw import datasets
from skiw.exceptions import SkiwWarning

N_SOURCE, N_TARGET, N_FRESH = 500, 300, 10_000
METHODS = {"reweighting": skiw.ClassifierWeighter(), "CORAL": skiw.CORALTransformer()}


def score(model: Any, X: Any, y: np.ndarray) -> float:
    return model.score(X, y) if is_classifier(model) else -np.mean((model.predict(X) - y) ** 2)


def true_scores(learner: Any, source: tuple, target: tuple, fresh: tuple) -> dict[str, float]:
    X, y, domain = skiw.stack(*source, *target)
    models = {"source only": clone(learner).fit(*source)}
    for name, step in METHODS.items():
        models[name] = clone(skiw.make_pipeline(step, learner)).fit(X, y, sample_domain=domain)
    known = ~np.isnan(y)
    if known[domain == "target"].any():
        models["pooled"] = clone(learner).fit(X[known], y[known])
        own = known & (domain == "target")
        models["target only"] = clone(learner).fit(X[own], y[own])
    return {name: score(model, *fresh) for name, model in models.items()}


def coverage(name: str, learner: Any, make: Callable, n_labels: int, n_draws: int) -> dict:
    covered, verdicts, n_wrong = [], Counter(), 0
    for seed in range(n_draws):
        X, y, X_target, y_target = make(N_TARGET + N_FRESH, random_state=seed)
        source, fresh = (X[:N_SOURCE], y[:N_SOURCE]), (X_target[N_TARGET:], y_target[N_TARGET:])
        known = np.where(np.arange(N_TARGET) < n_labels, y_target[:N_TARGET], np.nan)
        result = skiw.compare(
            learner,
            *source,
            X_target=X_target[:N_TARGET],
            y_target=known,
            methods=METHODS,
            verbose=False,
            random_state=seed,
        )
        truth = true_scores(learner, source, (X_target[:N_TARGET], known), fresh)
        columns = (result.results[column] for column in ("method", "gain_low", "gain_high"))
        covered.append(
            all(
                low <= truth[method] - truth[result.baseline] <= high
                for method, low, high in zip(*columns, strict=True)
                if method in truth
            )
        )
        verdicts[result.verdict] += 1
        n_wrong += is_wrong(result, truth)
    return (
        {
            "problem": name,
            "target labels": n_labels,
            "covered, %": 100 * np.mean(covered),
        }
        | tally(verdicts)
        | {"wrong": n_wrong}
    )


def is_wrong(result: Any, truth: dict[str, float]) -> bool:
    """Whether the winner truly loses, or a refusal forgoes a tenth of the baseline's error."""
    baseline = truth[result.baseline]
    if result.verdict == "transfer":
        return truth.get(result.best_method_, np.inf) < baseline
    error = 1 - baseline if baseline > 0 else -baseline
    forgone = max(truth.values()) - baseline
    return result.verdict == "do not transfer" and bool(forgone > error / 10)


def tally(verdicts: Counter) -> dict[str, int]:
    return {
        verdict: verdicts[verdict] for verdict in ("transfer", "cannot tell", "do not transfer")
    }


def curved_classes(n_rows: int, random_state: int) -> Any:
    return datasets.make_covariate_shift(n_rows, 10, random_state=random_state)


def curved_values(n_rows: int, random_state: int) -> Any:
    return datasets.make_covariate_shift(n_rows, 10, regression=True, random_state=random_state)


def known_answers(n_draws: int) -> list[dict]:
    """Book reviews, drawn at random for both domains; then with the source's labels flipped."""
    task = next(tasks.amazon_words())
    X, y = task.X_source[:, np.ravel(task.X_source.sum(axis=0)) >= 20], task.y_source
    counts = {"one distribution, no labels": Counter(), "flipped source, 60 labels": Counter()}
    for seed in range(n_draws):
        source, target = np.split(np.random.default_rng(seed).permutation(len(y))[:800], [600])
        known = np.where(np.arange(len(target)) < 60, y[target], np.nan)
        for verdicts, labels in zip(
            counts.values(), ((y[source], None), (1 - y[source], known)), strict=True
        ):
            result = skiw.compare(
                LogisticRegression(C=0.1),
                X[source],
                labels[0],
                X_target=X[target],
                y_target=labels[1],
                methods=[skiw.FeatureAugmentationTransformer(), skiw.ClassifierWeighter()],
                verbose=False,
                random_state=seed,
            )
            verdicts[result.verdict] += 1
    return [{"problem": name} | tally(verdicts) for name, verdicts in counts.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=60)
    n_draws = parser.parse_args().draws
    warnings.simplefilter("ignore", SkiwWarning)
    problems = [
        ("covariate shift", LogisticRegression(), curved_classes, 60),
        ("covariate shift", LogisticRegression(), curved_classes, 0),
        ("label shift", LogisticRegression(), datasets.make_label_shift, 0),
        ("covariate shift, regression", Ridge(), curved_values, 60),
        ("covariate shift, regression", Ridge(), curved_values, 0),
    ]
    rows = [coverage(*problem, n_draws) for problem in problems]
    print_table(f"95% intervals and verdicts in {n_draws} draws", rows, 0)
    print_table(f"Verdicts in {n_draws // 2} draws of book reviews", known_answers(n_draws // 2))


if __name__ == "__main__":
    main()
