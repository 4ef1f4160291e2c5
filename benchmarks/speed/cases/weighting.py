"""The weighters, PUIW and PUIS."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.speed.case import Case, Data, documents, shifted_rows


def ours(name, data, **parameters):
    import skiw

    X, y, domain = skiw.stack(data.X_source, data.y_source, data.X_target)
    weighter = getattr(skiw, name)(random_state=0, **parameters).fit(X, y, sample_domain=domain)
    return weighter.sample_weight_[: len(data.y_source)]


def our_classifier(name, data):
    import skiw

    X, y, domain = skiw.stack(data.X_source, data.y_source, data.X_target)
    model = getattr(skiw, name)(random_state=0).fit(X, y, sample_domain=domain)
    return model.predict(data.X_target)


def usual_gamma(data):
    """The peers' own defaults make the kernel the identity on these features."""
    return float(1 / (2 * data.X_source.var(axis=0).sum()))


def gammas(data):
    """As many bandwidths as skiw chooses from."""
    return [factor * usual_gamma(data) for factor in (0.25, 1, 4, 16)]


def skada(name, data, gamma=None):
    import skada

    n_source = len(data.y_source)
    X = np.vstack([data.X_source, data.X_target])
    y = np.concatenate([data.y_source, np.full(len(data.y_target), -1)])
    domain = np.where(np.arange(len(X)) < n_source, 1, -1)
    adapter = getattr(skada, name)(**({"gamma": gamma(data)} if gamma else {}))
    adapter.fit(X, y, sample_domain=domain)
    return adapter.compute_weights(X, y, sample_domain=domain)[:n_source]


def adapt(name, data, gamma=None, **parameters):
    from adapt import instance_based

    parameters |= {"gamma": gamma(data)} if gamma else {}
    model = getattr(instance_based, name)(verbose=0, random_state=0, **parameters)
    # Its KMM fails on float32.
    return model.fit_weights(*(np.asarray(X, float) for X in (data.X_source, data.X_target)))


def densratio(data):
    from densratio import densratio

    widths = [(2 * gamma) ** -0.5 for gamma in gammas(data)]
    ratio = densratio(
        data.X_target, data.X_source, sigma_range=widths, lambda_range=[1e-3, 0.1], verbose=False
    )
    return ratio.compute_density_ratio(data.X_source)


def spy_em_by_hand(data, select=False):
    """S-EM and PUIW, or PUIS, written plainly on scikit-learn's naive Bayes."""
    import scipy.sparse as sp
    from scipy.special import expit
    from sklearn.naive_bayes import MultinomialNB

    source, target = data.X_source, data.X_target
    n_source, n_target = source.shape[0], target.shape[0]
    n_spies, X = n_target // 10, sp.vstack([source, source, target], format="csr")
    y = np.repeat([0, 1, 1], [n_source, n_source, n_target])

    def log_odds(model, rows):
        return np.diff(model.predict_joint_log_proba(rows)).ravel()

    positive = np.arange(n_source + n_target) >= n_source + n_spies
    model = MultinomialNB().fit(X[n_source:], positive)
    negative = log_odds(model, source) < np.quantile(log_odds(model, target[:n_spies]), 0.15)
    model.fit(X, y, np.r_[negative, np.zeros(n_source), np.ones(n_target)])
    scores = log_odds(model, source)
    for _ in range(20):
        before = expit(scores)
        scores = log_odds(model.fit(X, y, np.r_[1 - before, before, np.ones(n_target)]), source)
        if np.abs(expit(scores) - before).max() < 1e-4:
            break
    weights = expit((scores - scores.mean()) / scores.std())
    return 1.0 * (weights >= 0.5) if select else weights


def naive_bayes(data, weights):
    from sklearn.naive_bayes import MultinomialNB

    return MultinomialNB().fit(data.X_source, data.y_source, weights).predict(data.X_target)


def accuracy(data, predicted):
    return float(np.mean(predicted == data.y_target))


def minus_mmd(data, weights, gamma=usual_gamma):
    """Minus the MMD from the weighted source to the target, on up to 4,000 rows of each."""
    from sklearn.metrics.pairwise import rbf_kernel

    source, target, weights = data.X_source[:4000], data.X_target[:4000], weights[:4000]
    signed = np.concatenate([weights / weights.sum(), np.full(len(target), -1 / len(target))])
    X = np.vstack([source, target]).astype(np.float64)
    blocks = np.array_split(X, 16)
    products = np.concatenate([rbf_kernel(rows, X, gamma(data)) @ signed for rows in blocks])
    return -float(np.sqrt(signed @ products))


def minus_proportion_error(data, weights):
    return -abs(float(np.average(data.y_source, weights=weights) - data.y_target.mean()))


def shifted_normals(n_rows, shift=0.3):
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(2, n_rows // 2, 20))
    labels = np.arange(n_rows // 2) % 2
    return Data(source, labels, target + shift, labels)


def shifted_classes(n_rows):
    data = shifted_normals(n_rows, shift=0)
    y_target = (np.arange(n_rows // 2) % 5 > 0).astype(int)
    X_source = data.X_source + 0.5 * data.y_source[:, None]
    X_target = data.X_target + 0.5 * y_target[:, None]
    return replace(data, X_source=X_source, X_target=X_target, y_target=y_target)


def twentieth(data):
    return 1 / 20


single_precision = partial(shifted_rows, dtype=np.float32)
BY_HAND = "S-EM written on scikit-learn's naive Bayes"

CASES = [
    Case(
        "KMMWeighter",
        partial(ours, "KMMWeighter"),
        {
            "skada": partial(skada, "KMMReweightAdapter", gamma=usual_gamma),
            "ADAPT": partial(adapt, "KMM", gamma=usual_gamma),
        },
        minus_mmd,
        "-MMD",
        single_precision,
        scale=(100_000, 1_000_000),
    ),
    Case(
        "KMMWeighter, gamma=1/20",
        partial(ours, "KMMWeighter", gamma=1 / 20),
        {"skada": partial(skada, "KMMReweightAdapter", gamma=twentieth)},
        partial(minus_mmd, gamma=twentieth),
        "-MMD",
        shifted_normals,
        sizes=(8000,),
    ),
    Case(
        "KLIEPWeighter",
        partial(ours, "KLIEPWeighter"),
        {
            "skada": partial(skada, "KLIEPReweightAdapter", gamma=gammas),
            "skada, gamma given": partial(skada, "KLIEPReweightAdapter", gamma=usual_gamma),
            "ADAPT": partial(adapt, "KLIEP", gamma=gammas),
        },
        minus_mmd,
        "-MMD",
        shifted_rows,
        scale=(16_000, 100_000),
    ),
    Case(
        "ULSIFWeighter",
        partial(ours, "ULSIFWeighter"),
        {
            "densratio": densratio,
            "ADAPT": partial(adapt, "ULSIF", gamma=gammas, lambdas=[1e-3, 0.1]),
        },
        minus_mmd,
        "-MMD",
        single_precision,
        scale=(100_000, 1_000_000),
    ),
    Case(
        "ClassifierWeighter",
        partial(ours, "ClassifierWeighter"),
        {
            "skada": partial(skada, "DiscriminatorReweightAdapter"),
            "ADAPT": partial(adapt, "IWC"),
        },
        minus_mmd,
        "-MMD",
        shifted_rows,
        scale=(100_000,),
    ),
    Case(
        "LabelShiftWeighter",
        partial(ours, "LabelShiftWeighter"),
        {"skada (MMDTarS)": partial(skada, "MMDTarSReweightAdapter", gamma=usual_gamma)},
        minus_proportion_error,
        "-error of the class share",
        shifted_classes,
        scale=(100_000,),
    ),
    Case(
        "PUIWeighter",
        partial(ours, "PUIWeighter"),
        {BY_HAND: spy_em_by_hand},
        lambda data, weights: accuracy(data, naive_bayes(data, weights)),
        "accuracy",
        documents,
    ),
    Case(
        "PUIWClassifier",
        partial(our_classifier, "PUIWClassifier"),
        {BY_HAND: lambda data: naive_bayes(data, spy_em_by_hand(data))},
        accuracy,
        "accuracy",
        partial(documents, n_features=100_000),
        scale=(100_000, 1_000_000),
    ),
    Case(
        "PUISClassifier",
        partial(our_classifier, "PUISClassifier"),
        {BY_HAND: lambda data: naive_bayes(data, spy_em_by_hand(data, select=True))},
        accuracy,
        "accuracy",
        documents,
    ),
]
