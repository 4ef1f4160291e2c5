"""The warnings that skiw gives, one category for each cause."""

__all__ = [
    "KernelWidthWarning",
    "NoAdaptationWarning",
    "PoorOverlapWarning",
    "RankWarning",
    "SkiwWarning",
    "SmallSampleWarning",
]


class SkiwWarning(UserWarning):
    """Base of all of skiw's warnings."""


class NoAdaptationWarning(SkiwWarning):
    """There was nothing to adapt to or from, so the method's plain base was fitted."""


class PoorOverlapWarning(SkiwWarning):
    """Few source rows resemble the target, so the weights were tempered."""


class SmallSampleWarning(SkiwWarning):
    """A domain has too few rows for the result to be trusted."""


class RankWarning(SkiwWarning):
    """The data supports fewer components, or pivots, than were asked for."""


class KernelWidthWarning(SkiwWarning):
    """The given bandwidth makes every pair of rows look unrelated, or every pair alike."""
