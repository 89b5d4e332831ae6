"""Simple forecasts that are learned from the signal's own past, and the record of each. The network weighs them."""

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.pipeline.predictors.builtin.features.precedents import KEY, LARGEST, MEANINGS, Precedents
from edge_agent.pipeline.predictors.builtin.features.regression import Regression
from edge_agent.pipeline.predictors.builtin.features.trends import LESSON, STEPS, Trends

PENDING = STEPS // LESSON  # lessons whose answer has not come yet
REGRESSED = np.array([1, 2, 3, 5, 7, 9, 10, 11, 12, 13, 14, 15])  # of the shape
COMPARED = np.array([7, 10, 13])
OWN, PUSHES = len(REGRESSED) + 1, 4
GUESSES = 4 + MEANINGS  # of the change in a horizon: none, by each regression, by the drivers, and by precedent
RECORDS = np.array([6, 96])[:, None, None]  # lessons over which each guess's error is averaged
PARTS = np.cumsum([1, OWN + PUSHES, KEY])  # of a lesson: the scale, the regressions' inputs, the key, the guesses


class SimpleForecasts:
    def __init__(self, rows: int, has_drivers: bool) -> None:
        self.precedents, self.own = Precedents(rows), Regression(rows, OWN, 2)
        self.driven = Regression(rows, OWN + PUSHES, 2) if has_drivers else None
        self.errors = np.zeros((len(RECORDS), GUESSES, rows))
        self.lessons = np.zeros((1 + PENDING, PARTS[-1] + GUESSES, rows))  # the present, then those that wait
        self._scale, self._inputs, self._key, self.changes = np.split(self.lessons[0], PARTS)
        self._oldest = np.split(self.lessons[-1], PARTS)
        self.levels = self.lessons[:, PARTS[1]]  # with which each key begins
        self.pushes, self.coming = self._inputs[OWN:], np.zeros((2, rows))  # what the drivers have yet to do

    def make(self, latest: Floats, offset: Floats, shape: Floats, scale: Floats, driven: Mask) -> tuple[Floats, ...]:
        """Each regression's changes, the precedents' outcomes, and how alike those are. Fill in the drivers first."""
        inputs, key, changes = self._inputs, self._key, self.changes
        self._scale[0], inputs[0], inputs[1:OWN] = scale, offset, shape.take(REGRESSED, 0)
        key[0], key[1:-1] = latest, shape.take(COMPARED, 0)
        by_own = by_both = self.own.predict(inputs[:OWN])
        if self.driven:
            by_both = np.where(driven, self.driven.predict(inputs), by_own)
            key[-1] = changes[3] = self.coming[1].clip(-LARGEST, LARGEST)
        recalled, likeness = self.precedents.recall(key, scale)
        changes[1], changes[2], changes[4:] = by_own[1], by_both[1], recalled[:, 0]
        return by_own, by_both, recalled.reshape(-1, len(scale)), likeness

    def skill(self, scale: Floats) -> Floats:
        """The log of each guess's error over that of "no change"."""
        errors = self.errors + 0.02 * scale
        return np.log(errors[:, 1:] / errors[:, :1]).reshape(-1, len(scale)).clip(-3.0, 3.0)

    def learn(self, latest: Floats, trends: Trends, driven: Mask) -> None:
        """Hold the oldest lesson against what has happened since."""
        (scale, inputs, key, guesses), known = self._oldest, trends.age >= STEPS
        changes = np.array((self.levels[-2], latest)) - key[0]
        self.precedents.learn(key, changes[1], trends.peaks[:STEPS].max(axis=0) - key[0], known)
        rate = known / np.minimum(np.maximum(self.precedents.count, 1), RECORDS)
        self.errors += rate * (np.abs(guesses - changes[1]) - self.errors)
        weight = known / (scale[0] + 1e-30)
        self.own.learn(inputs[:OWN], changes, weight)
        if self.driven:
            self.driven.learn(inputs, changes, weight * driven)

    def note(self) -> None:
        """Keep the guesses last made as a lesson."""
        self.lessons[1:] = self.lessons[:-1]

    def solve(self) -> None:
        self.precedents.recount()
        for regression in filter(None, (self.own, self.driven)):
            regression.solve(self.precedents.count)

    def learned(self) -> dict[str, Floats]:
        """Views with the rows first."""
        precedents = self.precedents
        learned: dict[str, Floats] = {"keys": precedents.keys.swapaxes(0, 1)}
        learned |= {"outcomes": precedents.outcomes.swapaxes(0, 1)}
        learned |= {"precedents": precedents.count, "own": self.own.moments, "errors": self.errors.T}
        return learned | ({"driven": self.driven.moments} if self.driven else {})
