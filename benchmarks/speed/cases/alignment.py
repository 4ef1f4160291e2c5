"""The feature alignment methods. Each runner returns the mapped source and the mapped target."""

from functools import partial

import numpy as np

from benchmarks.speed.case import Case, documents, shifted_rows

COMPONENTS = 30
JUDGED_ROWS = 2000


def accuracy(data, mapped):
    """Target accuracy of a logistic regression, with all features scaled by one factor."""
    from sklearn.linear_model import LogisticRegression

    source, target = (Z[:JUDGED_ROWS].astype(np.float64) for Z in mapped)
    if isinstance(source, np.ndarray):
        mean, spread = source.mean(axis=0), np.sqrt(source.var(axis=0).mean())
        source, target = (source - mean) / spread, (target - mean) / spread
    model = LogisticRegression(max_iter=200).fit(source, data.y_source[:JUDGED_ROWS])
    return model.score(target, data.y_target[:JUDGED_ROWS])


def halves(data, Z):
    return Z[: len(data.y_source)], Z[len(data.y_source) :]


def stacked(data):
    from scipy import sparse

    join = sparse.vstack if sparse.issparse(data.X_source) else np.vstack
    domain = np.repeat([1, -2], [len(data.y_source), len(data.y_target)])
    return join([data.X_source, data.X_target]), domain


def ours(name, data, **params):
    import skiw

    X, y, domain = skiw.stack(data.X_source, data.y_source, data.X_target)
    return halves(data, getattr(skiw, name)(**params).fit_transform(X, y, sample_domain=domain))


def from_skada(name, data, **params):
    import skada

    X, domain = stacked(data)
    y = np.append(data.y_source, np.full(len(data.y_target), -1))
    return halves(data, getattr(skada, name)(**params).fit_transform(X, y, sample_domain=domain))


def from_adapt(name, data, **params):
    from adapt import feature_based

    model = getattr(feature_based, name)(verbose=0, **params)
    known = slice(data.n_known)
    if name == "FA":
        model.fit_transform(
            data.X_source, data.X_target[known], data.y_source, data.y_target[known]
        )
        return model.transform(data.X_source, "src"), model.transform(data.X_target)
    return model.fit_transform(data.X_source, data.X_target), model.transform(data.X_target)


def truncated_svd(data):
    from sklearn.decomposition import TruncatedSVD

    svd = TruncatedSVD(COMPONENTS, algorithm="arpack", random_state=0)
    return halves(data, svd.fit_transform(stacked(data)[0]))


def dense_sstca(data):
    """The primal form, with the n x n matrices as the paper writes them."""
    import scipy.linalg
    from scipy.sparse.csgraph import laplacian
    from sklearn.neighbors import kneighbors_graph

    X, domain = stacked(data)
    X, n = X - X.mean(axis=0), len(X)
    e = np.where(domain > 0, 1 / len(data.y_source), -1 / len(data.y_target))
    y = np.append(data.y_source, np.full(len(data.y_target), np.nan))
    graph = kneighbors_graph(X, 5, mode="distance")
    graph.data = np.exp(-(graph.data**2) / (4 * X.var(axis=0).sum()))
    G = laplacian(graph.maximum(graph.T)).toarray()
    A = X.T @ ((y[:, None] == y) + np.eye(n)) @ X / 2
    B = X.T @ (np.outer(e, e) + G / n**2) @ X + np.eye(X.shape[1])
    return halves(data, X @ scipy.linalg.eigh(A, B)[1][:, -COMPONENTS:])


def dense_gfk(data, size=20):
    """The kernel matrix G by quadrature along the geodesic, and then its root."""
    from sklearn.decomposition import PCA

    Ps, Pt = (PCA(size).fit(X).components_.T for X in (data.X_source, data.X_target))
    U, cosines, Vt = np.linalg.svd(Ps.T @ Pt)
    angles, A = np.arccos(cosines.clip(max=1)), Ps @ U
    B = (Pt @ Vt.T - A * cosines) / np.sin(angles).clip(1e-12)
    flow = [A * np.cos(t * angles) + B * np.sin(t * angles) for t in np.linspace(0, 1, 11)]
    values, vectors = np.linalg.eigh(sum(P @ P.T for P in flow) / len(flow))
    return halves(data, stacked(data)[0] @ (vectors * np.sqrt(values.clip(0))))


def dense_tkl(data):
    """The whole kernel matrix, a full eigendecomposition, and the same constrained fit."""
    from scipy.optimize import nnls
    from sklearn.metrics.pairwise import rbf_kernel

    X, n = stacked(data)[0], len(data.y_source)
    K = rbf_kernel(X, gamma=1 / (2 * X.var(axis=0).sum()))
    values, vectors = np.linalg.eigh(K[n:, n:])
    F = K[:, n:] @ (vectors / values)[:, :-201:-1]
    Q, v = (F[:n].T @ F[:n]) ** 2, np.diag(F[:n].T @ K[:n, :n] @ F[:n])
    decays = np.triu(np.ones_like(Q)) * 1.1 ** -np.arange(len(v))[:, None]
    lower = np.linalg.cholesky(Q + 1e-12 * np.diag(np.diag(Q)))
    spectrum = decays @ nnls(lower.T @ decays, np.linalg.solve(lower, v), maxiter=6000)[0]
    return halves(data, F * np.sqrt(spectrum))


def case(name, runner, peers, data=shifted_rows, **options):
    return Case(name, runner, peers, accuracy, "accuracy", data, **options)


def tca_peers(kernel):
    shared = {"kernel": kernel, "n_components": COMPONENTS}
    return {
        "skada": partial(from_skada, "TransferComponentAnalysisAdapter", **shared),
        "ADAPT": partial(from_adapt, "TCA", **shared),
    }


single = partial(shifted_rows, dtype=np.float32)
LARGE = (100_000, 1_000_000)
coral_peers = {"skada": partial(from_skada, "CORALAdapter"), "ADAPT": partial(from_adapt, "CORAL")}

CASES = [
    case("TCA, defaults", partial(ours, "TCATransformer"), tca_peers("linear"), scale=LARGE),
    case(
        "TCA, RBF",
        partial(ours, "TCATransformer", kernel="rbf"),
        tca_peers("rbf"),
        single,
        scale=(16_000, *LARGE),
    ),
    case(
        "TCA, sparse",
        partial(ours, "TCATransformer"),
        {"TruncatedSVD, which does not adapt": truncated_svd},
        documents,
        scale=(100_000,),
    ),
    case("SSTCA", partial(ours, "SSTCATransformer"), {"dense SciPy": dense_sstca}, scale=LARGE),
    case("CORAL", partial(ours, "CORALTransformer"), coral_peers, single, scale=LARGE),
    case(
        "CORAL, 1,000 features",
        partial(ours, "CORALTransformer"),
        coral_peers,
        partial(shifted_rows, n_features=1000),
    ),
    case(
        "CORAL, sparse", partial(ours, "CORALTransformer"), {}, documents, sizes=(), scale=(4000,)
    ),
    case(
        "Subspace alignment",
        partial(ours, "SubspaceAlignmentTransformer", n_components=COMPONENTS),
        {
            "skada": partial(from_skada, "SubspaceAlignmentAdapter", n_components=COMPONENTS),
            "ADAPT": partial(from_adapt, "SA", n_components=COMPONENTS),
        },
        scale=LARGE,
    ),
    case("GFK", partial(ours, "GFKTransformer"), {"PCA and quadrature": dense_gfk}, scale=LARGE),
    case("TKL", partial(ours, "TKLTransformer"), {"dense SciPy": dense_tkl}, scale=(100_000,)),
    case(
        "Transport, linear",
        partial(ours, "TransportTransformer"),
        {"skada": partial(from_skada, "LinearOTMappingAdapter")},
        scale=LARGE,
    ),
    case(
        "Transport, entropic",
        partial(ours, "TransportTransformer", method="entropic", reg=4.0),
        {"skada": partial(from_skada, "EntropicOTMappingAdapter", reg_e=4.0)},
        scale=(100_000,),
    ),
    case(
        "Feature augmentation",
        partial(ours, "FeatureAugmentationTransformer"),
        {"ADAPT": partial(from_adapt, "FA")},
        single,
        scale=LARGE,
    ),
]
