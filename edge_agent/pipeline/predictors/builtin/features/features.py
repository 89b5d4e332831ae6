"""Steps in, the network's inputs out."""

import numpy as np

from edge_agent.pipeline.predictors.builtin.drivers import STRIDE, Heat, Response
from edge_agent.pipeline.predictors.builtin.features.precedents import Precedents
from edge_agent.pipeline.predictors.builtin.features.regression import Regression
from edge_agent.pipeline.predictors.builtin.features.trends import CLIMBS, LESSON, PACES, STEPS, Trends
from edge_agent.pipeline.predictors.prediction import Floats, Mask

PENDING = STEPS // LESSON  # lessons whose answer has not come yet
REGRESSED = [1, 2, 3, 5, 7, 9, 10, 11, 12, 13, 14, 15]  # columns of `Trends.shape`
COMPARED = [7, 10, 13]
OWN, DRIVEN, KEY, GUESSES = len(REGRESSED) + 1, 4, 5, 7
RECORDS = np.array([[6], [96]])  # lessons over which each guess's error is averaged
EXPLAINING = np.array([3, 12, 48])  # time constants, in steps, of the rises that the drivers are asked to explain
GAIN = 3.0  # sizes reach the network as asinh(GAIN * size / scale)


class Features:
    def __init__(self, is_temperature: Mask, facts: Floats, lag_unit: float = STEPS) -> None:
        """`is_temperature` is rows x drivers. `facts` are each row's sign, and its polls in a step."""
        rows, drivers = is_temperature.shape
        self.trends, self.precedents = Trends(rows), Precedents(rows)
        self.own = Regression(rows, OWN, 2)
        self.heat = Heat(is_temperature, lag_unit) if drivers else None
        if self.heat:
            self.response = Response(self.heat)
            self.driven = Regression(rows, OWN + DRIVEN, 2)
            self.rises = np.zeros((rows, 2, len(EXPLAINING)))  # of the signal, and as its drivers explain it
        self.pending = np.zeros((rows, PENDING, 2 + OWN + DRIVEN + KEY + GUESSES))
        self.errors = np.zeros((rows, len(RECORDS), GUESSES))
        self.resolution, self.reading = np.zeros(rows), np.full(rows, np.nan)
        self.latest, self._moved, self.scale = np.zeros(rows), np.zeros(rows), np.ones(rows)
        self._facts = np.column_stack([facts[:, 0], np.log(np.clip(facts[:, 1], 1 / 8, 4)) / 2])
        self._steps = 0
        self._described: Floats | None = None

    def measure(self, reading: Floats) -> None:
        """Learn the sensor's resolution: the smallest change between its readings."""
        change = np.abs(reading - self.reading)
        finer = (change > 0) & ((change < self.resolution) | (self.resolution == 0))
        np.copyto(self.resolution, change, where=finer)
        np.copyto(self.reading, reading, where=~np.isnan(reading))

    def step(self, latest: Floats, mean: Floats, peak: Floats, drivers: Floats, restart: Mask) -> None:
        """A row that has no readings is restarted at each step, and so learns nothing. A driver may be NaN."""
        rise = mean - self.trends.means[:, 0]
        self.trends.push(mean, peak, restart)
        self._moved = (latest - self.latest) * ~restart
        self.latest[:], self._described = latest, None
        self._steps += 1
        if self.heat:
            self.rises[:, 0] += rise[:, None]
            self.rises[:, 1] += self.response.explain(self.heat.advance(drivers, restart))[:, None]
            self.rises *= ~restart[:, None, None] * (1 - 1 / EXPLAINING)
            if self._steps % STRIDE == 0:
                self.response.learn(mean)
        if self._steps % LESSON == 0:
            self._learn()

    def shift(self, row: int, change: float) -> None:
        """Move a row's recent past, as if it had always been at the level that it has jumped to."""
        for levels in (self.trends.recent, self.trends.smoothed, self.latest, self.reading, self.pending[:, :, 0]):
            levels[row] += change

    def describe(self) -> Floats:
        if self._described is None:
            self._described = self._describe()
        return self._described

    def describe_limit(self, limit: Floats) -> Floats:
        """Call it after `describe`."""
        limit = np.minimum(limit, self.latest + 1e6 * self.scale)
        trends, gap = self.trends, limit - self.latest
        tops = np.column_stack([self.latest, trends.means[:, 0], self._crest, trends.extremes[:, 0]])
        gaps = np.column_stack([limit[:, None] - tops, gap[:, None] - self._guesses[:, 1:4]])
        above_lowest = np.maximum(limit + trends.extremes[:, 1, -1], self.scale)
        shares = np.column_stack([self.precedents.reached(limit, gap), np.clip(gap / above_lowest, 0, 1)])
        nearness = np.log(np.clip(gap / self.scale, 0.01, 100))[:, None] / 2
        rooms = np.maximum(gaps[:, 1:3], 0.01 * self.scale[:, None])
        reach = np.concatenate([self._paces[0] / rooms[:, :1], self._paces[1] / rooms[:, 1:]], axis=1)
        # Whether a rise is a little more or less than the gap is the whole question, so there the input is steepest.
        return np.concatenate(
            [self._squash(gaps), 2 * np.sqrt(shares), nearness, np.arcsinh(np.clip(4 * (reach - 1), -8, 30)) + 2],
            axis=1,
        )

    def solve(self) -> None:
        self._described = None
        self.own.solve(self.precedents.count)
        if self.heat:
            self.driven.solve(self.precedents.count)
            self.response.solve()

    def arrays(self) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """What tells of the present, and what has been learned."""
        trends, precedents = self.trends, self.precedents
        present = {"recent": trends.recent, "smoothed": trends.smoothed, "sizes": trends.sizes, "age": trends.age}
        present |= {
            "lessons": trends.lessons,
            "pending": self.pending,
            "resolution": self.resolution,
            "latest": self.latest,
        }
        learned = {"keys": precedents.keys, "outcomes": precedents.outcomes, "precedents": precedents.count}
        learned |= {"extremes": trends.extremes, "own": self.own.moments, "errors": self.errors}
        if heat := self.heat:
            present |= {"inputs": heat.inputs, "lagged": heat.lagged, "rises": self.rises}
            present |= {"drivers_missing": heat.missing, "followed": heat.followed}
            learned |= {
                "driven": self.driven.moments,
                "response": self.response.moments,
                "changes": self.response.count,
            }
        return present, learned

    def _describe(self) -> Floats:
        trends, rows = self.trends, len(self.latest)
        mean, last_horizon = trends.means[:, 0], trends.recent[:, :, : STEPS + 1]
        moved = last_horizon[:, 1].max(axis=1) - last_horizon[:, 0].min(axis=1)
        self.scale[:] = 0.5 * moved + 0.3 * (trends.usual_change + self.resolution) + 1e-6 * np.abs(mean) + 1e-12
        shape, offset = trends.shape(), (self.latest - mean)[:, None]
        own = np.concatenate([offset, shape[:, REGRESSED]], axis=1)
        by_own = by_both = self.own.predict(own)
        pushes, coming, rises, driven = (
            np.zeros((rows, DRIVEN)),
            np.zeros((rows, 2)),
            np.zeros((rows, 6)),
            np.zeros(rows),
        )
        if self.heat:
            driven = self.heat.missing == 0
            coming, pushes = (each * driven[:, None] for each in self.response.to_come())
            by_both = np.where(driven[:, None], self.driven.predict(np.concatenate([own, pushes], axis=1)), by_own)
            rises = np.concatenate([self.rises[:, 1], self.rises[:, 0] - self.rises[:, 1]], axis=1) * driven[:, None]
        key = np.column_stack([self.latest, shape[:, COMPARED], coming[:, 1]])
        recalled, likeness = self.precedents.recall(key, self.scale)
        self._guesses = np.column_stack([np.zeros(rows), by_own[:, 1], by_both[:, 1], coming[:, 1], recalled[:, :, 0]])
        self._lesson = self.latest[:, None], self.scale[:, None], own, pushes, key, self._guesses
        crests, (settling, slowing) = trends.crests(), trends.settling()
        self._crest, self._paces = crests[:, :1], (np.hstack([shape @ PACES, settling]), crests @ CLIMBS)
        bounds = np.concatenate([crests[:, :2], trends.extremes[:, 0], -trends.extremes[:, 1]], axis=1) - mean[:, None]
        last_step = np.column_stack([self._moved, trends.peaks[:, 0] - self.latest])
        sizes = [
            offset,
            last_step,
            settling,
            shape,
            bounds,
            self._paces[1],
            trends.sizes.reshape(rows, -1),
            self.resolution[:, None],
            by_own,
            by_both,
        ]
        sizes += [pushes, coming, rises, recalled.reshape(rows, -1), self.errors[:, :, 0]]
        floor = 0.02 * self.scale[:, None, None]
        skill = np.log((self.errors[:, :, 1:] + floor) / (self.errors[:, :, :1] + floor)).reshape(rows, -1)
        ages = np.log1p([np.minimum(trends.age, 16 * STEPS), np.minimum(self.precedents.count, 384)]).T / 3 - 1
        plain = [2 * slowing - 2, np.clip(skill, -3, 3), likeness, ages, driven[:, None], self._facts]
        return np.concatenate([self._squash(np.concatenate(sizes, axis=1)), *plain], axis=1)

    def _squash(self, sizes: Floats) -> Floats:
        return np.arcsinh(np.clip(sizes * (GAIN / self.scale[:, None]), -300, 300))

    def _learn(self) -> None:
        """Hold what was noted a horizon ago against what has happened since, and note the present."""
        trends, known = self.trends, self.trends.age >= STEPS
        then, scale, inputs, key, guesses = np.split(self.pending[:, -1], np.cumsum([1, 1, OWN + DRIVEN, KEY]), axis=1)
        changes = np.column_stack([self.pending[:, -2, 0], self.latest]) - then
        trends.learn()
        self.precedents.learn(key, changes[:, 1], trends.peaks[:, :STEPS].max(axis=1) - then[:, 0], known)
        count = self.precedents.count
        rate = known[:, None, None] / np.minimum(np.maximum(count, 1)[:, None, None], RECORDS)
        self.errors += rate * (np.abs(guesses - changes[:, 1:])[:, None] - self.errors)
        weight = known / (scale[:, 0] + 1e-30)
        self.own.learn(inputs[:, :OWN], changes, weight)
        if self.heat:
            self.driven.learn(inputs, changes, weight * (self.heat.missing == 0))
        if self._steps % STEPS == 0:
            self.solve()
        self.describe()
        self.pending[:, 1:] = self.pending[:, :-1]
        np.concatenate(self._lesson, axis=1, out=self.pending[:, 0])
