"""Spectral feature alignment on the Amazon pairs, and its pivot rules on other text."""

from itertools import islice

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import skiw
from benchmarks import tasks
from benchmarks.report import Figure, print_figures, print_table

STEPS = {
    "source only": "passthrough",
    "default (label)": skiw.SFATransformer(),
    "frequency": skiw.SFATransformer(pivot_rule="frequency"),
    "domain": skiw.SFATransformer(pivot_rule="domain"),
    "literal map": skiw.SFATransformer(gamma=0.6, rescale=False),
}


def accuracies(task, C):
    scores = {}
    for name, step in STEPS.items():
        model = skiw.make_pipeline(step, LogisticRegression(C=C, max_iter=1000))
        model.fit(task.X_source, task.y_source, X_target=task.X_target)
        scores[name] = 100 * model.score(task.X_target, task.y_target)
    return scores


def mean_of(rows):
    return {name: np.mean([row[name] for row in rows]) for name in STEPS}


def main():
    amazon = [{"task": task.name} | accuracies(task, 0.1) for task in tasks.amazon_words()]
    mean = mean_of(amazon)
    print_table("Amazon reviews, accuracy in %", [*amazon, {"task": "mean"} | mean])
    figure = Figure("SFA, 12 Amazon pairs", mean["default (label)"], mean["source only"], 77.0)
    print_figures("Goal", [figure])

    every_third_pair = islice(tasks.amazon_text(), 1, None, 3)
    groups = {
        "newsgroups": (tasks.newsgroups(), 1),
        "reuters": (tasks.reuters(), 1),
        "review stars": (map(tasks.vectorized, tasks.review_stars()), 0.1),
        "Amazon as TF-IDF": (
            (tasks.vectorized(task, TfidfVectorizer(min_df=2)) for task in every_third_pair),
            1,
        ),
    }
    rows = []
    for name, (group, C) in groups.items():
        scores = [accuracies(task, C) for task in group]
        n_worse = sum(row["default (label)"] < row["source only"] - 1 for row in scores)
        rows.append(
            {"tasks": f"{name} ({len(scores)})", **mean_of(scores), "losing a point": n_worse}
        )
    print_table("Other text, mean accuracy in %", rows)


if __name__ == "__main__":
    main()
