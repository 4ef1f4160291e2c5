"""How a classifier adapts without target labels.

Teachers learn from the source and score the target. The target's own clusters then correct those
scores, and students learn from the corrected labels. Each step is taken only as far as the size
of the shift, and a rehearsal on the source, support it.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import log_softmax

from skiw.core.types import Floats
from skiw.numerics.logistic import temperature_scaling
from skiw.selection import teachers
from skiw.selection.clusters import (
    CentroidScores,
    Clusters,
    NeighbourVotes,
    Trust,
)
from skiw.selection.geometry import class_separation, gain_of_centring
from skiw.selection.members import (
    Ensemble,
    Member,
    Recipe,
    average,
    cross_fit,
    fit_members,
    scaled,
)
from skiw.selection.proportions import count, offsets_for, spread, votes
from skiw.selection.shift import Shift, ramp
from skiw.selection.task import Task, draw_rows

# From the boldest to the most careful; the first that passes the rehearsal is used.
_TRUSTS = (Trust(0.5, 0.5), Trust(1.0, 0.0), Trust(0.0, 1.0), Trust(0.4, 0.0), Trust(0.0, 0.4))
# Class separations between which classes go from slices of one cloud to clusters of their own.
_DISTINCT = (2.7, 3.1)
# Changes in a text's predicted class proportions, from what may be bias to what surely is not.
_REAL_CHANGE = (0.1, 0.25)
# Selecting rows by one variable moves a class by some two deviations at most; this is squared.
_BEYOND_SELECTION = (5.0, 8.0)
_STUDENTS_SHARE = 0.7
_ANCHORS = 5


class Adaptation:
    """One adaptation of the ``base`` members, whose scores on the source are ``held_out``."""

    def __init__(self, task: Task, base: Ensemble, shift: Shift, held_out: Floats) -> None:
        self.task, self.base, self.gap, self.held_out = task, base, shift.gap, held_out
        self.truth = task.truth(task.source_sample)
        self.source = Clusters(task.numbers(task.source_sample))
        self.target = Clusters(task.numbers(task.target_sample))
        self.teachers: Ensemble = {}
        self.scores: dict[str, Floats] = {}
        for name, (member, weight) in base.items():
            self._add_teachers({name: member}, weight)
        # Every member is made as confident on the target as the calibrated base is.
        scale, _ = temperature_scaling(held_out, self.truth.argmax(axis=1))
        self.confidence = scale * spread(self._pooled(unit=False))

    def ensemble(self) -> Ensemble:
        """Return the teachers and the students."""
        if self.confidence == 0:  # the learner knows nothing that could be carried over
            return self.base
        has_words = self.task.features.reader.are_words
        proportions = self._teach_words() if has_words else self._teach_measurements()
        # Where classes are tight clusters, the clusters know the proportions best.
        release = self.gap * ramp(self.source.cut(self.truth), 0.35, 0.15)
        trust, evidence = self._rehearse(release)
        # A class with hardly more rows than a row has neighbours would be outvoted.
        evidence *= ramp(len(self.task.target) / self.truth.shape[1], 0, 30)
        if not evidence and self.teachers.keys() == self.base.keys():
            return self.base
        if not evidence:
            return self._matched_teachers(proportions)
        trust = Trust(evidence * trust.neighbours, evidence * trust.centroids)
        refined = self.target.refine(self._pooled(), proportions, trust, evidence * release)
        share = _STUDENTS_SHARE * sum(trust)
        taught = scaled(self._matched_teachers(count(refined)), 1 - share)
        return taught | scaled(self._students(refined, trust, taught), share)

    def _teach_words(self) -> Floats:
        """Add the teachers for bags of words, and return the target's class proportions."""
        by_base = count(self._pooled())
        if self.gap:
            recipes = teachers.word_recipes(self.task)
            for name, member in fit_members(self.task, recipes).items():
                held_out = cross_fit(self.task, recipes[name], self.task.sample_positions)
                skill = 0.0 if held_out is None else self._skill(held_out.scores)
                fitness = ramp(skill / max(self._skill(self.held_out), 0.01), 0.7, 0.9)
                self._add_teachers({name: member}, self.gap * fitness)
            # Only this one can use words that the source lacks, so it counts for most.
            self._add_teachers(teachers.spectral_teachers(self.task), 2.5 * self.gap)

        # New words bias each teacher's count in its own way. Halfway to the base's own count, the
        # result is seldom worse than the base.
        scores, usual = self._pooled(), count(self.held_out)
        predicted = (count(scores) + by_base) / 2
        # They also pull scores towards the middle, so a change that every teacher finds large is
        # larger than it looks, and deserves one step of Bayes' rule.
        direction = np.sign(predicted - usual)
        change = min(direction @ (count(one) - usual) / 2 for one in self.scores.values())
        prior = self.gap * ramp(change, *_REAL_CHANGE) * np.log(predicted / usual)
        return count(self.confidence * (scores + offsets_for(scores, predicted)) + prior)

    def _teach_measurements(self) -> Floats:
        """Add aligned teachers if the measurements have drifted, and return the proportions."""
        predicted = count(self._pooled())
        components = self.source.embedding.components(self.task.numbers(self.task.source_sample))
        classes = self.truth.argmax(axis=1)
        # A target that has moved within one cloud of rows looks just like one whose instruments
        # have drifted, and aligning it does harm. Only classes that are clusters can tell.
        distinct = ramp(class_separation(components, classes), *_DISTINCT)
        standardised = teachers.standardised_teachers(self.task) if distinct else {}
        if not standardised:
            return predicted

        X_target = self.task.numbers(self.task.target_sample)
        aligned = standardised["standardised"].scores(X_target)
        # Above 1, aligning follows the target's clusters better; well below, it tears them.
        neatness = self.target.cut(self._pooled()) / self.target.cut(aligned)
        offset = gain_of_centring(components, classes, self.source.embedding.components(X_target))
        separation = class_separation(
            self.target.embedding.components(X_target), aligned.argmax(axis=1)
        )
        evidence = max(
            ramp(offset, *_BEYOND_SELECTION) * ramp(neatness, 0.8, 0.95),
            ramp(separation, *_DISTINCT) * ramp(neatness, 1.4, 2.0),
        )
        drift = ramp(distinct * evidence, 0.2, 0.7)
        if drift:
            self.teachers = scaled(self.teachers, 1 - 0.8 * drift)
            self._add_teachers(standardised | teachers.recoloured_teachers(self.task), 0.4 * drift)
        # Under drift the predicted proportions mean nothing: start from the source's.
        return predicted + drift * (count(self.held_out) - predicted)

    def _rehearse(self, release: float) -> tuple[Trust, float]:
        """Refine the source's held-out scores, whose truth is known, to see what is safe.

        Also return the evidence, from 0 to 1, that clusters know something the teachers do not.
        """
        before = self.held_out
        # The wider the gap, the more there is to win on the target that the source cannot show.
        floor = self._skill(before) - 0.005 - 0.04 * self.gap
        for trust in _TRUSTS:
            after = self.source.refine(before, count(before), trust, release)
            if self._skill(after) >= floor:
                break
        else:
            return trust, 0.0
        loss = self._log_loss(before)
        return trust, max(
            ramp(self._skill(after) - self._skill(before), 0.005, 0.025),
            ramp((loss - self._log_loss(after)) / (loss + 0.05), 0.02, 0.05),
            # A teacher that is perfect on the source may still cut through the target's clusters.
            ramp(self.target.cut(self._pooled()) / self.source.cut(before), 1.4, 2.0),
        )

    def _students(self, refined: Floats, trust: Trust, taught: Ensemble) -> Ensemble:
        """Fit members to the refined labels, and calibrate each on rows that it has not seen."""
        task, target = self.task, self.target
        labels, proportions = votes(refined), count(refined)
        reached = target.spread_labels(labels)

        def on_embedding(model: Any, held_out: Floats) -> Member:
            member = Member(model, "numbers", task.classes, target.embedding)
            return self._matched(member, held_out, proportions)

        neighbours = on_embedding(
            NeighbourVotes(target.index, reached, task.classes),
            reached[target.nearest].mean(axis=1),
        )
        centroids = on_embedding(
            CentroidScores(target.centroids(labels), target.mean, task.classes),
            target.centroid_scores(labels),
        )
        students = {
            "target neighbours": (neighbours, trust.neighbours / sum(trust)),
            "target centroids": (centroids, trust.centroids / sum(trust)),
        }
        recipe = self._self_training(refined, taught | students)
        held_out = cross_fit(task, recipe, np.arange(len(refined)))
        if held_out is not None:
            for name, member in fit_members(task, {"self-trained": recipe}).items():
                students[name] = self._matched(member, held_out.scores, proportions), 1.0
        return students

    def _self_training(self, refined: Floats, others: Ensemble) -> Recipe:
        """The user's learner on the labelled target, with a few source rows of every class."""
        task = self.task
        assert task.classes is not None
        rest = np.setdiff1d(task.target, task.target_sample)
        rest = draw_rows(rest, len(task.source) - len(task.source_sample), task.rng)
        guessed = [refined, average(others, task.features, rest)] if len(rest) else [refined]
        anchors = np.concatenate(
            [
                draw_rows(task.source_sample[of_class], _ANCHORS, task.rng)
                for of_class in self.truth.T > 0
            ]
        )
        rows = np.concatenate([task.target_sample, rest, anchors])
        y = np.append(task.classes[np.vstack(guessed).argmax(axis=1)], task.labels(anchors))
        member = Member(task.learner, "inputs", task.classes)
        return Recipe(member, task.features.take("inputs", rows), y, task.weights(rows))

    def _add_teachers(self, members: dict[str, Member], weight: float) -> None:
        for name, member in members.items():
            self.teachers[name] = member, weight
            X = self.task.features.take(member.form, self.task.target_sample)
            self.scores[name] = member.scores(X)

    def _pooled(self, unit: bool = True) -> Floats:
        """Return the teachers' mean scores on the target, each with a spread of 1 if ``unit``."""
        return sum(
            weight * self.scores[name] / (spread(self.scores[name]) if unit else 1)
            for name, (_, weight) in scaled(self.teachers, 1.0).items()
        )

    def _matched_teachers(self, proportions: Floats) -> Ensemble:
        return {
            name: (self._matched(member, self.scores[name], proportions), weight)
            for name, (member, weight) in scaled(self.teachers, 1.0).items()
        }

    def _matched(self, member: Member, scores: Floats, proportions: Floats) -> Member:
        """Give a member the common confidence, and make it predict the target's proportions."""
        scale = self.confidence / spread(scores)
        return replace(member, scale=scale, offsets=scale * offsets_for(scores, proportions))

    def _skill(self, scores: Floats) -> float:
        """Return the source's accuracy on a scale from 0, for its commonest class, to 1."""
        accuracy = np.mean(scores.argmax(axis=1) == self.truth.argmax(axis=1))
        commonest = self.truth.mean(axis=0).max()
        return float((accuracy - commonest) / max(1 - commonest, 1 / len(scores)))

    def _log_loss(self, scores: Floats) -> float:
        """Return the source's log loss once the scores are calibrated."""
        scale, bias = temperature_scaling(scores, self.truth.argmax(axis=1))
        return -float(np.mean(np.sum(self.truth * log_softmax(scale * scores + bias, axis=1), 1)))
