"""Write once the entries that several estimators' docstrings share."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)


def with_entries(**entries: str) -> Callable[[Class], Class]:
    """Return a class decorator that replaces each ``{name}`` in the docstring with its entry."""

    def fill(cls: Class) -> Class:
        for name, text in entries.items():
            cls.__doc__ = (cls.__doc__ or "").replace(f"{{{name}}}", text)
        return cls

    return fill


INPUT_ATTRIBUTES = """n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` had any."""
