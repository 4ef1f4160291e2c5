"""Any stock estimator, fitted on the labelled rows with a weighter's weights."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from skiw.core.base import DomainEstimator
from skiw.core.data import FitData
from skiw.core.domains import Domains
from skiw.core.predictors import DomainClassifierMixin, DomainRegressorMixin
from skiw.core.routing import adapts, contains, fit_weighted, weight_params
from skiw.core.sklearn_private import HasMethods
from skiw.core.types import Floats, Rows
from skiw.core.validation import check_values


def _estimator_has(method: str) -> Any:
    return available_if(
        lambda self: hasattr(
            self.estimator_ if "estimator_" in vars(self) else self._base(), method
        )
    )


class _Reweighted(MetaEstimatorMixin, DomainEstimator):
    _parameter_constraints = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "weighter": [HasMethods(["fit", "predict_weights"]), None],
    }
    _passes_X_on = True

    def __init__(self, estimator: Any = None, weighter: Any = None) -> None:
        self.estimator = estimator
        self.weighter = weighter

    def _default(self) -> Any:
        raise NotImplementedError

    def _base(self) -> Any:
        return self._default() if self.estimator is None else self.estimator

    def _fit(self, data: FitData) -> None:
        estimator = clone(self._base())
        if adapts(estimator):
            raise TypeError(
                f"{type(self).__name__} shows its estimator the labelled rows only, so the skiw "
                "estimator in it could not adapt. Use skiw.make_pipeline(weighter, estimator)."
            )
        weights = data.sample_weight
        self.weighter_ = None
        if self.weighter is not None:
            weight_params(estimator, weights)  # refuse before the weighter's work
            self.weighter_ = clone(self.weighter).fit(
                data.X,
                data.y,
                sample_domain=data.sample_domain,
                sample_weight=weights if data.has_weights else None,
            )
            weights = self.weighter_.sample_weight_
        self.sample_weight_ = weights * data.labelled
        is_weighted = data.has_weights or self.weighter is not None
        self.estimator_ = fit_weighted(
            estimator,
            data.rows(data.labelled),
            data.labels,
            weights[data.labelled] if is_weighted else None,
        )

    def _check_domains(self, data: FitData) -> None:
        """Leave warnings to the weighter; without one there is no adapting to miss."""

    def _check_X(self, X: Rows, domains: Domains | None = None) -> Rows:
        X = super()._check_X(X, domains)
        # The estimator never sees unlabelled rows, so their faults would surface only at predict.
        is_float = (isinstance(X, np.ndarray) or sp.issparse(X)) and X.dtype.kind == "f"
        if domains is not None and is_float and not self._copes_with_nan():
            check_values(X.tocsr() if sp.issparse(X) else X, domains)
        return X

    def _copes_with_nan(self) -> bool:
        base = self._base()
        may_impute = contains(base, lambda part: hasattr(part, "transform"))
        return may_impute or get_tags(base).input_tags.allow_nan

    def _call(self, method: str, X: Rows) -> NDArray[Any]:
        X = self._check_new_X(X)
        return getattr(self.estimator_, method)(X)

    def predict(self, X: Rows) -> NDArray[Any]:
        """Return the fitted estimator's prediction for each row of ``X``."""
        return self._call("predict", X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = get_tags(self._base())
        parts = [inner] if self.weighter is None else [inner, get_tags(self.weighter)]
        tags.input_tags.sparse = all(part.input_tags.sparse for part in parts)
        tags.input_tags.allow_nan = all(part.input_tags.allow_nan for part in parts)
        tags.input_tags.positive_only = any(part.input_tags.positive_only for part in parts)
        tags.target_tags.multi_output = inner.target_tags.multi_output
        return tags


class ReweightedClassifier(DomainClassifierMixin, _Reweighted):
    """Fit a stock classifier on the labelled rows, weighted by a weighter.

    It is the last step of a stock Pipeline, whose own last step would meet the missing labels.
    Several sources are pooled.

    Parameters
    ----------
    estimator : classifier, default=None
        Any stock classifier or Pipeline. None means ``LogisticRegression(max_iter=1000)``.
    weighter : weighter, default=None
        Where the weights come from. None fits on the labelled rows with no weights but the user's.

    Attributes
    ----------
    estimator_ : classifier
        The fitted classifier.
    weighter_ : weighter or None
        The fitted weighter.
    sample_weight_ : ndarray of shape (n_samples,)
        The weight that each row had in training; 0 for an unlabelled row.
    classes_ : ndarray of shape (n_classes,)
        The class labels.

    Examples
    --------
    >>> import skiw
    >>> model = skiw.ReweightedClassifier().fit([[0.0], [1.0], [0.9]], ["low", "high", None])
    >>> model.sample_weight_
    array([1., 1., 0.])
    """

    def _default(self) -> Any:
        return LogisticRegression(max_iter=1000)

    def _fit(self, data: FitData) -> None:
        super()._fit(data)
        self.classes_ = self.estimator_.classes_

    predict = _Reweighted.predict

    @_estimator_has("predict_proba")
    def predict_proba(self, X: Rows) -> Floats:
        """Return the fitted classifier's class probabilities for each row of ``X``."""
        return self._call("predict_proba", X)

    @_estimator_has("predict_log_proba")
    def predict_log_proba(self, X: Rows) -> Floats:
        """Return the logarithms of the class probabilities for each row of ``X``."""
        return self._call("predict_log_proba", X)

    @_estimator_has("decision_function")
    def decision_function(self, X: Rows) -> Floats:
        """Return the fitted classifier's decision values for each row of ``X``."""
        return self._call("decision_function", X)


class ReweightedRegressor(DomainRegressorMixin, _Reweighted):
    """Fit a stock regressor on the labelled rows, weighted by a weighter.

    It is the last step of a stock Pipeline, whose own last step would meet the missing labels.
    Several sources are pooled.

    Parameters
    ----------
    estimator : regressor, default=None
        Any stock regressor or Pipeline. None means ``Ridge()``.
    weighter : weighter, default=None
        Where the weights come from. None fits on the labelled rows with no weights but the user's.

    Attributes
    ----------
    estimator_ : regressor
        The fitted regressor.
    weighter_ : weighter or None
        The fitted weighter.
    sample_weight_ : ndarray of shape (n_samples,)
        The weight that each row had in training; 0 for an unlabelled row.

    Examples
    --------
    >>> import skiw
    >>> model = skiw.ReweightedRegressor().fit([[0.0], [1.0], [0.9]], [0.5, 2.5, None])
    >>> model.sample_weight_
    array([1., 1., 0.])
    """

    def _default(self) -> Any:
        return Ridge()
