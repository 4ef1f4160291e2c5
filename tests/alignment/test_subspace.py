import numpy as np
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from skiw import SubspaceAlignmentTransformer
from tests.alignment.samples import (
    assert_same_columns,
    misleading_feature,
    target_accuracy,
    two_domains,
)


def test_equals_the_steps_by_hand():
    X, is_target = two_domains()
    source, target = PCA(3).fit(X[~is_target]), PCA(3).fit(X[is_target])
    aligned = source.transform(X[~is_target]) @ source.components_ @ target.components_.T
    model = SubspaceAlignmentTransformer(3, scaling="unit")
    Z = model.fit_transform(X, sample_domain=is_target)
    assert_same_columns(Z, np.vstack([aligned, target.transform(X[is_target])]))
    assert_allclose(model.transform(X[~is_target], sample_domain="source"), Z[~is_target])


def test_defaults_adapt_and_follow_the_scale():
    X, y, is_target = misleading_feature()
    Z = SubspaceAlignmentTransformer().fit_transform(1e-6 * X, sample_domain=is_target)
    assert target_accuracy(Z, y, is_target) > 0.9
    assert_allclose(Z[is_target].var(axis=0).mean(), 1)
