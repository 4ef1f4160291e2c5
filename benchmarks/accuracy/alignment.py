"""Feature alignment: published figures, the defaults on many tasks, and each approximation.

Name sections to run only those: ``published``, ``solver``, ``defaults``, ``augmentation``,
``approximations``.
"""

import sys
import time
import warnings
from itertools import islice

import numpy as np
import scipy.linalg
from scipy.spatial.distance import pdist
from sklearn.base import is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC

import skiw
from benchmarks import tasks
from benchmarks.report import Figure, print_figures, print_table


def stacked(task):
    return skiw.stack(task.X_source, task.y_source, task.X_target)


def mapped(task, transformer):
    """The task in the transformer's output; None leaves it as it is."""
    if transformer is None:
        return task
    X, y, domain = stacked(task)
    Z, n_source = transformer.fit_transform(X, y, sample_domain=domain), len(task.y_source)
    return task._replace(X_source=Z[:n_source], X_target=Z[n_source:])


def unit_rows(task):
    return task._replace(X_source=normalize(task.X_source), X_target=normalize(task.X_target))


def score(model, task):
    """Target accuracy in percent, or RMSE."""
    predicted = model.fit(task.X_source, task.y_source).predict(task.X_target)
    if is_regressor(model):
        return root_mean_squared_error(task.y_target, predicted)
    return 100 * np.mean(predicted == task.y_target)


def mean_score(model, some_tasks, transformer=None):
    return np.mean([score(model, mapped(task, transformer)) for task in some_tasks])


def papers_tca(task, n_components, mu, **params):
    """The published runs divide L by its norm, which multiplies mu by it."""
    norm = 1 / len(task.y_source) + 1 / len(task.y_target)
    return mapped(task, skiw.TCATransformer(n_components, mu=mu * norm, **params))


def published():
    office, nearest = list(tasks.office_surf()), KNeighborsClassifier(1)
    plain, logistic = mean_score(nearest, office), LogisticRegression(max_iter=1000)
    protocol_b = [unit_rows(papers_tca(unit_rows(t), 30, 1, kernel="linear")) for t in office]
    protocol_j = [papers_tca(t, 100, 1, kernel="linear", scaling="unit") for t in office]
    tkl = [mapped(task, skiw.TKLTransformer()) for task in office]
    plain_svm = np.mean([score(SVC(C=10, gamma=1 / 1600), task) for task in office])
    figures = [
        Figure(
            "TCA, protocol B, 1-NN (published 46.2)", mean_score(nearest, protocol_b), plain, 45.9
        ),
        Figure("TCA, protocol J, 1-NN (published 43.61)", mean_score(nearest, protocol_j), plain),
        Figure(
            "TCA with defaults, logistic regression",
            mean_score(logistic, office, skiw.TCATransformer()),
            mean_score(logistic, office),
            48.0,
        ),
        Figure(
            "TKL, SVC(kernel='linear', C=10)",
            mean_score(SVC(kernel="linear", C=10), tkl),
            plain_svm,
            50.3,
        ),
        Figure("TKL, LinearSVC(C=10)", mean_score(LinearSVC(C=10), tkl), plain_svm),
    ]
    for name, gfk, goal in (
        ("20 dimensions", skiw.GFKTransformer(20), 44.42),
        ("automatic dimension", skiw.GFKTransformer("auto"), None),
        ("PLS source basis", skiw.GFKTransformer(20, source_basis="pls"), None),
    ):
        figures.append(Figure(f"GFK, {name}, 1-NN", mean_score(nearest, office, gfk), plain, goal))
    print_figures("Office-Caltech SURF, mean accuracy over 12 pairs", figures)

    figures = []
    for task, figure in zip(map(unit_rows, tasks.digits()), (51.05, 56.28), strict=True):
        found = score(nearest, papers_tca(task, 100, 0.1, scaling="unit"))
        figures.append(Figure(f"{task.name} (published {figure})", found, score(nearest, task)))
    print_figures("Primal TCA on digits, 1-NN", figures)


def solver():
    from skada import TransferComponentAnalysisAdapter

    def seconds(function):
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    X, _, domain = stacked(next(tasks.digits()))
    X, is_target = X.astype(np.float64), domain == "target"
    codes, model = np.where(is_target, -2, 1), skiw.TCATransformer(30, kernel="rbf")
    peer = TransferComponentAnalysisAdapter("rbf", 30)
    Z = model.fit_transform(X, sample_domain=codes)
    ours = min(seconds(lambda: model.fit_transform(X, sample_domain=codes)) for _ in range(2))
    ratio = seconds(lambda: peer.fit_transform(X, sample_domain=codes)) / ours

    K = rbf_kernel(X, gamma=model.gamma_)
    gap, centred = K[~is_target].mean(axis=0) - K[is_target].mean(axis=0), K - K.mean(axis=0)
    A, B = centred.T @ centred, np.outer(gap, gap) + model.mu_ * np.eye(len(K))
    W = scipy.linalg.eigh(A, B, subset_by_index=(len(K) - 30, len(K) - 1))[1]
    angle = np.degrees(scipy.linalg.subspace_angles(Z, K @ W).max())
    figures = [
        Figure("times as fast as skada", ratio, goal=20),
        Figure("degrees from a dense solve", angle, goal=0.01, lower_is_better=True),
    ]
    print_figures("TCA, RBF, 30 components, 3,800 digits in float64", figures, digits=6)


def defaults():
    suites = {
        "SURF": (tasks.office_surf(), LogisticRegression()),
        "deep Office": (tasks.office_deep(), LogisticRegression()),
        "digits": (tasks.digits(), LogisticRegression()),
        "Reuters": (tasks.reuters(), LogisticRegression()),
        "books, DVD": (islice(tasks.amazon_words(), 2), LogisticRegression(C=0.1)),
        "wine RMSE": (tasks.wine(), Ridge()),
        "airfoil RMSE": (tasks.airfoil(), Ridge()),
    }
    methods = {
        "no adaptation": None,
        "TCA": skiw.TCATransformer(),
        "TCA, linear": skiw.TCATransformer(kernel="linear"),
        "TCA, RBF": skiw.TCATransformer(kernel="rbf"),
        "SSTCA": skiw.SSTCATransformer(),
        "SSTCA, linear": skiw.SSTCATransformer(kernel="linear"),
        "CORAL": skiw.CORALTransformer(),
        "subspace alignment": skiw.SubspaceAlignmentTransformer(),
        "GFK": skiw.GFKTransformer(),
        "TKL": skiw.TKLTransformer(),
        "transport, linear": skiw.TransportTransformer(),
        "transport, entropic": skiw.TransportTransformer("entropic"),
    }
    rows = [{"": name} for name in methods]
    for suite, (some_tasks, model) in suites.items():
        some_tasks = list(some_tasks)
        for row, method in zip(rows, methods.values(), strict=True):
            row[suite] = mean_score(model, some_tasks, method)
    print_table("Each method with its defaults, then a linear model", rows)


def augmentation(n_known=100):
    rows = []
    for suite, some_tasks, model in (
        ("books, DVD", islice(tasks.amazon_words(), 2), LogisticRegression(C=0.1)),
        ("Reuters", tasks.reuters(), LogisticRegression()),
        ("digits", tasks.digits(), LogisticRegression()),
        ("wine RMSE", tasks.wine(), Ridge()),
    ):
        scores = []
        for task in some_tasks:
            known, rest = np.split(
                np.random.default_rng(0).permutation(len(task.y_target)), [n_known]
            )
            few, test = ((task.X_target[part], task.y_target[part]) for part in (known, rest))
            X, y, domain = skiw.stack(task.X_source, task.y_source, *few)
            augment = skiw.FeatureAugmentationTransformer()
            Z = augment.fit_transform(X, y, sample_domain=domain)
            runs = [(*few, *test), (X, y, *test), (Z, y, augment.transform(test[0]), test[1])]
            scores.append([score(model, tasks.Task("", *run)) for run in runs])
        names = ("target only", "pooled", "augmented")
        rows.append({"": suite, **dict(zip(names, np.mean(scores, axis=0), strict=True))})
    print_table(f"Feature augmentation with {n_known} target labels", rows)


def approximations():
    task, nearest = next(tasks.digits()), KNeighborsClassifier(1)
    rows = []
    for name, exact, options in (
        ("TCA, RBF", skiw.TCATransformer(kernel="rbf"), {"n_landmarks": (1000, 300)}),
        ("SSTCA, RBF", skiw.SSTCATransformer(kernel="rbf"), {"n_landmarks": (1000,)}),
        ("TKL", skiw.TKLTransformer(), {"n_landmarks": (1000,)}),
        ("CORAL", skiw.CORALTransformer(), {"n_components": (100,)}),
        ("transport, entropic", skiw.TransportTransformer("entropic"), {"n_landmarks": (1000,)}),
    ):
        reference = mapped(task, exact)
        ((parameter, values),) = options.items()
        for value in values:
            found = mapped(task, exact.set_params(**{parameter: value}))
            truth, near = (
                pdist(np.vstack([t.X_source, t.X_target])[::4]) for t in (reference, found)
            )
            rows.append(
                {
                    "": f"{name}, {parameter}={value}",
                    "error of distances, %": 100
                    * np.linalg.norm(near - truth)
                    / np.linalg.norm(truth),
                    "1-NN": score(nearest, found),
                    "1-NN, exact": score(nearest, reference),
                }
            )
    print_table("Approximations against the exact solver, USPS to MNIST", rows)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "lbfgs", ConvergenceWarning)
    for section in (published, solver, defaults, augmentation, approximations):
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
