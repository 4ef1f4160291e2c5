"""DANN on ready-made features, beside the same network without adaptation. One seed a task."""

import numpy as np

import skiw
from benchmarks import tasks
from benchmarks.report import print_table

SUITES = {
    "Amazon reviews, accuracy": (tasks.amazon_words, "DANNClassifier"),
    "Office-Caltech SURF, accuracy": (tasks.office_surf, "DANNClassifier"),
    "Wine quality, 100 R2": (tasks.wine, "DANNRegressor"),
    "Airfoil, 100 R2": (tasks.airfoil, "DANNRegressor"),
}


def score(name: str, task: tasks.Task, **params: float) -> float:
    X, y, domain = skiw.stack(task.X_source, task.y_source, task.X_target)
    model = getattr(skiw, name)(random_state=0, **params).fit(X, y, sample_domain=domain)
    return 100 * model.score(task.X_target, task.y_target)


def main() -> None:
    for title, (suite, name) in SUITES.items():
        scores = {task.name: (score(name, task, strength=0), score(name, task)) for task in suite()}
        scores["mean"] = tuple(np.mean(list(scores.values()), axis=0))
        rows = [{"task": task, "none": a, "DANN": b} for task, (a, b) in scores.items()]
        print_table(title, rows, digits=1)


if __name__ == "__main__":
    main()
