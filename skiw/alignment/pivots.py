"""The rules that choose pivots: the words that mean the same in both domains."""

import numpy as np
import scipy.sparse as sp
from scipy.special import rel_entr

from skiw.core.data import FitData
from skiw.core.labels import encode_classes
from skiw.core.types import Floats, Indices, Mask, Matrix

#: A rarer word's mutual information is noise.
MIN_DOCUMENTS = 5
_REGRESSION_BINS = 5


def count_documents(presence: Matrix, rows: Mask, groups: Indices, weights: Floats) -> Floats:
    """Return, for each group of the given rows, how many of its documents hold each word."""
    shape = (groups.max(initial=0) + 1, len(rows))
    membership = sp.csr_array((weights[rows], (groups, np.flatnonzero(rows))), shape)
    return (membership @ presence).toarray()


def source_label_groups(data: FitData) -> tuple[Mask, Indices]:
    """Return the labelled source rows and each one's class, or bin of a regression target."""
    rows = data.source & data.labelled & (data.sample_weight > 0)
    labels = data.labels_of(rows)
    if labels.ndim == 2:  # several outputs: a class is a combination of them
        return rows, np.unique(labels.astype(str), axis=0, return_inverse=True)[1]
    distinct, groups = encode_classes(labels)
    if labels.dtype.kind in "fiu" and len(distinct) ** 2 > max(400, len(labels)):
        groups = groups * _REGRESSION_BINS // len(distinct)
    return rows, groups


def information_of_presence(counts: Floats, sizes: Floats) -> Floats:
    """Sum the "word present" terms of each word's mutual information with the groups."""
    joint, prior = counts / sizes.sum(), sizes / sizes.sum()
    return rel_entr(joint, np.outer(prior, joint.sum(axis=0))).sum(axis=0)


def mutual_information(counts: Floats, sizes: Floats) -> Floats:
    """Return the mutual information between each word's presence and the groups."""
    absences = np.maximum(sizes[:, None] - counts, 0)
    return information_of_presence(counts, sizes) + information_of_presence(absences, sizes)


def rank_words(scores: Floats, least_counts: Floats) -> Indices:
    """Order words by falling score, then by falling count in the rarer domain, then by column."""
    return np.lexsort((-least_counts, -scores.round(12)))  # rounding must not break a tie
