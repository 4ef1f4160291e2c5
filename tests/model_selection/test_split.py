import numpy as np
import pytest

from skiw.model_selection import DomainKFold

X = np.zeros((30, 1))
Y = np.array([0] * 12 + [1] * 6 + [None] * 6 + [0, 0, 0, 1, 1, 1])
DOMAIN = ["source"] * 18 + ["target"] * 12


@pytest.mark.parametrize("shuffle", [False, True])
def test_labelled_rows_are_tested_once_in_stratified_folds(shuffle):
    folds = list(DomainKFold(3, shuffle=shuffle, random_state=0).split(X, Y))
    assert sorted(np.concatenate([test for _, test in folds])) == [*range(18), *range(24, 30)]
    for train, test in folds:
        assert sorted([*train, *test]) == list(range(30))
        assert sorted(Y[test]) == [0] * 5 + [1] * 3


def test_with_groups_only_labelled_target_rows_are_tested():
    tests = [test for _, test in DomainKFold(3).split(X, Y, DOMAIN)]
    assert sorted(np.concatenate(tests)) == list(range(24, 30))


def test_too_few_rows_and_groups_that_are_not_domains():
    with pytest.raises(ValueError, match="6 labelled target rows"):
        list(DomainKFold(7).split(X, Y, DOMAIN))
    with pytest.raises(ValueError, match="names no target"):
        list(DomainKFold(3).split(X, Y, np.arange(30)))
