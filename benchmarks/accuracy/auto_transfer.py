"""AutoTransfer with its defaults, against the same learner trained on the source alone.

Name groups on the command line to run only those. No target label is used for fitting.
"""

import argparse
import warnings
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skiw
from benchmarks import selection_tasks as more
from benchmarks import tasks
from benchmarks.report import Figure, print_figures, print_table
from benchmarks.tasks import Task

WORDS, PLAIN = LogisticRegression(C=0.1), LogisticRegression()
FOREST = RandomForestClassifier(30)
GOALS = {"amazon": 6.0, "surf": 2.5, "digits": 10.0}


def every_third(*groups: Iterable[Task]) -> Iterable[Task]:
    return chain.from_iterable(islice(group, 0, None, 3) for group in groups)


#: The learner, the tasks, and whether half of the target is kept from fitting and scored.
GROUPS = {
    "amazon": (WORDS, tasks.amazon_words, False),
    "surf": (PLAIN, tasks.office_surf, False),
    "digits": (PLAIN, tasks.digits, False),
    "amazon-new-rows": (WORDS, tasks.amazon_words, True),
    "surf-new-rows": (PLAIN, tasks.office_surf, True),
    "digits-new-rows": (PLAIN, tasks.digits, True),
    "newsgroups": (PLAIN, tasks.newsgroups, False),
    "reuters": (PLAIN, tasks.reuters, False),
    "stars": (PLAIN, more.stars, False),
    "sentences": (PLAIN, more.sentences, False),
    "deep-features": (PLAIN, tasks.office_deep, False),
    "good-wine": (PLAIN, more.good_wine, False),
    "amazon-skewed": (WORDS, lambda: more.skewed(tasks.amazon_words()), False),
    "surf-skewed": (PLAIN, lambda: more.skewed(tasks.office_surf()), False),
    "digits-skewed": (PLAIN, lambda: more.skewed(tasks.digits()), False),
    "deep-features-skewed": (PLAIN, lambda: more.skewed(tasks.office_deep()), False),
    "no-shift": (PLAIN, more.one_distribution, False),
    "label-shift": (PLAIN, more.label_shift, False),
    "covariate-shift": (PLAIN, more.covariate_shift, False),
    "drift": (PLAIN, more.drift, False),
    "forest": (
        FOREST,
        lambda: every_third(tasks.amazon_words(), tasks.office_surf(), tasks.digits()),
        False,
    ),
    "forest-covariate-shift": (FOREST, more.covariate_shift, False),
    "forest-drift": (FOREST, more.drift, False),
}
REGRESSORS = {
    "ridge": make_pipeline(StandardScaler(), Ridge()),
    "boosting": HistGradientBoostingRegressor(max_iter=50),
    "neighbours": make_pipeline(StandardScaler(), KNeighborsRegressor()),
}


def fit(model: Any, task: Task, X_target: Any) -> Any:
    X, y, domain = skiw.stack(task.X_source, task.y_source, X_target)
    return model.fit(X, y, sample_domain=domain)


def classify(name: str, seed: int) -> list[dict[str, Any]]:
    learner, make_tasks, on_new_rows = GROUPS[name]
    seen, scored = (np.s_[::2], np.s_[1::2]) if on_new_rows else (np.s_[:], np.s_[:])
    rows = []
    for task in make_tasks():
        model = skiw.AutoTransferClassifier(learner, random_state=seed)
        fit(model, task, task.X_target[seen])
        test = task.X_target[scored], task.y_target[scored]
        plain = 100 * model.estimator_.score(*test)
        gain = 100 * model.score(*test) - plain
        rows.append(
            {"task": task.name, "shift": model.shift_.kind, "source only": plain, "gain": gain}
        )
    print_table(name, rows, 1)
    return rows


def regress(seed: int) -> list[float]:
    rows = []
    for task in more.regression():
        row: dict[str, Any] = {"task": task.name}
        for name, learner in REGRESSORS.items():
            model = fit(skiw.AutoTransferRegressor(learner, random_state=seed), task, task.X_target)
            ours, plain = (
                root_mean_squared_error(task.y_target, one.predict(task.X_target))
                for one in (model, model.estimator_)
            )
            row[name] = 100 * (ours / plain - 1)
        rows.append(row)
    print_table("Change of RMSE from source only, in percent", rows, 1)
    return [row[name] for row in rows for name in REGRESSORS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {[*GROUPS, 'regression']}")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    names = options.groups or [*GROUPS, "regression"]
    warnings.simplefilter("ignore", ConvergenceWarning)

    results = {name: classify(name, options.seed) for name in names if name != "regression"}
    gains = {name: np.array([row["gain"] for row in rows]) for name, rows in results.items()}
    summary = [
        {
            "group": name,
            "tasks": len(rows),
            "source only": np.mean([row["source only"] for row in rows]),
            "gain": gains[name].mean(),
            "worst": gains[name].min(),
            "lose more than a point": np.sum(gains[name] < -1),
        }
        for name, rows in results.items()
    ]
    figures = [Figure(name, gains[name].mean(), 0, GOALS[name]) for name in GOALS if name in gains]
    if len(figures) == len(GOALS):
        losses = sum(np.sum(gains[name] < -1) for name in GOALS)
        figures.append(Figure("of those 26, lose more than a point", losses, None, 1, True))
    if "regression" in names:
        figures.append(Figure("worst change of RMSE, %", max(regress(options.seed)), 0, 3, True))
    print_table("Accuracy, in points", summary, 1)
    print_figures("Goals", figures)


if __name__ == "__main__":
    main()
