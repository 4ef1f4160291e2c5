"""TrAdaBoost with a few target labels, beside its base learner on the target alone and pooled."""

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, root_mean_squared_error
from sklearn.tree import DecisionTreeRegressor

import skiw
from benchmarks import tasks
from benchmarks.report import print_table

N_DRAWS = 5


def compare(task, base, n_labels):
    boosting = skiw.TrAdaBoostClassifier if is_classifier(base) else skiw.TrAdaBoostRegressor
    metric = accuracy_score if is_classifier(base) else root_mean_squared_error
    scores = {"target only": [], "pooled": [], "TrAdaBoost": []}
    for seed in range(N_DRAWS):
        known, test = np.split(
            np.random.default_rng(seed).permutation(len(task.y_target)), [n_labels]
        )
        few = task.X_target[known], task.y_target[known]
        X, y, domain = skiw.stack(task.X_source, task.y_source, *few)
        models = (
            clone(base).fit(*few),
            clone(base).fit(X, y),
            boosting(base).fit(X, y, sample_domain=domain),
        )
        for name, model in zip(scores, models, strict=True):
            scores[name].append(metric(task.y_target[test], model.predict(task.X_target[test])))
    row = {"task": task.name, "learner": type(base).__name__, "labels": n_labels}
    return row | {name: np.mean(values) for name, values in scores.items()}


def main():
    reviews = next(task for task in tasks.amazon_text() if task.name == "books > kitchen")
    reviews = tasks.vectorized(reviews, CountVectorizer(binary=True, min_df=2))
    logistic = LogisticRegression(max_iter=1000)
    rows = [compare(reviews, logistic, 100)]
    rows += [compare(next(group), logistic, 50) for group in (tasks.digits(), tasks.reuters())]
    print_table(f"Accuracy, mean of {N_DRAWS} draws", rows, 3)

    tree = DecisionTreeRegressor(max_depth=4, random_state=0)
    rows = [compare(task, Ridge(), 50) for task in tasks.wine()]
    rows += [compare(task, tree, 50) for task in tasks.airfoil()]
    print_table(f"RMSE, mean of {N_DRAWS} draws", rows, 3)


if __name__ == "__main__":
    main()
