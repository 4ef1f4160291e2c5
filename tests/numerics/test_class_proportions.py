import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import expit

from skiw.numerics.class_proportions import confusion_proportions, em_proportions


def test_em_maximises_the_likelihood():
    rng = np.random.default_rng(0)
    x = rng.normal(np.where(rng.random(2000) < 0.8, 1, -1))
    positive = expit(2 * x + np.log(0.3 / 0.7))
    probabilities, source = np.c_[1 - positive, positive], np.array([0.7, 0.3])
    best = minimize_scalar(
        lambda share: -np.log(probabilities / source @ [1 - share, share]).sum(), bounds=(0, 1)
    ).x
    proportions, converged = em_proportions(probabilities, source, prior_rows=0)
    assert converged
    assert_allclose(proportions, [1 - best, best], atol=1e-4)
    assert abs(best - 0.8) < 0.03
    adjusted = probabilities * proportions / source
    adjusted /= adjusted.sum(axis=1, keepdims=True)
    assert_allclose(adjusted.mean(axis=0), proportions, atol=1e-6)
    assert not em_proportions(probabilities, source, max_iter=2)[1]


def test_confusion_matrix_is_inverted():
    classes = np.repeat([0, 1], 10_000)
    predicted = np.repeat([0, 1, 0, 1], [9000, 1000, 2000, 8000])
    on_target = np.repeat([0, 1], [3400, 6600])  # 0.2 * 0.9 + 0.8 * 0.2 are called class 0
    assert_allclose(confusion_proportions(predicted, classes, on_target), [0.2, 0.8], atol=1e-3)


def test_a_useless_classifier_leaves_the_source_proportions():
    source = np.array([0.25, 0.75])
    assert_allclose(em_proportions(np.tile(source, (50, 1)), source)[0], source)
    classes, constant = np.repeat([0, 1], [25, 75]), np.ones(100, dtype=int)
    assert_allclose(confusion_proportions(constant, classes, constant), source)
