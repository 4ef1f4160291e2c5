"""IW-Fit on TF-IDF reviews, images and tables, beside linear models and its own baselines."""

import warnings
from collections import defaultdict

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks import tasks
from benchmarks.few_labels import draw_labels, pooled
from benchmarks.report import Figure, print_figures, print_table
from skiw import IWFitClassifier, IWFitRegressor, stack
from skiw.exceptions import NoAdaptationWarning

SEEDS = range(3)
VECTORIZERS = {
    "words and pairs": TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
    "TfidfVectorizer()": TfidfVectorizer(),
}


def mean_scores(task, n_labels, baseline, method, weightings):
    scores = defaultdict(list)
    for seed in SEEDS:
        known, test = draw_labels(task, n_labels, seed)
        source = task.X_source, task.y_source
        for name, rows in {
            "source only": source,
            "target only": known,
            "pooled": pooled(source, known),
        }.items():
            scores[name].append(baseline(seed).fit(*rows).score(*test))
        X, y, domain = stack(*source, *known)
        for weighting in weightings:
            model = method(weighting=weighting, random_state=seed).fit(X, y, sample_domain=domain)
            scores[weighting].append(model.score(*test))
    return {name: 100 * np.mean(values) for name, values in scores.items()}


def main():
    warnings.simplefilter("ignore", NoAdaptationWarning)
    rows = []
    for name, vectorizer in VECTORIZERS.items():
        task = tasks.vectorized(next(tasks.review_stars()), vectorizer)
        scores = mean_scores(
            task,
            500,
            lambda seed: LogisticRegression(max_iter=1000),
            IWFitClassifier,
            ("uniform", "loss", "variance", "hard", "soft"),
        )
        rows.append({"features": name, **scores})
    print_table("Amazon to Yelp, 500 target labels; the baselines are logistic regression", rows, 1)
    print_figures(
        "IWFitClassifier with defaults, beside pooled logistic regression",
        [Figure(row["features"], row["soft"], row["pooled"], 46.0) for row in rows],
        1,
    )

    rows = []
    for group, n_labels, method in (
        (tasks.digits(), 50, IWFitClassifier),
        (tasks.wine(), 100, IWFitRegressor),
        (tasks.airfoil(), 50, IWFitRegressor),
    ):
        for task in group:
            scores = mean_scores(
                task,
                n_labels,
                lambda seed, method=method: method(random_state=seed),
                method,
                ("uniform", "soft"),
            )
            rows.append({"task": task.name, "labels": n_labels, **scores})
    print_table("Accuracy or 100 R squared; the baselines are the same network", rows, 1)


if __name__ == "__main__":
    main()
