"""The distances between domains. In place of a quality, each case reports the value found."""

from functools import partial

import numpy as np

from benchmarks.speed.case import Case, documents, shifted_rows

GAMMA = 0.005


def ours(name, data, **options):
    from skiw import metrics

    return getattr(metrics, name)(data.X_source, data.X_target, **options)


def whole_kernel(data):
    from sklearn.metrics.pairwise import rbf_kernel

    m, n = len(data.y_source), len(data.y_target)
    K = rbf_kernel(np.vstack([data.X_source, data.X_target]), gamma=GAMMA)
    return K, np.repeat([1 / m, -1 / n], [m, n]).astype(K.dtype)


def plain_mmd(data):
    K, signs = whole_kernel(data)
    return signs @ K @ signs


def plain_linear_mmd(data):
    rng = np.random.default_rng(0)
    (x1, x2), (y1, y2) = (np.split(rng.permutation(X), 2) for X in (data.X_source, data.X_target))
    pairs = ((x1, x2), (y1, y2), (x1, y2), (x2, y1))
    return np.dot([1, 1, -1, -1], [np.exp(-GAMMA * ((a - b) ** 2).sum(1)).mean() for a, b in pairs])


def plain_test(data):
    (K, signs), rng = whole_kernel(data), np.random.default_rng(0)
    deals = [signs, *(rng.permutation(signs) for _ in range(999))]
    statistics = np.array([deal @ K @ deal for deal in deals])
    return statistics[0], np.mean(statistics >= statistics[0])


def plain_a_distance(data):
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score

    X = np.vstack([data.X_source, data.X_target])
    is_target = np.arange(len(X)) >= len(data.y_source)
    return 4 * cross_val_score(LogisticRegression(), X, is_target).mean() - 2


def plain_rank(data):
    from sklearn.decomposition import PCA

    Ps, Pt = (PCA(20).fit(X).components_.T for X in (data.X_source, data.X_target))
    U, cosines, Vt = np.linalg.svd(Ps.T @ Pt)
    p, q = (data.X_source @ (Ps @ U)).var(axis=0), (data.X_target @ (Pt @ Vt.T)).var(axis=0)
    return np.mean(np.arccos(np.minimum(cosines, 1)) * (p - q) ** 2 / (2 * p * q))


def totals(data):
    return [X.sum(axis=0).A1 for X in (data.X_source, data.X_target)]


def plain_divergence(data):
    from scipy.stats import entropy

    p, q = totals(data)
    return entropy(p[p + q > 0] + 1, q[p + q > 0] + 1)


def plain_overlap(data):
    first, second = (
        set(np.argsort(-counts, kind="stable")[: min(10_000, np.count_nonzero(counts))])
        for counts in totals(data)
    )
    return 100 * len(first & second) / len(first | second)


def our_complexity(data):
    from skiw.metrics import domain_complexity

    return domain_complexity(data.X_source)


def our_effective_size(data):
    from skiw.metrics import effective_sample_size

    return effective_sample_size(data.y_source + 1.0)


def plain_effective_size(data):
    weights = data.y_source + 1.0
    return weights.sum() ** 2 / (weights @ weights)


def case(name, runner, peers, data=shifted_rows, scale=(100_000,)):
    return Case(
        name, runner, peers, lambda _, value: np.ravel(value)[-1], "value", data, scale=scale
    )


single_precision = partial(shifted_rows, dtype=np.float32)
UNCHECKED = "the formula in NumPy, without checks"

CASES = [
    case(
        "mmd",
        partial(ours, "mmd", gamma=GAMMA),
        {"scikit-learn's whole kernel": plain_mmd},
        single_precision,
        scale=(16_000,),
    ),
    case(
        "mmd, linear",
        partial(ours, "mmd", method="linear", gamma=GAMMA, random_state=0),
        {UNCHECKED: plain_linear_mmd},
        single_precision,
        scale=(100_000, 1_000_000),
    ),
    case(
        "mmd_test",
        partial(ours, "mmd_test", gamma=GAMMA, random_state=0),
        {"a loop over deals, on scikit-learn's whole kernel": plain_test},
    ),
    case(
        "proxy_a_distance",
        partial(ours, "proxy_a_distance", random_state=0),
        {"scikit-learn's cross-validated logistic regression": plain_a_distance},
    ),
    case("rank_of_domain", partial(ours, "rank_of_domain"), {"scikit-learn's PCA": plain_rank}),
    case("kl_divergence", partial(ours, "kl_divergence"), {UNCHECKED: plain_divergence}, documents),
    case(
        "vocabulary_overlap",
        partial(ours, "vocabulary_overlap"),
        {UNCHECKED: plain_overlap},
        documents,
    ),
    case(
        "domain_complexity",
        our_complexity,
        {UNCHECKED: lambda data: np.mean((data.X_source > 0).mean(axis=0) < 0.1)},
        documents,
    ),
    case("effective_sample_size", our_effective_size, {UNCHECKED: plain_effective_size}),
]
