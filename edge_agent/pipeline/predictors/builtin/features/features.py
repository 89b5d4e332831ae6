"""Steps in, the network's inputs out."""

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.pipeline.predictors.builtin.drivers import STRIDE, DriverResponse, HeatInputs
from edge_agent.pipeline.predictors.builtin.features.guesses import SimpleForecasts
from edge_agent.pipeline.predictors.builtin.features.precedents import KEPT
from edge_agent.pipeline.predictors.builtin.features.trends import CLIMBS, LESSON, STEPS, Trends, settle

EXPLAINING = np.array([3, 12, 48])  # time constants, in steps, of the rises that the drivers are asked to explain
GAIN = 3.0  # sizes reach the network as asinh(GAIN * size / scale)
OLD = np.array([[16.0 * STEPS], [KEPT]])  # steps since a gap, and precedents, beyond which more makes no difference


class Features:
    def __init__(self, is_temperature: Mask, facts: Floats, lag_unit: float = STEPS) -> None:
        """`is_temperature` is rows x drivers. `facts` are each row's sign, and its polls in a step."""
        rows, drivers = is_temperature.shape
        self.trends, self._guesses = Trends(rows), SimpleForecasts(rows, drivers > 0)
        self.heat = HeatInputs(is_temperature, lag_unit) if drivers else None
        if self.heat:
            self.response = DriverResponse(self.heat)
            self.rises = np.zeros((rows, 2, len(EXPLAINING)))  # of the signal, and as its drivers explain it
        self._driven = np.zeros(rows, bool)  # whose drivers are all known
        self._explained = np.zeros((2 * len(EXPLAINING), rows))  # the rises that they explain, and the rest
        self.resolution, self.reading = np.zeros(rows), np.full(rows, np.nan)
        self.latest, self.scale = np.zeros(rows), np.ones(rows)
        self._moved: Floats = np.zeros(rows)
        self._facts = np.array((facts[:, 0], np.log(np.clip(facts[:, 1], 1 / 8, 4)) / 2))
        self._steps = 0
        self._described: Floats | None = None

    def measure(self, reading: Floats) -> None:
        """Learn the sensor's resolution: the smallest change between its readings."""
        change = np.abs(reading - self.reading)
        finer = (change > 0.0) & ((change < self.resolution) | (self.resolution == 0.0))
        np.putmask(self.resolution, finer, change)
        np.putmask(self.reading, np.isfinite(reading), reading)

    def step(self, latest: Floats, mean: Floats, peak: Floats, drivers: Floats, restart: Mask) -> None:
        """A row that has no readings is restarted at each step, and so learns nothing. A driver may be NaN."""
        self._steps += 1
        if self.heat:
            self.rises[:, 0] += (mean - self.trends.mean)[:, None]
            self.rises[:, 1] += self.response.explain(self.heat.advance(drivers, restart))[:, None]
            self.rises *= ~restart[:, None, None] * (1 - 1 / EXPLAINING)
            self._driven = self.heat.missing == 0
            if self._steps % STRIDE == 0:
                self.response.learn(mean)
        self.trends.push(mean, peak, restart)
        self._moved = latest - self.latest
        self._moved[restart], self.latest[:], self._described = 0.0, latest, None
        if self._steps % LESSON == 0:
            self.trends.learn()
            self._guesses.learn(self.latest, self.trends, self._driven)
            if self._steps % STEPS == 0:
                self.solve()
            self.describe()
            self._guesses.note()

    def shift(self, row: int, change: float) -> None:
        """Move a row's recent past, as if it had always been at the level that it has jumped to."""
        for levels in (self.trends.recent, self.trends.smoothed, self.latest, self.reading, self._guesses.levels):
            levels[..., row] += change

    def describe(self) -> Floats:
        """Rows x inputs."""
        if self._described is None:
            self._described = self._describe().T
        return self._described

    def describe_limit(self, limit: Floats) -> Floats:
        """Rows x inputs. Call it after `describe`."""
        scale = self.scale
        limit = np.minimum(limit, self.latest + 1e6 * scale)
        gaps = limit - self._tops
        gap, rooms = gaps[0], np.maximum(gaps[1:3], 0.01 * scale)
        way = np.maximum(limit - self.trends.lowest[-1], scale)
        way = np.maximum(way, gap)
        way_left = np.maximum(gap, 0.0) / way
        shares = np.concatenate([self._guesses.precedents.reached(limit, gap), way_left[None]])
        nearness = np.log((gap / scale).clip(0.01, 100.0))[None] / 2
        reach = np.concatenate([self._paces / rooms[0], self._climbs / rooms[1]])
        # Whether a rise is a little more or less than the gap is the whole question, so there the input is steepest.
        excess = np.arcsinh((4.0 * reach - 4.0).clip(-8.0, 30.0), dtype=np.float32) + 2
        return np.concatenate([self._squash(gaps), 2 * np.sqrt(shares), nearness, excess], dtype=np.float32).T

    def solve(self) -> None:
        """Also call it after changing any of the arrays."""
        self._described = None
        self._guesses.solve()
        if self.heat:
            self._driven = self.heat.missing == 0
            self.response.solve()

    def arrays(self) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """What tells of the present, and what has been learned, as views with the rows first."""
        trends = self.trends
        present: dict[str, Floats] = {"recent": trends.recent.T, "smoothed": trends.smoothed.T, "age": trends.age}
        present |= {"sizes": trends.sizes.T, "lessons": trends.lessons, "pending": self._guesses.lessons[1:].T}
        present |= {"resolution": self.resolution, "latest": self.latest}
        learned = self._guesses.learned()
        learned |= {"highest": trends.highest.T, "lowest": trends.lowest.T}
        if heat := self.heat:
            present |= {"inputs": heat.inputs, "lagged": heat.lagged, "rises": self.rises}
            present |= {"drivers_missing": heat.missing, "followed": heat.followed}
            learned |= {"response": self.response.moments, "changes": self.response.count}
        return present, learned

    def _describe(self) -> Floats:
        """The order is the one that the network was trained on."""
        trends, guesses, latest, mean, scale = self.trends, self._guesses, self.latest, self.trends.mean, self.scale
        crests, (shape, paces, newer, older), offset = trends.crests(), trends.shape(), latest - mean
        least = 0.3 * (trends.usual_change + self.resolution) + 1e-6 * np.abs(mean) + 1e-12
        np.add(0.5 * trends.swing(crests), least, out=scale)
        if self.heat:
            self._hear_drivers()
        by_own, by_both, recalled, likeness = guesses.make(latest, offset, shape, scale, self._driven)
        settling, slowing = settle(newer, older)
        self._paces, self._climbs = np.concatenate([paces, settling]), CLIMBS.dot(crests)
        self._tops = np.concatenate(
            [latest[None], mean[None], crests[:1], trends.highest, latest + guesses.changes[1:4]]
        )
        last_step = np.array((offset, self._moved, trends.peak - latest))
        bounds = np.concatenate([crests[:2], trends.highest, trends.lowest]) - mean
        sizes = [last_step, settling, shape, bounds, self._climbs, trends.sizes.reshape(-1, len(scale))]
        sizes += [self.resolution[None], by_own, by_both, guesses.pushes, guesses.coming, self._explained]
        sizes += [recalled, guesses.errors[:, 0]]
        ages = np.log1p(np.minimum((trends.age, guesses.precedents.count), OLD)) / 3.0 - 1.0
        plain = [2.0 * slowing - 2.0, guesses.skill(scale), likeness, ages, self._driven[None], self._facts]
        return np.concatenate([self._squash(np.concatenate(sizes)), *plain], dtype=np.float32)

    def _hear_drivers(self) -> None:
        (coming, pushes), (risen, explained) = self.response.to_come(), self.rises.transpose(1, 2, 0)
        np.multiply(coming.T, self._driven, out=self._guesses.coming)
        np.multiply(pushes.T, self._driven, out=self._guesses.pushes)
        np.multiply(np.concatenate([explained, risen - explained]), self._driven, out=self._explained)

    def _squash(self, sizes: Floats) -> Floats:
        return np.arcsinh((sizes * (GAIN / self.scale)).clip(-300.0, 300.0), dtype=np.float32)
