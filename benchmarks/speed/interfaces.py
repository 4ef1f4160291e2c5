"""Every estimator through each interface that users call, and the cost of importing skiw."""

import re
import subprocess
import sys
import warnings

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.utils import get_tags

import skiw
from benchmarks.speed.case import shifted_rows
from benchmarks.speed.measure import best_time
from skiw.core.base import DomainEstimator

HEADERS = (
    "Estimator",
    "Rows",
    "fit, ms",
    "new rows, ms",
    "Pipeline fit, ms",
    "Pipeline predict, ms",
    "GridSearchCV, ms a fit",
)


def estimator_classes() -> list[type]:
    public = [getattr(skiw, name) for name in skiw.__all__]
    return [cls for cls in public if isinstance(cls, type) and issubclass(cls, DomainEstimator)]


def time_estimators(only: str, sizes: tuple[int, ...] = (200, 4000)) -> list[list]:
    warnings.simplefilter("ignore")
    return [
        [cls.__name__, f"{size:,}", *(f"{1000 * t:.1f}" for t in _time_interfaces(cls, size))]
        for cls in estimator_classes()
        if re.search(only, cls.__name__)
        for size in sizes
    ]


def _time_interfaces(cls: type, size: int) -> list[float]:
    """Networks train for two epochs. A transformer or weighter is followed by a linear model."""
    model = cls()
    params = model.get_params(deep=False)
    model.set_params(**{name: 2 for name in params if name.endswith("_epochs")})
    data = shifted_rows(size, regression=is_regressor(model))
    source, target = data.X_source, data.X_target
    if get_tags(model).input_tags.positive_only:
        source, target = np.maximum(source, 0), np.maximum(target, 0)
    y_target = None if cls._target_kind == "unlabelled" else data.y_known
    X, y, domain = skiw.stack(source, data.y_source, target, y_target)
    method = next(m for m in ("predict", "transform", "predict_weights") if hasattr(model, m))

    last = [] if is_classifier(model) or is_regressor(model) else [LogisticRegression()]
    pipeline = skiw.make_pipeline(clone(model), *last)
    one_split = ShuffleSplit(1, test_size=0.05, random_state=0)
    search = GridSearchCV(pipeline, {}, cv=one_split, refit=False, error_score="raise")
    other = {"X_target": target[1:], "y_target": None if y_target is None else y_target[1:]}
    work = [
        lambda: model.fit(X, y, sample_domain=domain),
        lambda: getattr(model, method)(target),
        lambda: pipeline.fit(source, data.y_source, **other),
        lambda: pipeline.predict(target),
        lambda: search.fit(source, data.y_source, **other),
    ]
    return [best_time(call, at_least=0.1)[0] for call in work]


def import_seconds() -> float:
    """Time loading skiw's own modules, with every other library that they need already loaded."""
    shallow = [c.__name__ for c in estimator_classes() if not c.__module__.startswith("skiw.deep")]
    program = (
        "import sys, time\n"
        f"load = lambda: [getattr(__import__('skiw'), name) for name in {shallow}]\n"
        "load()\n"
        "for name in [name for name in sys.modules if name.split('.')[0] == 'skiw']:\n"
        "    del sys.modules[name]\n"
        "start = time.perf_counter(); load(); print(time.perf_counter() - start)"
    )
    return float(subprocess.check_output([sys.executable, "-c", program]))
