"""The built-in model: samples in, paths out, for many signals at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from edge_agent.pipeline.predictors.builtin.baseline import Baseline
from edge_agent.pipeline.predictors.builtin.curves import Curves, Fit
from edge_agent.pipeline.predictors.builtin.gains import Gains
from edge_agent.pipeline.predictors.builtin.history import History
from edge_agent.pipeline.predictors.builtin.load import Heat, Response
from edge_agent.pipeline.predictors.builtin.spells import OUTLAST, Spells
from edge_agent.pipeline.predictors.prediction import Floats
from edge_agent.pipeline.predictors.scorecard import Scorecard

POINTS = 10  # in a path
FEWEST_STEPS = 10
JUMP_STEPS = 3  # a mere jump, averaged over steps, looks like a rise for this long
FIRST_SWING = 0.05  # of the value: a guess at how far it moves in a horizon, until it has been seen to
COARSEST = 0.015  # of its limit: no sensor steps by more than this, or than a whole unit
HEDGE = 0.5  # standard deviations taken off a rise
PERSISTENCE = 0.3  # how much of a rise beyond its trusted time the highest sensitivity counts


@dataclass(frozen=True)
class Plan:
    """What the signals of one model have in common."""

    horizon_s: float
    step_s: float
    drivers: int

    @property
    def lag_unit_s(self) -> float:
        """What the model's own time scales are counted in: the horizon, unless the poll is too slow for that."""
        return max(self.horizon_s, FEWEST_STEPS * self.step_s)

    @property
    def stride(self) -> int:
        """Steps between the points of a path."""
        return max(1, round(self.horizon_s / self.step_s / POINTS))

    @property
    def ahead(self) -> Floats:
        """The points of a path, in steps."""
        return self.stride * np.arange(1.0, max(1, round(self.horizon_s / self.step_s / self.stride)) + 1)


class Setting(NamedTuple):
    """What is particular to one signal."""

    limits: tuple[float, float]  # low and high; infinite for none
    sensitivity: float
    seasons: float  # how far the weather may move it without a driver telling
    is_temperature: list[bool]  # of each driver


class Thermal:
    def __init__(self, plan: Plan, settings: Sequence[Setting]) -> None:
        limits, sensitivity, seasons, is_temperature = map(np.array, zip(*settings, strict=True))
        signals, ahead = len(limits), plan.ahead
        horizon = plan.lag_unit_s / plan.step_s
        self._stride, self._ahead, self._limits = plan.stride, ahead, limits[:, :, None]
        self._jump = JUMP_STEPS * (plan.stride > 2)
        self._starts = np.append(0, ahead[:-1])
        self._to_steps = np.eye(len(ahead)) - np.eye(len(ahead), k=1)
        self._steps = self._points = 0
        # With drivers each signal has a second row: what they leave unexplained.
        self._curves = Curves(signals * (2 if plan.drivers else 1), horizon, ahead)
        largest = np.abs(np.nan_to_num(limits, posinf=0, neginf=0)).max(axis=1)
        self._history = History(np.maximum(COARSEST * largest, 1), horizon, self._curves.depth)
        self.resolution = self._history.resolution
        self._to_mean = np.full((self._curves.depth, 1), 1 / self._curves.depth)
        self._spells = Spells(signals, horizon)
        self._gains = Gains(signals, len(ahead), beliefs=(0, 1, 0))  # of the drivers, the trend and the mean's pull
        self._swings = np.zeros((signals, len(ahead)))  # the usual size of the change over each time ahead
        self.scorecard = Scorecard(signals, range(1, len(ahead) + 1))
        self.baseline: Baseline | None = None
        if plan.drivers:
            self._heat = Heat(is_temperature, horizon, self._history.longest_gap)
            self._response = Response(self._heat, horizon, ahead)
            self._explained = np.zeros_like(self._history.values)  # by the drivers, since each past step
            self.baseline = Baseline(self._heat, limits[:, 1], sensitivity, seasons, horizon / plan.stride)

    def step(self, value: Floats, raw: Floats, drivers: Floats | None, steps: int = 1) -> Floats:
        """Each signal's mean over the step and its last raw value, and its drivers' means; NaN for none.

        Returns signals x the six lines of a `Prospect` x points.
        """
        for signal in self._history.push(value, raw, steps):
            self._spells.restart(signal, value[signal])
            self._swings[signal] = FIRST_SWING * abs(value[signal]) * np.sqrt(self._ahead / self._ahead[-1])
            if self.baseline:
                self._explained[signal] = 0
        value = np.where(np.isnan(value), np.nan, self._history.values[:, 0])
        points, self._steps = divmod(self._steps + steps, self._stride)
        if points:
            self._score(value, points)
        history, error = self._history.values, self._history.error
        if drivers is not None:
            self._follow_drivers(value, drivers, steps, points)
            both = self._curves.fit(np.concatenate([history, history + self._explained]), np.tile(error, 2))
            fit, rest = Fit(*(each[: len(value)] for each in both)), Fit(*(each[len(value) :] for each in both))
        else:
            fit = self._curves.fit(history, error)
        self._spells.follow(fit.level, error)
        plain, course = self._extend(fit)
        loaded = trusted = plain
        if drivers is not None:
            usable = (self._heat.missing == 0)[:, None]
            loaded, loaded_course = self._extend(rest, self._response.rise())
            gain = self._gains.gain[:, 0] * usable
            trusted, course = plain + gain * (loaded - plain), course + gain * (loaded_course - course)
        return self._publish(value, plain, loaded, trusted, course, fit.doubt + error[:, None], bool(points))

    def snapshot(self, signal: int) -> dict[str, Any]:
        parts = {
            part: [array[signal].astype(np.float32).tobytes() for array in arrays]
            for part, arrays in self._state().items()
        }
        parts["forecast"].append(self.scorecard.snapshot(signal))
        return parts

    def restore(self, signal: int, parts: dict[str, list[bytes]]) -> None:
        """Call `solve` after the last."""
        for part, saved in parts.items():
            for array, data in zip(self._state()[part], saved, strict=False):
                array[signal] = np.frombuffer(data, np.float32).reshape(array.shape[1:])
        if "forecast" in parts:
            self.scorecard.restore(signal, parts["forecast"][-1])

    def solve(self) -> None:
        if self.baseline:
            self.baseline.solve()
            self._response.solve()

    def _state(self) -> dict[str, list[Floats]]:
        """All that outlives a restart. Each array has a row for each signal."""
        history, baseline = self._history, self.baseline
        forecast = [history.values, history.missing, history.precision, self._curves.habit, self._spells.state]
        forecast += [self._gains.sums, self._gains.gain, self._swings]
        if baseline is None:
            return {"forecast": forecast, "baseline": []}
        heat = self._heat
        forecast += [heat.inputs, heat.lagged, heat.missing, heat.followed]
        forecast += [self._response.moments, self._response.count]
        return {"forecast": forecast, "baseline": [baseline.means, baseline.moments, baseline.state]}

    def _extend(self, fit: Fit, driven: Floats | None = None) -> tuple[Floats, Floats]:
        """The path for as long as it can be trusted, and then level; and the path if nothing changes."""
        whole = fit.rise if driven is None else fit.rise + driven
        spell = self._spells.remaining(whole[:, -1])
        hedge = HEDGE * fit.doubt
        rise = fit.rise - np.minimum(np.maximum(fit.rise, -hedge), hedge)
        steps = rise @ self._to_steps * self._within(np.minimum(OUTLAST * (fit.age - self._jump), spell))
        if driven is not None:
            steps += driven @ self._to_steps * self._within(spell)
        newest, tolerance = self._history.values[:, 0], self._history.tolerance
        level = np.minimum(np.maximum(fit.level, newest - tolerance), newest + tolerance)[:, None]
        return level + steps.cumsum(axis=1), level + whole

    def _within(self, steps: Floats) -> Floats:
        """The share of each stretch of the path that lies within each signal's number of steps."""
        return np.minimum(np.maximum((steps[:, None] - self._starts) / self._stride, 0), 1)

    def _publish(
        self, now: Floats, plain: Floats, loaded: Floats, trusted: Floats, course: Floats, doubt: Floats, note: bool
    ) -> Floats:
        """Temper the path by what has come true, except as it nears a limit: a fault is unlike the past."""
        held, (_, keep, revert) = now[:, None], self._gains.gain.transpose(1, 0, 2)
        change, to_mean = trusted - held, self._history.values @ self._to_mean - held
        kept = held + keep * change
        room = self._limits - held[:, None]
        # A hot past is no reason to warn: the pull of the mean stops half way to a limit.
        to_mean = np.minimum(np.maximum(to_mean, -np.abs(room[:, 0]) / 2), np.abs(room[:, 1]) / 2)
        covered = np.maximum(change[:, None] / np.where(room == 0, 1e-9, room), 0).max(axis=(1, 2))
        nearness = np.square(np.minimum(covered, 1))[:, None]
        value = trusted + (1 - nearness) * (kept + revert * to_mean - trusted)

        beyond = course - value
        spread = doubt + self._swings + 0.5 * np.abs(beyond)
        if note:
            flat = np.zeros_like(plain)
            self._gains.record((plain, held + flat, kept), (loaded - plain, change, to_mean + flat))
            self.scorecard.record(now, value, spread)
        low, high = self.scorecard.edges * spread
        least = np.minimum(value, held) - doubt + PERSISTENCE * np.minimum(beyond, 0)
        most = np.maximum(value, held) + doubt + PERSISTENCE * np.maximum(beyond, 0)
        return np.array((value, value - low, value + high, least, most, course)).swapaxes(0, 1)

    def _score(self, value: Floats, points: int) -> None:
        self.scorecard.advance(value, points)
        self._gains.score(value, points)
        history = self._history.values
        swings = np.abs(history[:, :1] - history[:, self._ahead.astype(int)])
        self._swings += (swings + 1e-12 - self._swings) / (3 * len(self._ahead))

    def _follow_drivers(self, value: Floats, drivers: Floats, steps: int, points: int) -> None:
        change = self._response.explain(self._heat.advance(drivers, steps))[:, None]
        self._explained[:, steps:] = self._explained[:, :-steps] + change
        if steps > 1:
            bridged = np.arange(min(steps, self._explained.shape[1]))
            self._explained[:, :steps] = change * bridged / steps
        if points and self.baseline:
            self._response.learn(value if points == 1 else value * np.nan)
            self.baseline.review(value)
            self._points += 1
            if self._points % POINTS == 1:
                self._response.solve()
