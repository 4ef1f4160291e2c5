import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

import skiw
from skiw.numerics.device import dense


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csr_matrix])
def test_each_row_fills_the_shared_copy_and_its_own(container):
    X, codes = np.arange(30.0).reshape(15, 2), np.arange(15) % 3
    model = skiw.FeatureAugmentationTransformer()
    Z = model.fit_transform(container(X), sample_domain=np.array(["a", "b", "target"])[codes])
    assert type(Z) is type(container(X))
    assert_array_equal(dense(Z), np.hstack([X, *(X * (codes == c)[:, None] for c in range(3))]))
    assert_array_equal(dense(model.transform(container(X))), np.kron([1, 0, 0, 1], X))
    unknown = model.transform(container(X), sample_domain="source")
    assert_array_equal(dense(unknown), np.kron([1, 0, 0, 0], X))


def test_a_feature_may_change_its_meaning():
    Xs, Xt, X_new = np.random.default_rng(0).normal(size=(3, 200, 2))
    source = {"X_source": Xs, "y_source": Xs @ [1, 1]}
    model = skiw.make_pipeline(skiw.FeatureAugmentationTransformer(), Ridge())
    assert model.fit(Xt[:20], Xt[:20] @ [1, -1], **source).score(X_new, X_new @ [1, -1]) > 0.95
