"""Which forecast of a signal is published: its trained model's, or the built-in one."""

import math
from bisect import bisect_left
from collections import deque

from edge_agent.core.events import Forecast
from edge_agent.pipeline.predictors.prediction import BUILTIN
from edge_agent.pipeline.signals.channels import Channel

SILENCE = 1.5  # horizons after its last path at which a trained model gives way; a one-step path must bridge a step
FIRST_PATH_S = 10  # how long a trained model has for its first path before the built-in one stands in
LEADS = (0.2, 1)  # the shares of their common horizon at which both are scored; the first shows a fault soon
MEMORY = 8  # horizons
CLEARLY = 0.8  # the built-in one takes over when its error is this share of the model's, until the model is level
SHORT_SIGHTED = 1.5  # the built-in horizon, over the model's
LIKELY = 0.2  # a risk that is worth hearing of


class RivalErrors:
    """The fading errors of both, at one time ahead."""

    def __init__(self) -> None:
        self.promises: deque[tuple[float, float, float]] = deque()  # when, the model's value and the built-in one's
        self._trained = self._builtin = 0.0

    def score(self, truth: float, at: float, step_s: float, keep: float) -> None:
        self._trained, self._builtin = self._trained * keep, self._builtin * keep
        while self.promises and self.promises[0][0] <= at + step_s / 2:
            due, by_trained, by_builtin = self.promises.popleft()
            if due >= at - step_s:
                self._trained += abs(by_trained - truth)
                self._builtin += abs(by_builtin - truth)

    @property
    def ratio(self) -> float:
        return (self._builtin + 1e-12) / (self._trained + 1e-12)


class Arbiter:
    """The one with the better live record speaks. The record is of the same moments and the same times ahead."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._trained: Forecast | None = None
        self._builtin: Forecast | None = None
        self._silent_after = math.nan
        self._records = [RivalErrors() for _ in LEADS]
        self._builtin_at = self._scored_at = -math.inf
        self._builtin_leads = False

    def speaks(self, forecast: Forecast, at: float) -> bool:
        if forecast.model == BUILTIN:
            self._builtin, self._builtin_at = forecast, at
            if math.isnan(self._silent_after):
                self._silent_after = at + FIRST_PATH_S
            return at > self._silent_after or self._overruled()
        self._trained = forecast
        self._silent_after = at + SILENCE * forecast.horizon_s[-1] if forecast.value else -math.inf
        if forecast.value and self._builtin and self._builtin.value:
            self._score(forecast, self._builtin, at)
        return bool(forecast.value) and not self._overruled()

    def _overruled(self) -> bool:
        trained, builtin = self._trained, self._builtin
        if not (trained and trained.value and builtin and builtin.value):
            return False
        if self._builtin_leads:
            return True
        # A model that sees only a little way says nothing against a crossing beyond that, if it heads there too.
        sees_s, limit, now = trained.horizon_s[-1], builtin.limit, self._channel.value
        if (
            limit is None
            or builtin.horizon_s[-1] < SHORT_SIGHTED * sees_s
            or (builtin.risk or 0) < max(LIKELY, trained.risk or 0)
        ):
            return False
        before_s, before = (trained.horizon_s[-2], trained.value[-2]) if len(trained.value) > 1 else (0, now)
        pace = (trained.value[-1] - before) / (sees_s - before_s)
        reach = trained.value[-1] + pace * (2 * builtin.horizon_s[-1] - sees_s)
        return (reach - limit) * (limit - now) >= 0

    def _score(self, trained: Forecast, builtin: Forecast, at: float) -> None:
        truth, age_s, step_s = self._channel.value, at - self._builtin_at, trained.horizon_s[0]
        if math.isnan(truth):
            return
        horizon_s = min(trained.horizon_s[-1], builtin.horizon_s[-1])
        keep, self._scored_at = math.exp((self._scored_at - at) / (MEMORY * horizon_s)), at
        for lead, record in zip(LEADS, self._records, strict=True):
            record.score(truth, at, step_s, keep)
            ahead_s = step_s * max(round(lead * horizon_s / step_s), 1)
            by_trained = _read(ahead_s, trained.horizon_s, trained.value)
            by_builtin = _read(ahead_s + age_s, [age_s, *builtin.horizon_s], [truth, *builtin.value])
            record.promises.append((at + ahead_s, by_trained, by_builtin))
        ratio = math.prod(record.ratio for record in self._records) ** (1 / len(LEADS))
        self._builtin_leads = ratio < (1 if self._builtin_leads else CLEARLY)


def _read(at_s: float, times_s: list[float], values: list[float]) -> float:
    after = min(bisect_left(times_s, at_s), len(times_s) - 1)
    if not after or at_s >= times_s[after]:
        return values[after]
    share = (at_s - times_s[after - 1]) / (times_s[after] - times_s[after - 1])
    return values[after - 1] + share * (values[after] - values[after - 1])
