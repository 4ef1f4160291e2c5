"""Spectral feature alignment and transitive transfer. No library has them."""

from functools import partial

import numpy as np

from benchmarks.speed.case import Case, documents


def stacked(data):
    import skiw

    return skiw.stack(data.X_source, data.y_source, data.X_target)


def sfa(data):
    import skiw

    X, y, domain = stacked(data)
    return skiw.SFATransformer().fit_transform(X, y, sample_domain=domain)


def sfa_by_hand(data):
    import scipy.sparse as sp
    from sklearn.feature_selection import chi2
    from sklearn.utils.extmath import randomized_svd

    X = sp.vstack([data.X_source, data.X_target], format="csr")
    least = np.minimum(data.X_source.getnnz(axis=0), data.X_target.getnnz(axis=0))
    candidates = np.flatnonzero(least >= 5)
    scores = chi2(data.X_source[:, candidates], data.y_source)[0]
    pivots = candidates[np.argsort(-scores)[: min(500, len(candidates) // 2)]]
    specific = X[:, np.setdiff1d(np.arange(X.shape[1]), pivots)]
    M = specific.T @ X[:, pivots]
    left, right = (sp.diags(np.maximum(M.sum(axis).A1, 1) ** -0.5) for axis in (1, 0))
    added = specific @ randomized_svd(left @ M @ right, 100, random_state=0)[0]
    return sp.hstack([X, 0.6 * X.sum() / np.abs(added).sum() * added], format="csr")


def accuracy_of_features(data, Z):
    from sklearn.linear_model import LogisticRegression

    n_rows = min(len(data.y_source), 5000)
    model = LogisticRegression(C=0.1, max_iter=300).fit(Z[:n_rows], data.y_source[:n_rows])
    return model.score(Z[-n_rows:], data.y_target[-n_rows:])


def with_candidates(data):
    """The source's last two quarters lose their labels, and become intermediate domains."""
    X, y, _ = stacked(data)
    quarter = len(data.y_source) // 4
    names = np.repeat(
        ["source", "first", "second"], [len(data.y_source) - 2 * quarter, quarter, quarter]
    )
    domain = np.append(names, np.full(len(data.y_target), "target"))
    return X, np.where(domain == "source", y, np.nan), domain


def transitive(name, data):
    import skiw

    X, y, domain = with_candidates(data)
    model = getattr(skiw, name)(random_state=0).fit(X, y, sample_domain=domain)
    return model.predict(data.X_target)


def plain_factorisation(data):
    """As many clusters and sweeps as skiw has, in one uncoupled factorisation."""
    from sklearn.decomposition import NMF
    from sklearn.linear_model import LogisticRegression

    X, y, domain = with_candidates(data)
    Z = NMF(20, init="random", solver="mu", max_iter=100, tol=0, random_state=0).fit_transform(X)
    model = LogisticRegression().fit(Z[domain == "source"], y[domain == "source"])
    return model.predict(Z[domain == "target"])


def accuracy(data, predicted):
    return np.mean(predicted == data.y_target)


CASES = [
    Case(
        "SFATransformer",
        sfa,
        {"SFA written on scikit-learn's randomized SVD": sfa_by_hand},
        accuracy_of_features,
        "accuracy",
        partial(documents, n_features=100_000),
        scale=(100_000, 1_000_000),
    ),
    *(
        Case(
            name,
            partial(transitive, name),
            {"scikit-learn's NMF, then logistic regression": plain_factorisation},
            accuracy,
            "accuracy",
            documents,
            scale=(100_000,),
        )
        for name in ("TransitiveClassifier", "IntermediateDomainSelector")
    ),
]
