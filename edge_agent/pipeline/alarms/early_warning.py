"""The `early-warning` alarm and each forecast's outlook, from its risk."""

import math
from collections.abc import Callable

from edge_agent.config.settings import Config
from edge_agent.core.alarm_kinds import EARLY_WARNING, LIMIT_KINDS
from edge_agent.core.events import Forecast
from edge_agent.core.text.durations import format_duration
from edge_agent.pipeline.alarms.book import AlarmBook
from edge_agent.pipeline.alarms.limits import LimitAlarms
from edge_agent.pipeline.predictors.prediction import BUILTIN

USUAL_THRESHOLD, TRAINED_THRESHOLD = 0.42, 0.3
# A trained model's threshold follows its record, since a thermostat may hold a signal just under its limit for days.
# At one half, a path that reaches the limit still warns.
TRAINED_LOWEST, TRAINED_HIGHEST = 0.25, 0.5
TRAINED_STEP = 0.03  # up for each horizon that a warning stands short of the limit, and down each time that is reached
TRAINED_STAYS = 0.8  # of its threshold: the risk that keeps a trained model's warning standing
# The rest are in horizons.
HOLD, TRAINED_HOLD = 1.0, 0.1  # how long the risk must be low before the warning goes
SAME_EVENT = 0.5  # how long after the limit was last reached a new approach is still the same event
WARM_UP = 0.25  # how long after a recipe has raised the limit a rise is taken for the warm-up to it
LEAST_SMOOTHING, FIRST_SMOOTHING, MOST_SMOOTHING = 0.005, 0.1, 0.15
SMOOTHING_PER_RISK, HABIT = 2, 8  # the smoothing grows with the signal's mean risk over `HABIT`
BLIND_GRACE_S = 60


def threshold(sensitivity: float, usual: float = USUAL_THRESHOLD) -> float:
    """The risk that warns."""
    odds = usual / (1 - usual) * 25 ** (1 - 2 * sensitivity)
    return odds / (1 + odds)


class Latch:
    """Whether a warning stands. It goes slowly, so that it cannot chatter.

    A signal that is seldom at risk warns at once. One that often flirts with its limit must show that the risk lasts.
    """

    __slots__ = (
        "_at",
        "_hazard",
        "_quiet_until",
        "_raises",
        "_sensitivity",
        "_trained_raises",
        "_trained_usual",
        "_usual",
        "calm_below",
        "standing",
        "stands_until",
    )

    def __init__(self, sensitivity: float, standing: bool = False) -> None:
        self.standing, self.calm_below = standing, threshold(sensitivity) / 2
        self._raises, self._hazard = -math.log(1 - threshold(sensitivity)), 0.0
        self._sensitivity = sensitivity
        self.set_trained_threshold(TRAINED_THRESHOLD)
        self._usual = FIRST_SMOOTHING / SMOOTHING_PER_RISK
        self._at = self.stands_until = self._quiet_until = -math.inf

    def set_trained_threshold(self, usual: float) -> None:
        """`usual` is the threshold at the usual sensitivity."""
        self._trained_usual = min(max(usual, TRAINED_LOWEST), TRAINED_HIGHEST)
        self._trained_raises = threshold(self._sensitivity, self._trained_usual)

    def keep_quiet(self, until: float) -> None:
        self._quiet_until = max(self._quiet_until, until)

    def update(self, at: float, horizon_s: float, risk: float, trained: bool = False) -> bool:
        """A risk of 1 means that the limit has been reached. A `trained` model's risk needs no smoothing."""
        elapsed, self._at = (at - self._at) / horizon_s, at
        if elapsed > 1:  # what came before a gap is no evidence
            self._hazard = elapsed = 0.0
        self._usual += (risk - self._usual) * elapsed / HABIT
        if risk >= 1:
            if at > self._quiet_until:
                self.set_trained_threshold(self._trained_usual - TRAINED_STEP)
            self._hazard, self.stands_until, self._quiet_until = 0.0, at, at + SAME_EVENT * horizon_s
        elif at < self._quiet_until:
            self.standing = False
        elif trained:
            self._hazard = -math.log1p(-risk)  # for the built-in one, should it take over
            if self.standing:
                self.set_trained_threshold(self._trained_usual + TRAINED_STEP * elapsed)
            if risk >= self._trained_raises * (TRAINED_STAYS if self.standing else 1):
                self.standing, self.stands_until = True, at + TRAINED_HOLD * horizon_s
            elif at > self.stands_until:
                self.standing = False
        elif risk or self._hazard > 1e-3 or self.standing:
            smoothing = min(LEAST_SMOOTHING + SMOOTHING_PER_RISK * self._usual, MOST_SMOOTHING)
            self._hazard += (math.log1p(-risk) + self._hazard) * math.expm1(-elapsed / smoothing)
            stays = self.standing and at <= self.stands_until and risk >= self.calm_below
            if stays or self._hazard >= self._raises:
                self.standing, self.stands_until = True, at + HOLD * horizon_s
            elif at > self.stands_until:
                self.standing = False
        return self.standing


class EarlyWarnings:
    def __init__(
        self, config: Config, limits: dict[str, LimitAlarms], book: AlarmBook, explain: Callable[[Forecast], None]
    ) -> None:
        self._config, self._limits, self._book, self._explain = config, limits, book, explain
        self._latches: dict[str, Latch] = {}
        self._expected: dict[str, float] = {}
        self._ceilings: dict[str, float] = {}
        self._stood_until: dict[str, float] = {}  # in the run before

    def review(self, forecast: Forecast, at: float) -> None:
        """Completes the forecast, whose time to the limit is so far only a guess at when it would be."""
        signal, risk = forecast.signal, forecast.risk
        if risk is None:
            return self._review_blind(forecast, at)
        if (latch := self._latches.get(signal)) is None:
            stands = self._book.holds(signal, EARLY_WARNING)
            latch = self._latches[signal] = Latch(self._config.sensitivity_of(signal), stands)
            latch.stands_until = self._stood_until.pop(signal, at)
        if (ceiling := self._limits[signal].ceiling) != (before := self._ceilings.setdefault(signal, ceiling)):
            self._ceilings[signal] = ceiling
            latch.set_trained_threshold(TRAINED_THRESHOLD)  # the record was of another limit
            latch.keep_quiet(at + WARM_UP * forecast.horizon_s[-1] * (ceiling > before))
        if not latch.update(at, forecast.horizon_s[-1], risk, forecast.model != BUILTIN) and risk < 1:
            forecast.time_to_limit_s = None
            return self._clear(forecast)
        forecast.outlook = "reaching-limit"
        if risk < latch.calm_below:
            forecast.time_to_limit_s = None
        else:
            self._explain(forecast)
        self._expected[signal] = at + (forecast.time_to_limit_s or 0)
        return self._warn(forecast, latch)

    def snapshot(self, at: float) -> dict[str, tuple[float, float]]:
        """Of each warning that stands: the seconds until the time that it gave, and until it may clear."""
        latches = ((signal, latch) for signal, latch in self._latches.items() if latch.standing)
        return {signal: (self._expected.get(signal, at) - at, latch.stands_until - at) for signal, latch in latches}

    def restore(self, state: dict[str, tuple[float, float]], saved_at: float) -> None:
        for signal, (expected_s, stands_s) in state.items():
            self._expected[signal], self._stood_until[signal] = saved_at + expected_s, saved_at + stands_s

    def _warn(self, forecast: Forecast, latch: Latch) -> None:
        signal, left = forecast.signal, forecast.time_to_limit_s
        watch = self._limits[signal]
        if suppression := watch.suppression():
            latch.standing = False  # or it would outlast the suppression, and be raised for a risk that has passed
            self._book.clear(signal, EARLY_WARNING, suppression, forecast.time, "suppressed")
        elif left and forecast.limit is not None and not self._book.holds(signal, EARLY_WARNING):
            if any(self._book.holds(signal, kind) for kind in LIMIT_KINDS.values()):
                latch.standing = False  # one that follows its overheat is not early
                return
            when = format_duration(max(round(left), 1))
            message = f"{signal} reaches {watch.amount(forecast.limit)} in {when}"
            self._book.raise_(signal, EARLY_WARNING, message, forecast.time)

    def _clear(self, forecast: Forecast) -> None:
        if self._book.holds(signal := forecast.signal, EARLY_WARNING):
            self._book.clear(signal, EARLY_WARNING, f"{signal} is no longer heading for its limit", forecast.time)

    def _review_blind(self, forecast: Forecast, at: float) -> None:
        signal, time = forecast.signal, forecast.time
        if not self._book.holds(signal, EARLY_WARNING):
            return
        if suppression := self._limits[signal].suppression():
            self._book.clear(signal, EARLY_WARNING, suppression, time, "suppressed")
        elif forecast.outlook != "unknown":
            self._book.clear(signal, EARLY_WARNING, "No such limit now", time)
        # A dropout does not cool the machine, so the warning stands until its time has passed.
        elif at > self._expected.setdefault(signal, at) + BLIND_GRACE_S:
            self._latches.pop(signal, None)
            self._book.clear(signal, EARLY_WARNING, f"{signal} can no longer be forecast: {forecast.reason}", time)
