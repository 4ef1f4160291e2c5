import os
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import pairwise_kernels

from skiw.exceptions import KernelWidthWarning
from skiw.metrics import _mmd, mmd, mmd_test

METHODS = ["biased", "unbiased", "linear"]


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    return rng.normal(size=(70, 4)), rng.normal(0.5, size=(50, 4))


@pytest.fixture
def small_tiles(monkeypatch, small_blocks):
    monkeypatch.setattr(_mmd, "_TILE_ROWS", {"cpu": 32, "cuda": 32})


@pytest.mark.parametrize(
    ("method", "expected"), [("biased", 1.165562), ("unbiased", 0.533442), ("linear", 0.367756)]
)
@pytest.mark.parametrize("seed", range(3))
def test_a_worked_example(method, expected, seed):
    result = mmd([0, 1], [2, 3], method=method, gamma=1, random_state=seed)
    assert result == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian"])
def test_tiles_add_up_to_the_dense_sums(samples, small_tiles, kernel, container):
    X, Y = samples
    xx, yy, xy = (
        pairwise_kernels(*pair, kernel, filter_params=True, gamma=0.2)
        for pair in ((X, X), (Y, Y), (X, Y))
    )
    off_diagonal = [K[~np.eye(len(K), dtype=bool)].mean() for K in (xx, yy)]
    for method, within in (("biased", xx.mean() + yy.mean()), ("unbiased", sum(off_diagonal))):
        result = mmd(container(X), container(Y), method=method, kernel=kernel, gamma=0.2)
        assert result == pytest.approx(within - 2 * xy.mean())


def test_the_default_width_is_the_median_distance_between_unequal_rows(samples):
    X, Y = samples[0][np.arange(70) % 5], samples[1]
    distances = pdist(np.vstack([X, Y]))
    gamma = 1 / (2 * np.median(distances[distances > 0]) ** 2)
    assert mmd(X, Y) == pytest.approx(mmd(X, Y, gamma=gamma))
    assert mmd(X, Y) == pytest.approx(mmd(Y * 1e8, X * 1e8))
    with pytest.warns(KernelWidthWarning):
        mmd(X * 1e8, Y * 1e8, gamma=gamma)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_float32_with_a_large_offset(samples, method, kernel):
    X, Y = (np.round(16 * X) / 16 for X in samples)
    moved = ((X + 1e4).astype(np.float32) for X in (X, Y))
    options = {"method": method, "kernel": kernel, "random_state": 0}
    assert mmd(*moved, **options) == pytest.approx(mmd(X, Y, **options), abs=1e-5)


def test_identical_samples(samples):
    for X in (samples[0], np.ones((10, 2))):
        assert mmd(X, X) == pytest.approx(0, abs=1e-14)
        assert mmd(X, X, method="linear") == 0
        assert mmd_test(X, X).pvalue == mmd_test(X, X, method="linear").pvalue == 1


def test_the_linear_statistic_is_unbiased_on_sorted_rows():
    rng = np.random.default_rng(0)
    X, Y = np.sort(rng.normal(size=20_000)), np.sort(rng.normal(1, size=15_000))
    exact = 2 * (1 - np.exp(-1 / 6)) / np.sqrt(3)
    assert mmd(X, Y, method="linear", gamma=0.5, random_state=0) == pytest.approx(exact, abs=0.025)


def test_the_p_value_is_that_of_all_deals():
    Z = np.array([0.0, 0.3, 1.1, 1.5, 1.2, 2.0, 2.4, 3.0])
    deals = [mmd(Z[list(i)], np.delete(Z, i), gamma=1) for i in combinations(range(8), 4)]
    statistic, pvalue = mmd_test(Z[:4], Z[4:], gamma=1, n_permutations=20_000, random_state=0)
    assert statistic == pytest.approx(deals[0])
    assert pvalue == pytest.approx(np.mean(np.array(deals) >= deals[0] - 1e-12), abs=0.01)


@pytest.mark.parametrize(
    ("options", "size"),
    [({"n_permutations": 99, "max_samples": 30}, 40), ({"method": "linear", "gamma": 0.3}, 120)],
)
def test_the_test_keeps_its_level_and_sees_a_shift(options, size):
    draws = np.random.default_rng(0).normal(size=(200, 2, size, 2))
    pvalues = [
        mmd_test(X, Y[5:], random_state=i, **options).pvalue for i, (X, Y) in enumerate(draws)
    ]
    assert 0.04 < np.mean(np.array(pvalues) <= 0.1) < 0.16
    assert mmd_test(draws[0, 0], draws[0, 1] + 1.5, random_state=0, **options).pvalue <= 0.01


def test_the_gpu_agrees(samples, cuda, small_tiles):
    for method in METHODS:
        on_cpu, on_gpu = (
            mmd(*samples, method=method, device=device, random_state=0)
            for device in ("cpu", "cuda")
        )
        assert on_gpu == pytest.approx(on_cpu)
    X = samples[0].astype(np.float32)
    on_cpu, on_gpu = (mmd_test(X[:40], X[40:], device=d, random_state=0) for d in ("cpu", "cuda"))
    assert on_gpu == pytest.approx(on_cpu, rel=1e-2)


def test_dask_rows_are_never_gathered(monkeypatch):
    da = pytest.importorskip("dask.array")
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(3000, 3)), rng.normal(0.3, size=(2500, 3))
    sizes, compute = [], da.Array.compute

    def recorded(array, **options):
        sizes.append(array.size)
        return compute(array, **options)

    monkeypatch.setattr(da.Array, "compute", recorded)
    expected = mmd(X, Y, method="linear", random_state=0)
    for pair in ((da.from_array(X, (700, 2)), da.from_array(Y, 900)), (X, da.from_array(Y, 900))):
        assert mmd(*pair, method="linear", random_state=0) == pytest.approx(expected)
    assert 0 < max(sizes) <= 1000 * 3


@pytest.mark.parametrize(
    "options",
    [{"method": "fast"}, {"kernel": "gauss"}, {"gamma": 0}, {"device": "tpu"}],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.parametrize("function", [mmd, mmd_test])
def test_a_bad_option_is_named(samples, function, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        function(*samples, **options)


def test_two_workers_of_which_one_dies(tmp_path):
    da, distributed = map(pytest.importorskip, ("dask.array", "distributed"))
    X, Y = np.random.default_rng(0).normal(size=(2, 400, 3))
    tokens = [tmp_path / name for name in ("checked", "sampled", "paired")]

    def read(block, block_id=None):
        """End the worker on the first chunk's third reading, which is for the sum itself."""
        if block_id == (0, 0) and not tokens[-1].exists():
            next(token for token in tokens if not token.exists()).touch()
            if tokens[-1].exists():
                distributed.get_worker()  # raises in this process, which must live
                os._exit(1)
        return block

    lazy = da.from_array(X, (100, 3)).map_blocks(read, meta=X[:0])
    with distributed.Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ):
        result = mmd(lazy, da.from_array(Y, (150, 3)), method="linear", random_state=0)
    assert tokens[-1].exists()
    assert result == pytest.approx(mmd(X, Y, method="linear", random_state=0))
