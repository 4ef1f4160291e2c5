import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import subspace_angles
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import tasks
from skiw import GFKTransformer, stack
from tests.alignment.samples import two_domains


def kernel_of(model):
    return model.components_.T @ model.components_


def by_quadrature(Ps, Pt):
    U, cosines, Vt = np.linalg.svd(Ps.T @ Pt)
    angles, A = np.arccos(cosines.clip(max=1)), Ps @ U
    B = (Pt @ Vt.T - A * cosines) / np.sin(angles).clip(1e-7)
    times, weights = np.polynomial.legendre.leggauss(12)
    flow = [A * np.cos(t * angles) + B * np.sin(t * angles) for t in (times + 1) / 2]
    return sum(weight / 2 * P @ P.T for weight, P in zip(weights, flow, strict=True))


@pytest.mark.parametrize(("size", "n_columns"), [(2, 4), (4, 6)])
def test_equals_the_integral_along_the_geodesic(size, n_columns):
    X, is_target = two_domains()
    Ps, Pt = (PCA(size).fit(X[rows]).components_.T for rows in (~is_target, is_target))
    model = GFKTransformer(size).fit(X, sample_domain=is_target)
    assert_allclose(kernel_of(model), by_quadrature(Ps, Pt), atol=1e-8)
    assert model.transform(X).shape[1] == n_columns
    swapped = GFKTransformer(size).fit(X, sample_domain=~is_target)
    assert_allclose(kernel_of(swapped), kernel_of(model), atol=1e-12)


def test_two_lines_at_45_degrees():
    X = np.kron([[1, 0], [1, 1]], np.arange(6.0)[:, None])
    model = GFKTransformer().fit(X, sample_domain=np.arange(12) >= 6)
    assert_allclose(kernel_of(model), np.eye(2) / 2 + np.array([[1, 1], [1, -1]]) / np.pi)


def test_equal_domains_give_pca():
    X, _ = two_domains()
    model = GFKTransformer(3).fit(np.vstack([X, X[::-1]]), sample_domain=np.arange(140) >= 70)
    assert_allclose(model.components_, PCA(3).fit(X).components_, atol=1e-10)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("are_classes", [True, False])
def test_pls_basis_equals_scikit_learns(are_classes, container):
    X, is_target = two_domains()
    y = np.digitize(X[:, 0], [0, 0.5]) if are_classes else X[:, 0] ** 2
    Y = np.eye(3)[y] if are_classes else y
    pls = PLSRegression(3, scale=False, tol=1e-20).fit(X[~is_target], Y[~is_target])
    model = GFKTransformer(3, source_basis="pls").fit(container(X), np.where(is_target, np.nan, y))
    Pt = PCA(3).fit(X[is_target]).components_.T
    assert_allclose(kernel_of(model), by_quadrature(pls.x_weights_, Pt), atol=1e-7)


def test_pls_without_labels_is_refused():
    X, is_target = two_domains()
    with pytest.raises(ValueError, match="needs labelled source rows"):
        GFKTransformer(source_basis="pls").fit(X, sample_domain=is_target)


def test_automatic_dimension_is_where_the_subspaces_disagree_most():
    X, is_target = two_domains(n_features=12)
    Ps, Pt, pooled = (PCA(6).fit(X[rows]).components_.T for rows in (~is_target, is_target, ...))
    measure = [
        sum(np.sin(subspace_angles(P[:, :d], pooled[:, :d]).max()) for P in (Ps, Pt))
        for d in range(1, 7)
    ]
    model = GFKTransformer("auto").fit(X, sample_domain=is_target)
    assert model.n_components_ == 1 + np.argmax(measure)


def test_adapts_from_dslr_to_webcam(real_data):
    task = next(task for task in tasks.office_surf() if task.name == "dslr > webcam")
    X, y, _ = stack(task.X_source, task.y_source, task.X_target)
    model = GFKTransformer().fit(X, y)
    nearest = KNeighborsClassifier(1).fit(model.transform(task.X_source), task.y_source)
    assert model.n_components_ == 20
    assert nearest.score(model.transform(task.X_target), task.y_target) > 0.84  # 0.63 without
