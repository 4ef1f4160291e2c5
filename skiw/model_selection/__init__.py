"""A splitter for stacked rows, and scorers that need no target labels."""

from skiw.model_selection.source_scorers import (
    DeepEmbeddedScorer,
    ImportanceWeightedScorer,
    SourceScorer,
)
from skiw.model_selection.split import DomainKFold
from skiw.model_selection.target_scorers import CircularScorer, EntropyScorer, MixValScorer

__all__ = [
    "CircularScorer",
    "DeepEmbeddedScorer",
    "DomainKFold",
    "EntropyScorer",
    "ImportanceWeightedScorer",
    "MixValScorer",
    "SourceScorer",
]
