"""Scikit-learn's own checks, on every public estimator as it is shipped."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.contract.subjects import ESTIMATORS, is_network

WEIGHT_EQUIVALENCE = (
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
)


def expected_failures(estimator):
    if is_network(type(estimator)):
        reason = "mini-batches are drawn at random, so a weight is not a repeated row"
        return dict.fromkeys(WEIGHT_EQUIVALENCE, reason)
    return {}


# The checks fit on one domain, and on very few rows.
@pytest.mark.filterwarnings("ignore::skiw.exceptions.SkiwWarning")
@parametrize_with_checks(
    [cls() for cls in ESTIMATORS], expected_failed_checks=expected_failures, xfail_strict=False
)
def test_sklearn_check(estimator, check):
    check(estimator)
