"""What the displays share."""

from typing import Any, Self

from sklearn.pipeline import Pipeline

SOURCE_COLOUR, TARGET_COLOUR, NEUTRAL_COLOUR = "tab:blue", "tab:orange", "0.45"


class Display:
    """Holds what is to be drawn; ``plot`` draws it and keeps ``ax_`` and ``figure_``."""

    _n_axes = 1

    def plot(self, ax: Any = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib axes, default=None
            Where to draw; a pair of them for a display with two panels. None makes a new figure.

        Returns
        -------
        display : object
            This display, with ``ax_`` and ``figure_`` set.
        """
        if ax is None:
            import matplotlib.pyplot as plt

            size = (4.0 + 2.4 * self._n_axes, 4.2)
            _, ax = plt.subplots(1, self._n_axes, figsize=size, layout="constrained")
        self.ax_ = ax
        self.figure_ = (ax if self._n_axes == 1 else ax[0]).figure
        self._draw(ax)
        return self

    def _draw(self, ax: Any) -> None:
        raise NotImplementedError


def part_with(estimator: Any, attribute: str) -> Any:
    """Return the estimator, or its last step, that has a fitted attribute."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    steps = [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else []
    for part in (estimator, *reversed(steps)):
        if hasattr(part, attribute):
            return part
    raise ValueError(
        f"This {type(estimator).__name__} has no {attribute}: it is not fitted, or not a method "
        "that this display can show."
    )


def label_rows(ax: Any, names: Any) -> None:
    """Name the rows of a horizontal chart, first on top. A dollar sign stays a dollar sign."""
    ax.set_yticks(range(len(names)), [str(name) for name in names], parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
