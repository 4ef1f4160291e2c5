"""Mixins for a method that trains one stock estimator, ``estimator_``, and lets it predict."""

from typing import Any

from numpy.typing import NDArray
from sklearn.base import MetaEstimatorMixin
from sklearn.utils.metaestimators import available_if

from skiw.core.types import Floats, Rows


def _estimator_has(method: str) -> Any:
    return available_if(
        lambda self: hasattr(
            self.estimator_ if "estimator_" in vars(self) else self._base(), method
        )
    )


class DelegatingMixin(MetaEstimatorMixin):
    """List it first. The class also has ``_base()``, which returns the unfitted estimator."""

    def _ask(self, method: str, X: Rows) -> NDArray[Any]:
        X = self._check_new_X(X)
        return getattr(self.estimator_, method)(X)

    def predict(self, X: Rows) -> NDArray[Any]:
        """Return the fitted estimator's prediction for each row of ``X``."""
        return self._ask("predict", X)


class DelegatingClassifierMixin(DelegatingMixin):
    """Offers whichever of the further methods the classifier has."""

    @_estimator_has("predict_proba")
    def predict_proba(self, X: Rows) -> Floats:
        """Return the probability of each of ``classes_`` for each row of ``X``."""
        return self._ask("predict_proba", X)

    @_estimator_has("predict_log_proba")
    def predict_log_proba(self, X: Rows) -> Floats:
        """Return the logarithms of the class probabilities for each row of ``X``."""
        return self._ask("predict_log_proba", X)

    @_estimator_has("decision_function")
    def decision_function(self, X: Rows) -> Floats:
        """Return the fitted classifier's decision values for each row of ``X``."""
        return self._ask("decision_function", X)
