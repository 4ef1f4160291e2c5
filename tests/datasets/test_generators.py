import numpy as np
import pytest

from skiw import datasets


@pytest.mark.parametrize("name", [name for name in datasets.__all__ if name.startswith("make_")])
def test_a_seed_fixes_the_draw_and_none_leaves_numpy_alone(name):
    make = getattr(datasets, name)
    np.testing.assert_equal(make(20, random_state=1), make(20, random_state=1))
    state = np.random.get_state()  # noqa: NPY002
    assert repr(make(20)) != repr(make(20))
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002


def test_covariate_shift_moves_one_column_and_keeps_the_rule():
    X_source, y_source, X_target, y_target = datasets.make_covariate_shift(
        4000, 3, shift=2, regression=True, random_state=0
    )
    np.testing.assert_allclose(X_target.mean(axis=0) - X_source.mean(axis=0), [2, 0, 0], atol=0.1)
    for X, y in ((X_source, y_source), (X_target, y_target)):
        assert np.std(y - X[:, 1] + X[:, 0] ** 2) == pytest.approx(0.2, abs=0.01)


def test_moons_turn_anticlockwise():
    X_source, y_source, X_target, y_target = datasets.make_rotated_moons(angle=90, noise=0)
    x, y = X_source[y_source == 0].mean(axis=0)
    np.testing.assert_allclose(X_target[y_target == 0].mean(axis=0), [-y, x])


def test_label_shift_keeps_the_classes():
    X_source, y_source, X_target, y_target = datasets.make_label_shift(5000, random_state=0)
    assert (y_source.mean(), y_target.mean()) == pytest.approx((0.5, 0.9), abs=0.02)
    for X in (X_source[y_source == 1], X_target[y_target == 1]):
        np.testing.assert_allclose(X.mean(axis=0), [0, 1.5], atol=0.07)


def test_the_weak_annotator_of_the_toy():
    toy = datasets.make_fidelity_toy(random_state=0)
    np.testing.assert_allclose(toy.weak_annotator([[0], [2]]), [2, 0], atol=1e-12)
    error = toy.weak_annotator(toy.X_test) - toy.y_test
    assert np.sqrt(np.mean(error**2)) == pytest.approx(0.93, abs=0.01)


def test_only_the_bridge_has_the_features_of_both_ends():
    task = datasets.make_bridge(random_state=0)
    source, intermediate, target = (X.any(axis=0) for X in np.split(task.X, 3))
    assert intermediate.all()
    assert np.all(source != target)
    np.testing.assert_array_equal(np.isnan(task.y), task.sample_domain != "source")


def test_reviews_have_shared_own_and_flipped_words():
    books, y_books, kitchen, y_kitchen = datasets.make_reviews(overlap=0, random_state=0)

    def labels_with(word, reviews, labels):
        return labels[[word in review.split() for review in reviews]]

    assert labels_with("great", books, y_books).mean() > 0.7
    assert labels_with("great", kitchen, y_kitchen).mean() > 0.7
    assert labels_with("sturdy", books, y_books).size == 0
    assert labels_with("simple", books, y_books).mean() < 0.3
    assert labels_with("simple", kitchen, y_kitchen).mean() > 0.7
