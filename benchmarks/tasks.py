"""The transfer tasks that the benchmarks share. Each function yields its tasks one at a time."""

from collections.abc import Iterator, Mapping
from itertools import combinations, permutations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize, scale

from skiw import datasets


class Task(NamedTuple):
    """A labelled source, and a target whose labels are for scoring."""

    name: str
    X_source: Any
    y_source: np.ndarray
    X_target: Any
    y_target: np.ndarray


def words() -> CountVectorizer:
    """Presence of the 20,000 commonest words and pairs of words."""
    return CountVectorizer(binary=True, ngram_range=(1, 2), min_df=2, max_features=20000)


def vectorized(task: Task, vectorizer: Any = None) -> Task:
    """Turn a task's text into features, by default `words`, fitted on both domains."""
    X = (vectorizer or words()).fit_transform([*task.X_source, *task.X_target])
    n_source = len(task.y_source)
    return task._replace(X_source=X[:n_source], X_target=X[n_source:])


def _pairs(domains: Mapping[str, tuple[Any, np.ndarray]]) -> Iterator[Task]:
    for source, target in permutations(domains, 2):
        yield Task(f"{source} > {target}", *domains[source], *domains[target])


def _load(fetch: Any, names: str, **options: str) -> dict[str, tuple[Any, np.ndarray]]:
    bunches = {name: fetch(name, **options) for name in names.split()}
    return {name: (bunch.data, bunch.target) for name, bunch in bunches.items()}


def amazon_text() -> Iterator[Task]:
    """The 12 pairs of Amazon product domains, as raw text."""
    return _pairs(_load(datasets.fetch_amazon_sentiment, "books dvd electronics kitchen"))


def amazon_words() -> Iterator[Task]:
    """The same 12 pairs as `words`. A pair and its reverse share one vectoriser."""
    for task in amazon_text():
        source, target = task.name.split(" > ")
        if source < target:
            _, X_source, y_source, X_target, y_target = vectorized(task)
            yield from _pairs({source: (X_source, y_source), target: (X_target, y_target)})


def review_stars() -> Iterator[Task]:
    """Five-class reviews as raw text: Amazon to Yelp, then back."""
    return _pairs(_load(datasets.fetch_review_stars, "amazon yelp"))


def office_surf() -> Iterator[Task]:
    """The 12 Office-Caltech pairs: rows divided by their sums, each domain standardised apart."""
    domains = _load(datasets.fetch_office_caltech, "caltech amazon webcam dslr")
    return _pairs({name: (scale(normalize(X, "l1")), y) for name, (X, y) in domains.items()})


def office_deep() -> Iterator[Task]:
    """The 6 Office pairs with GoogLeNet features and the 2 with DeCAF6, unscaled."""
    for features, names in (("googlenet", "amazon webcam dslr"), ("decaf6", "webcam dslr")):
        for task in _pairs(_load(datasets.fetch_office_caltech, names, features=features)):
            yield task._replace(name=f"{task.name} ({features})")


def digits() -> Iterator[Task]:
    """USPS to MNIST, then back, as 256 pixels. Reshape to (-1, 1, 16, 16) for images."""
    return _pairs(_load(datasets.fetch_usps_mnist, "usps mnist"))


def newsgroups() -> Iterator[Task]:
    """The 6 pairs of top categories. Two subgroups of each are the source, two the target."""
    categories = _load(datasets.fetch_newsgroups, "comp rec sci talk")
    for first, second in combinations(categories, 2):
        (X_first, groups_first), (X_second, groups_second) = categories[first], categories[second]
        X = sparse.vstack([X_first, X_second], format="csr")
        y = np.repeat([0, 1], [len(groups_first), len(groups_second)])
        is_source = np.concatenate([groups_first, groups_second]) < 2
        yield Task(f"{first} vs {second}", X[is_source], y[is_source], X[~is_source], y[~is_source])


def reuters() -> Iterator[Task]:
    """The 3 Reuters splits."""
    for name in ("org_vs_people", "org_vs_place", "people_vs_place"):
        yield Task(name.replace("_", " "), **datasets.fetch_reuters(name))


def wine() -> Iterator[Task]:
    """Regression of wine quality on raw features: red to white, then back."""
    return _pairs(_load(datasets.fetch_wine_quality, "red white"))


def airfoil() -> Iterator[Task]:
    """Regression of airfoil noise on raw features, 3 tasks.

    A row goes to the target with a probability that rises with its rank in one feature.
    """
    bunch = datasets.fetch_airfoil()
    X, y = bunch.data, bunch.target
    rng = np.random.default_rng(0)
    for feature in ("frequency", "angle", "thickness"):
        column = X[:, bunch.feature_names.index(feature)]
        is_target = rng.random(len(y)) < rankdata(column) / len(y)
        yield Task(f"higher {feature}", X[~is_target], y[~is_target], X[is_target], y[is_target])
