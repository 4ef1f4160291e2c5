"""Bad data gets an error that names the cause; awkward data gets a sound result."""

import warnings

import numpy as np
import pytest
from sklearn.base import is_regressor
from sklearn.utils import get_tags

from skiw.exceptions import NoAdaptationWarning, RankWarning, SmallSampleWarning
from tests.contract.subjects import (
    assert_same,
    classifies,
    dense,
    every,
    fit,
    is_network,
    is_weighter,
    make,
    only_transforms,
    outcome,
    output,
    problem,
    reference,
    takes,
)


def has_a_target(cls):
    return cls._target_kind != "absent"


def works_on_any_scale(cls):
    """Methods for counts take features at face value."""
    return not (get_tags(cls()).input_tags.positive_only or cls.__name__.startswith("AutoTransfer"))


@every()
@pytest.mark.parametrize(
    ("value", "row", "message"),
    [(np.nan, 0, "NaN.*source"), (np.nan, -1, "NaN.*target"), (np.inf, -1, "infinity.*target")],
)
def test_nan_and_infinity_are_refused_with_their_domain(cls, value, row, message):
    task = problem(cls)
    task.X[row, 2] = value
    if np.isnan(value) and get_tags(make(cls)).input_tags.allow_nan:
        assert np.isfinite(outcome(cls, task)).all()
        return
    model = make(cls)
    with pytest.raises(ValueError, match=message):
        fit(model, task)
    assert not hasattr(model, "n_features_in_")


@every()
def test_a_constant_column(cls):
    task = problem(cls).with_rows(lambda X: np.column_stack([X, np.full(len(X), 3.0)]))
    assert np.isfinite(outcome(cls, task)).all()


@every()
def test_duplicated_rows(cls):
    task = problem(cls)
    task = task.subset(np.tile(np.arange(len(task.y)), 2))
    model = fit(make(cls), task)
    assert np.isfinite(output(model, task.X_new)).all()
    if is_weighter(cls):
        np.testing.assert_allclose(*np.split(model.sample_weight_, 2), rtol=1e-5)


@every()
def test_many_more_features_than_rows(cls):
    result = outcome(cls, problem(cls, n_source=30, n_target=30, n_features=500))
    assert np.isrealobj(result)
    assert np.isfinite(result).all()


@every(has_a_target)
def test_one_target_row(cls):
    task = problem(cls, n_target=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if cls._min_domain_rows > 1:
            with pytest.raises(ValueError, match=f"at least {cls._min_domain_rows}"):
                outcome(cls, task)
            return
        assert np.isfinite(outcome(cls, task)).all()
    assert SmallSampleWarning in [warning.category for warning in caught]


@every(has_a_target)
def test_no_target_rows(cls):
    task = problem(cls)
    source = task.subset(task.domain == "source")
    with pytest.raises(ValueError, match="names no target"):
        fit(make(cls), source)
    with pytest.warns(NoAdaptationWarning, match="skiw.stack.*X_target"):
        model = make(cls).fit(source.X, source.y)
    assert np.isfinite(output(model, task.X_new)).all()


@every(classifies, has_a_target)
def test_minus_one_as_a_mask_is_refused(cls):
    task = problem(cls)
    masked = task.but(y=np.nan_to_num(task.y, nan=-1).astype(int))
    for domain in (task.domain, None):
        with pytest.raises(ValueError, match="None or NaN"):
            fit(make(cls), masked.but(domain=domain))


@every()
def test_a_wrong_number_of_features_or_labels(cls):
    task = problem(cls)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        fit(make(cls), task.but(y=task.y[1:]))
    with pytest.raises(ValueError, match="sample_domain"):
        fit(make(cls), task.but(domain=task.domain[1:]))
    with pytest.raises(ValueError, match="features"):
        outcome(cls, task.but(X_new=task.X_new[:, 1:]))


@every(only_transforms)
def test_interleaved_domains_keep_their_rows(cls):
    task = problem(cls)
    order = np.random.default_rng(0).permutation(len(task.y))
    mixed = task.subset(order)
    model = make(cls)
    mapped = dense(model.fit_transform(mixed.X, mixed.y, sample_domain=mixed.domain))
    in_order = dense(make(cls).fit_transform(task.X, task.y, sample_domain=task.domain))
    assert_same(cls, mapped, in_order[order], 1e-4)
    target = mixed.domain == "target"
    np.testing.assert_allclose(dense(model.transform(mixed.X[target])), mapped[target], atol=1e-6)


@every(works_on_any_scale)
def test_features_scaled_by_1e8(cls):
    result, expected = outcome(cls, problem(cls).with_rows(lambda X: X * 1e8)), reference(cls)
    if only_transforms(cls):
        result = result * (np.linalg.norm(expected) / np.linalg.norm(result))
    assert_same(cls, result, expected, 1e-3)


# Counts that are offset are measurements, for which PUIW and PUIS have another model.
@every(works_on_any_scale, lambda cls: not cls.__name__.startswith("PUI"))
def test_float32_features_offset_by_1e6(cls):
    task = problem(cls).with_rows(lambda X: (X + 1e6).astype(np.float32))
    result, expected = outcome(cls, task), reference(cls)
    if only_transforms(cls):
        # An output that keeps the offset is itself rounded to float32's step there, 1/16.
        step = np.spacing(np.abs(result).max())
        result, expected = (X - X.mean(axis=0, dtype=np.float64) for X in (result, expected))
        assert_same(cls, result, expected, 1e-2 + step / np.abs(expected).max())
    else:
        assert_same(cls, result, expected, 2e-2)


@every(classifies, has_a_target, but={"AFTERClassifier": "it ignores the auxiliary labels"})
def test_a_class_absent_from_the_target(cls):
    task = problem(cls, n_classes=3)
    absent = (task.domain == "target") & (np.arange(len(task.y)) % 3 == 2)
    model = fit(make(cls), task.subset(~absent))
    assert model.classes_.tolist() == [0, 1, 2]
    assert output(model, task.X_new).shape == (20, 3)


@every(only_transforms, takes("n_components"))
def test_more_components_than_the_rank(cls):
    task = problem(cls)
    try:
        with pytest.warns(RankWarning):
            model = fit(make(cls, n_components=5000), task)
    except ValueError as error:
        assert "n_components" in str(error)
        return
    assert model.n_components_ < len(task.y)
    assert np.isfinite(output(model, task.X_new)).all()


@every(lambda cls: is_regressor(cls()) and get_tags(cls()).target_tags.multi_output)
def test_several_outputs(cls):
    task = problem(cls)
    assert outcome(cls, task.but(y=np.column_stack([task.y, -task.y]))).shape == (20, 2)


@every(lambda cls: is_regressor(cls()) and is_network(cls))
def test_a_regression_target_in_the_millions(cls):
    task = problem(cls)
    result = outcome(cls, task.but(y=task.y * 1e6 + 5e6))
    assert_same(cls, (result - 5e6) / 1e6, reference(cls), 1e-2)


@every()
def test_several_sources(cls):
    task = problem(cls)
    names = np.where(np.arange(len(task.y)) < 30, "books", "films")
    task = task.but(domain=np.where(task.domain == "target", "target", names))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*intermediate")
        assert np.isfinite(outcome(cls, task)).all()
