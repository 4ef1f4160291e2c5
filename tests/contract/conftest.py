import warnings

import pytest

from skiw.exceptions import RankWarning


@pytest.fixture(autouse=True)
def _small_problems_have_low_rank():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RankWarning)
        yield
