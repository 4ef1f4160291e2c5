"""On any small problem: row order, label spelling and batch size never change a result."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.contract.subjects import (
    assert_same,
    classifies,
    every,
    fit,
    fitted,
    is_network,
    make,
    outcome,
    output,
    problem,
    reference,
)

pytestmark = pytest.mark.filterwarnings("ignore::skiw.exceptions.SkiwWarning")
quick = settings(
    derandomize=True,
    max_examples=4,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def is_shallow(cls):
    return not is_network(cls)


@every(is_shallow)
@quick
@given(sizes=st.tuples(st.integers(30, 60), st.integers(35, 60)), seed=st.integers(0, 1000))
def test_row_order(cls, sizes, seed):
    task = problem(cls, *sizes)
    shuffled = task.subset(np.random.default_rng(seed).permutation(len(task.y)))
    assert_same(cls, outcome(cls, shuffled), outcome(cls, task), 1e-3)


@every(classifies, is_shallow)
@quick
@given(
    st.sampled_from([st.integers(0, 2**62), st.text(min_size=1).map(repr)]).flatmap(
        lambda label: st.lists(label, min_size=2, max_size=2, unique=True)
    )
)
def test_label_spelling(cls, classes):
    task = problem(cls)
    model = fit(make(cls), task.relabelled(sorted(classes)))
    assert model.classes_.tolist() == sorted(classes)
    assert_same(cls, output(model, task.X_new), reference(cls))


@every()
@quick
@given(rows=st.lists(st.integers(0, 19), min_size=1, max_size=30))
def test_batch_size_and_order_of_new_rows(cls, rows):
    expected = reference(cls)
    result = output(fitted(cls), problem(cls).X_new[rows])
    np.testing.assert_allclose(result, expected[rows], atol=1e-5 * np.abs(expected).max())
