"""Two Dask worker processes give the result of one process, even if one of them dies."""

import os

import joblib
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

import skiw
from tests.selection.problems import Crashing, adapted, drifted, first_labels

distributed = pytest.importorskip("distributed")

X, y, X_target, y_target = drifted(150)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(n_workers=2, **options) as client:
        yield client


def auto_transfer(learner, n_jobs):
    return adapted(learner, X, y, X_target, n_jobs=n_jobs).predict_proba(X_target)


def compare(learner, n_jobs):
    result = skiw.compare(
        learner,
        X,
        y,
        X_target=X_target,
        y_target=first_labels(y_target, 40),
        methods=[skiw.CORALTransformer()],
        cv=3,
        n_jobs=n_jobs,
        verbose=False,
        random_state=0,
    )
    return np.append(result.results["score"], result.results["gain_low"])


def grid_search(learner, n_jobs):
    search = GridSearchCV(
        skiw.make_pipeline(skiw.CORALTransformer(), learner),
        {"crashing__C": [0.001, 0.01, 1]},
        scoring=skiw.model_selection.CircularScorer(X_target),
        cv=3,
        n_jobs=n_jobs,
    )
    return search.fit(X, y, X_target=X_target).cv_results_["mean_test_score"]


@pytest.mark.parametrize("crash", [False, True], ids=["whole", "worker_killed"])
@pytest.mark.parametrize("work", [auto_transfer, compare, grid_search])
def test_two_workers_give_the_result_of_one_process(client, tmp_path, work, crash):
    learner = Crashing(str(tmp_path), os.getpid(), crash)
    expected = work(learner, None)
    client.wait_for_workers(2)
    with joblib.parallel_config(backend="dask"):
        result = work(learner, -1)
    np.testing.assert_allclose(result, expected, atol=1e-9)
    assert (tmp_path / "fits").read_text()
    assert (tmp_path / "killed").exists() == crash
