from types import SimpleNamespace

import pytest

from skiw.numerics import threads


@pytest.fixture
def pool(monkeypatch):
    pool = SimpleNamespace(num_threads=8)
    pool.set_num_threads = lambda count: setattr(pool, "num_threads", count)
    monkeypatch.setattr(threads, "_scipy_pools", lambda: [pool])
    return pool


def test_fits_that_overlap_in_any_order_restore_the_count(pool):
    first, second = threads.one_busy_pool(), threads.one_busy_pool()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert pool.num_threads == 1
    second.__exit__(None, None, None)
    assert pool.num_threads == 8


def test_long_work_gets_the_threads_and_an_error_restores_them(pool):
    with pytest.raises(KeyboardInterrupt), threads.one_busy_pool():
        with threads.both_pools():
            assert pool.num_threads == 8
        assert pool.num_threads == 1
        raise KeyboardInterrupt
    assert pool.num_threads == 8
