"""A network's losses, epoch by epoch."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from skiw.plotting.display import NEUTRAL_COLOUR, Display, part_with


class TrainingCurveDisplay(Display):
    """The losses and accuracies that a network recorded, with its stages marked.

    Parameters
    ----------
    history : sequence of dict
        A network's ``history_``.
    curves : sequence of str, default=None
        Which entries to draw. None means every loss and accuracy.
    """

    def __init__(
        self, history: Sequence[Mapping[str, Any]], curves: Sequence[str] | None = None
    ) -> None:
        self.history = history
        self.curves = curves

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, curves: Sequence[str] | None = None, ax: Any = None
    ) -> Self:
        """Draw the history of a fitted network, or of a pipeline that ends in one, on ``ax``."""
        return cls(part_with(estimator, "history_").history_, curves).plot(ax)

    def _draw(self, ax: Any) -> None:
        rows = list(self.history)
        recorded = list(dict.fromkeys(name for row in rows for name in row))
        curves = self.curves or [name for name in recorded if name.endswith(("loss", "accuracy"))]
        if unknown := [name for name in curves if name not in recorded]:
            raise ValueError(f"The history has no {unknown}. It holds {recorded}.")
        epochs = np.arange(1, len(rows) + 1)
        for name in curves:
            style = "--" if name.endswith("accuracy") else "-"
            values = [row.get(name, np.nan) for row in rows]
            ax.plot(epochs, values, style, label=name.replace("_", " "))
        stages = [row["stage"] for row in rows]
        for start, stage in enumerate(stages):
            if len(set(stages)) > 1 and stage not in stages[:start]:
                ax.axvline(start + 0.5, color=NEUTRAL_COLOUR, linewidth=0.8, linestyle=":")
                ax.text(start + 0.5, 1.01, stage, transform=ax.get_xaxis_transform(), va="bottom")
        ax.set_xlabel("Epoch")
        ax.xaxis.get_major_locator().set_params(integer=True)
        ax.legend()
