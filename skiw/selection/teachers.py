"""Members that learn from the source's labels through features that suit the target better."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer

from skiw.alignment.coral import CORALTransformer
from skiw.alignment.sfa import SFATransformer
from skiw.core.random import seeded_clone
from skiw.exceptions import SkiwWarning
from skiw.selection.clusters import soft_deviations
from skiw.selection.members import Member, Recipe, fit_members, recipe
from skiw.selection.task import Task


def word_recipes(task: Task) -> dict[str, Recipe]:
    """Two plain text models, which lean less on the source's own words than most learners do."""
    present = Binarizer().fit(task.features.numbers)
    tfidf = make_pipeline(present, TfidfTransformer()).fit(task.features.numbers)
    return {
        "naive Bayes": _through(task, MultinomialNB(), present),
        "TF-IDF": _through(task, LogisticRegression(C=10), tfidf),
    }


def spectral_teachers(task: Task) -> dict[str, Member]:
    """The user's learner with SFA's word clusters."""
    return _aligned(task, "SFA", SFATransformer())


def standardised_teachers(task: Task) -> dict[str, Member]:
    """The user's learner on the source, moved and stretched to the target column by column."""
    source, target = task.numbers(task.source), task.numbers(task.target)
    stretch = soft_deviations(target) / soft_deviations(source)
    moved = (source - source.mean(axis=0)) * stretch + target.mean(axis=0)
    # Rows stay within what was seen, so counts stay non-negative.
    moved = np.clip(moved, task.features.numbers.min(axis=0), task.features.numbers.max(axis=0))
    plain = recipe(task, task.learner, "numbers", task.source)
    return fit_members(task, {"standardised": plain._replace(X=moved)})


def recoloured_teachers(task: Task) -> dict[str, Member]:
    """The user's learner on the source, given the target's covariance."""
    return _aligned(task, "CORAL", CORALTransformer())


def _through(task: Task, estimator: Any, transformer: Any) -> Recipe:
    plain = recipe(task, estimator, "numbers", task.source)
    member = replace(plain.member, transformer=transformer)
    return plain._replace(member=member, X=transformer.transform(plain.X))


def _aligned(task: Task, name: str, transformer: Any) -> dict[str, Member]:
    rows = np.concatenate([task.source, task.target])
    is_target = np.arange(len(rows)) >= len(task.source)
    y = np.full(len(rows), np.nan)
    y[~is_target] = task.data.class_index[task.source]
    transformer = seeded_clone(transformer, task.rng)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SkiwWarning)  # about settings that the user did not choose
        try:
            X = transformer.fit_transform(task.numbers(rows), y, sample_domain=is_target)
        except ValueError:  # negative counts, or a domain whose rows are all the same
            return {}
    member = Member(task.learner, "numbers", task.classes, transformer)
    labels, weights = task.labels(task.source), task.weights(task.source)
    return fit_members(task, {name: Recipe(member, X[~is_target], labels, weights)})
