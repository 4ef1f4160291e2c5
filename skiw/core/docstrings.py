"""Write once the entries that several estimators' docstrings share."""

import re
from collections.abc import Callable
from typing import TypeVar

Documented = TypeVar("Documented")

INPUT_ATTRIBUTES = """\
n_features_in_ : int
    The number of features seen in ``fit``.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names, if ``X`` had any."""

_PLACEHOLDER = re.compile(r"^( *)\{(\w+)\}$", re.MULTILINE)


def with_entries(**entries: str) -> Callable[[Documented], Documented]:
    """Return a decorator that replaces each line ``{name}`` of the docstring with its entry.

    Entries are written flush left, and take the indentation of the line that they replace.
    """

    def entry(line: re.Match[str]) -> str:
        indent, name = line.groups()
        return indent + entries[name].replace("\n", "\n" + indent) if name in entries else line[0]

    def fill(owner: Documented) -> Documented:
        owner.__doc__ = _PLACEHOLDER.sub(entry, owner.__doc__ or "")
        return owner

    return fill
