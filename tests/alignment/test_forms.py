"""Every form of every method gives one result: weighted or repeated, on a GPU or the CPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import skiw
from skiw.numerics import device
from tests.alignment.samples import labelled

EXACT = [
    skiw.TCATransformer(3),
    skiw.TCATransformer(3, kernel="linear"),
    skiw.TCATransformer(3, kernel="rbf"),
    skiw.SSTCATransformer(3),
    skiw.SSTCATransformer(3, kernel="rbf"),
    skiw.CORALTransformer(),
    skiw.TransportTransformer(),
    skiw.TKLTransformer(5),
]
APPROXIMATE = [
    skiw.TCATransformer(3, kernel="rbf", n_landmarks=30),
    skiw.SSTCATransformer(3, kernel="rbf", n_landmarks=30),
    skiw.CORALTransformer(n_components=3),
    skiw.TransportTransformer("entropic"),
]
ON_THE_CPU = [skiw.GFKTransformer(2, source_basis="pls"), skiw.SubspaceAlignmentTransformer(3)]


@pytest.mark.parametrize("model", EXACT + ON_THE_CPU, ids=repr)
def test_weights_equal_repeated_rows(model):
    X, y = labelled()
    counts = np.arange(len(y)) % 4
    weighted = clone(model).fit_transform(X, y, sample_weight=counts)
    repeated = clone(model).fit_transform(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.repeat(counts, axis=0), repeated, atol=1e-7)


@pytest.mark.parametrize("model", [skiw.TCATransformer(3), skiw.CORALTransformer()], ids=repr)
def test_weights_that_sum_to_one_do_not_weaken_adaptation(model):
    X, y = labelled()
    weighted = clone(model).fit_transform(X, y, sample_weight=np.full(len(y), 1 / len(y)))
    assert_allclose(weighted, clone(model).fit_transform(X, y))


@pytest.mark.parametrize("model", EXACT + APPROXIMATE, ids=repr)
@pytest.mark.parametrize(
    ("shape", "dtype", "tolerance"),
    [((20, 15, 90), np.float64, 1e-6), ((160, 140, 270), np.float32, 5e-3)],
)
def test_gpu_equals_cpu(model, shape, dtype, tolerance, cuda, monkeypatch):
    if getattr(model, "method", None) == "entropic":
        pytest.importorskip("ot")
    X, y = labelled(*shape)
    X, weights = X.astype(dtype), np.arange(len(y)) % 4
    expected = clone(model).set_params(device="cpu").fit_transform(X, y, sample_weight=weights)
    model = clone(model).set_params(device="cuda")
    Z = model.fit_transform(X, y, sample_weight=weights)
    assert (model.device_, Z.dtype) == ("cuda", dtype)
    assert_allclose(Z, expected, atol=tolerance)
    monkeypatch.setattr(device, "find_gpu", lambda: None)
    assert_allclose(model.transform(X[-5:]), expected[-5:], atol=tolerance)
