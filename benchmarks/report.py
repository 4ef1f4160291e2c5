"""Print measured figures beside their baselines and goals."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tabulate import tabulate


class Figure(NamedTuple):
    """One measured figure. The goal is a floor, or a ceiling where lower is better."""

    name: str
    value: float
    baseline: float | None = None
    goal: float | None = None
    lower_is_better: bool = False

    @property
    def verdict(self) -> str:
        if self.goal is None:
            return ""
        shortfall = self.value - self.goal if self.lower_is_better else self.goal - self.value
        return "met" if shortfall <= 0 else f"short by {shortfall:.3g}"


def print_table(title: str, rows: Iterable[Mapping[str, object]], digits: int = 2) -> None:
    """Print rows, each a dict from column name to value, as a Markdown table."""
    table = tabulate(list(rows), headers="keys", tablefmt="github", floatfmt=f".{digits}f")
    print(f"\n{title}\n\n{table}", flush=True)


def print_figures(title: str, figures: Iterable[Figure], digits: int = 2) -> None:
    """Print each figure beside its baseline and goal, and say whether it meets the goal."""
    rows = [
        {"": f.name, "figure": f.value, "baseline": f.baseline, "goal": f.goal, "result": f.verdict}
        for f in figures
    ]
    print_table(title, rows, digits)
