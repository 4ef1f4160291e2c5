"""Hand domains and weights to an estimator that may be skiw's, stock, or a nest of both."""

from collections.abc import Callable, Iterator
from inspect import Parameter, signature
from typing import Any

from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from skiw.core.base import DomainEstimator
from skiw.core.sklearn_private import routing_enabled
from skiw.core.types import Floats, Rows


def contains(estimator: Any, is_wanted: Callable[[Any], bool]) -> bool:
    """Tell whether an estimator, or any estimator nested in it, passes a test."""
    return any(map(is_wanted, _walk(estimator)))


def adapts(estimator: Any) -> bool:
    """Tell whether an estimator is, or contains, one of skiw's, and so needs all domains."""
    return contains(estimator, lambda part: isinstance(part, DomainEstimator))


def require_stock(estimator: Any, owner: Any) -> None:
    """Refuse a skiw estimator inside a method that would show it the labelled rows only."""
    if adapts(estimator):
        raise TypeError(
            f"{type(owner).__name__} needs a stock estimator: it shows it the labelled rows only, "
            "so a skiw estimator could not adapt there. Make that a step of skiw.make_pipeline."
        )


def call_with_domain(
    estimator: Any, method: str, X: Rows, *args: Any, sample_domain: Any, **params: Any
) -> Any:
    """Call a method, giving ``sample_domain`` to whatever inside the estimator takes it.

    It works with metadata routing off or on. Fitting raises if a skiw estimator is nested where
    the domains cannot reach it.
    """
    call = getattr(estimator, method)
    if sample_domain is None:
        return call(X, *args, **params)
    if "sample_domain" in signature(call).parameters:
        return call(X, *args, sample_domain=sample_domain, **params)
    if isinstance(estimator, DomainEstimator) or not adapts(estimator):
        return call(X, *args, **params)
    fitting = method.startswith("fit")
    if not fitting and hasattr(estimator, "best_estimator_"):
        # A search routes nothing when it predicts.
        best = estimator.best_estimator_
        return call_with_domain(best, method, X, *args, sample_domain=sample_domain, **params)
    with config_context(enable_metadata_routing=True):
        if get_routing_for_object(estimator).consumes(method, ["sample_domain"]):
            return call(X, *args, sample_domain=sample_domain, **params)
    if fitting:
        raise TypeError(
            f"{type(estimator).__name__} contains a skiw estimator but cannot pass sample_domain "
            "on to it. Make the skiw estimator a step of its own."
        )
    return call(X, *args, **params)


def weight_params(estimator: Any, weights: Floats | None) -> dict[str, Floats]:
    """Return the ``fit`` arguments that give an estimator row weights, or raise if none can."""
    if weights is None:
        return {}
    parameters = signature(estimator.fit).parameters
    if "sample_weight" in parameters:
        return {"sample_weight": weights}
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        params = weight_params(last, weights)
        return params if routing_enabled() else {f"{name}__{key}": weights for key in params}
    if any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()):
        # A search or another wrapper, which hands its keywords to what it wraps.
        inner = getattr(estimator, "estimator", None) or getattr(estimator, "regressor", None)
        return {"sample_weight": weights} if inner is None else weight_params(inner, weights)
    raise TypeError(
        f"{type(estimator).__name__} does not take sample_weight in fit, so it would ignore the "
        "row weights. Use an estimator that takes them."
    )


def fit_weighted(estimator: Any, X: Rows, y: Any, weights: Floats | None) -> Any:
    """Fit a user's stock estimator, or stock Pipeline, with row weights or None."""
    # The weights are skiw's own, so they must not depend on what the user has requested.
    with config_context(enable_metadata_routing=False):
        return estimator.fit(X, y, **weight_params(estimator, weights))


def _walk(estimator: Any) -> Iterator[Any]:
    nested = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    for part in (estimator, *nested):
        if hasattr(part, "fit") and not isinstance(part, type):
            yield part
