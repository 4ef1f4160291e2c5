"""S-EM: learn from target rows (positive) and source rows (unlabelled) which is which."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr

from skiw.core.types import Floats, Indices, Mask, Matrix
from skiw.numerics.naive_bayes import EventModel
from skiw.numerics.scaling import evenly_spaced

_FALSE_ALARMS = 0.02


@dataclass(frozen=True)
class Selector:
    """A naive Bayes model of the target domain against the rest."""

    model: EventModel
    coef: Floats
    intercept: float

    def log_odds(self, X: Matrix) -> Floats:
        """Return each row's log-odds of being in the target domain."""
        return self.model.statistics(X) @ self.coef + self.intercept


class SpyEM:
    """The steps of S-EM on one set of rows. Rows in neither domain sit out."""

    def __init__(
        self, model: EventModel, X: Matrix, source: Mask, target: Mask, rng: np.random.Generator
    ) -> None:
        self.model, self.source, self.target = model, source, target
        self._statistics = model.statistics(X)
        self._by_column = self._statistics.T
        self._everyone = source | target
        self._everyones_sums = self._by_column @ self._everyone.astype(np.float64)
        # Ranked along a random direction, the draw of spies does not depend on the rows' order.
        # It leaves out the Gaussian model's squares, which differ between dense and sparse rows.
        direction = np.zeros(self._statistics.shape[1])
        direction[: X.shape[1]] = rng.standard_normal(X.shape[1])
        keys = self._statistics @ direction
        self._ranked_target = np.flatnonzero(target)[keys[target].argsort()]

    def send_spies(self, fraction: float) -> tuple[Indices, Floats]:
        """Hide some target rows in the source; return them, and all rows' log-odds after that."""
        n_target = len(self._ranked_target)
        n_spies = min(max(round(fraction * n_target), 1), n_target - 1)
        spies = evenly_spaced(self._ranked_target, n_spies)
        positive = self.target.astype(np.float64)
        positive[spies] = 0
        return spies, self._fit(positive)[1]

    def domain_sums(self) -> tuple[Floats, Floats]:
        """Return the sums of the statistics over the source, and over the target."""
        return self._by_column @ (1.0 * self.source), self._by_column @ (1.0 * self.target)

    def has_shifted_mean(self) -> bool:
        """Test the Gaussian model's columns one by one, which sees what many others drown out."""
        sizes = np.array([self.source.sum(), self.target.sum()])
        sums = self.domain_sums()
        # The first half of the statistics are the columns, which have variance 1.
        gaps = np.split(sums[1] / sizes[1] - sums[0] / sizes[0], 2)[0]
        chance = 2 * len(gaps) * ndtr(-np.abs(gaps).max() / np.sqrt(np.sum(1 / sizes)))
        return bool(chance < _FALSE_ALARMS)

    def run_em(self, negatives: Mask, max_iter: int, tol: float) -> tuple[Selector, Floats, int]:
        """Start from the target against `negatives`; return the model, log-odds and rounds."""
        positive = self.target.astype(np.float64)  # the target's rows stay at 1 throughout
        selector, log_odds = self._fit(positive, among=self.target | negatives)
        n_rounds, moved = 0, np.inf
        positive[self.source] = expit(log_odds[self.source])
        while n_rounds < max_iter and moved >= tol:
            selector, log_odds = self._fit(positive)
            rescored = expit(log_odds[self.source])
            moved = np.abs(rescored - positive[self.source]).max()
            positive[self.source] = rescored
            n_rounds += 1
        return selector, log_odds, n_rounds

    def _fit(self, positive: Floats, among: Mask | None = None) -> tuple[Selector, Floats]:
        """Fit naive Bayes. The negative class is what the positive one leaves: one pass fewer."""
        n_rows = (self._everyone if among is None else among).sum()
        total = self._everyones_sums if among is None else self._by_column @ among.astype(float)
        sums, size = self._by_column @ positive, positive.sum()
        coef, intercept = self.model.fit(
            np.stack([total - sums, sums]), np.array([max(n_rows - size, 0), size])
        )
        selector = Selector(self.model, coef[1] - coef[0], float(intercept[1] - intercept[0]))
        return selector, self._statistics @ selector.coef + selector.intercept
