"""How a signal answers to its drivers, such as speed and load. Each array has a row for each signal."""

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.pipeline.predictors.builtin.features.trends import STEPS

LAGS = np.array([0.1, 0.35, 1.0, 3.5])  # time constants, in horizons
MEMORY = 150  # horizons
RIDGE = 0.05
MATURE = 4  # horizons of learning before the response counts in full
SETTLING = 6  # horizons after which the lags have forgotten the guess that they started from
WORK = 0.15  # of the way from a driver's lowest value to its highest; below that the machine is at rest
RANGE_MEMORY = 2000  # horizons
STRIDE = 4  # steps between the changes that a response is learned from


class HeatInputs:
    """The heat that drivers may put in (each, its square and its products), through a bank of first-order lags."""

    def __init__(self, is_temperature: Mask, lag_unit: float) -> None:
        """`is_temperature` is signals x drivers. Ambient or coolant adds to a temperature; it multiplies nothing."""
        signals, self.drivers = is_temperature.shape
        self.is_temperature, self.lag_steps, self._settling = is_temperature, LAGS * lag_unit, SETTLING * lag_unit
        self._first, self._second = np.triu_indices(self.drivers)
        self._products = ~(is_temperature[:, self._first] | is_temperature[:, self._second])
        self._rates = np.expm1(-1 / self.lag_steps[:, None])
        self.inputs = np.zeros((signals, 1, self.drivers + len(self._first)))
        self.lagged = np.zeros((signals, len(LAGS), self.inputs.shape[2]))
        self.terms = self.lagged.reshape(signals, -1)
        self.missing = np.full(signals, np.inf)  # steps since all drivers were last known
        self.followed = np.zeros(signals)  # steps since the lags started
        self.range = np.full((signals, 2, self.drivers), np.nan)  # the lowest and highest size that each has held
        self._no_loads = is_temperature.all(axis=1)
        self.working = np.zeros(signals, bool)

    def expand(self, drivers: Floats, rows: int | slice = slice(None)) -> Floats:
        products = drivers.take(self._first, 1) * drivers.take(self._second, 1) * self._products[rows]
        return np.concatenate([drivers, products], axis=1)

    def advance(self, drivers: Floats, restart: Mask) -> Floats:
        """The change of each term. Drivers are held through a short gap; after a long one the lags start afresh."""
        known = np.isfinite(drivers.sum(axis=1))
        self._tell_work(np.abs(drivers), np.where(self.missing[:, None] == 0, self.loads, np.nan))
        np.copyto(self.inputs[:, 0], self.expand(drivers), where=known[:, None])
        self.followed += 1
        if np.count_nonzero(lost := restart | (self.missing > STEPS // 2)):
            self.lagged[lost], self.followed[lost] = self.inputs[lost], 0
        self.missing += 1
        self.missing[known] = 0
        change = self._rates * (self.lagged - self.inputs - 1e-30)  # never sinks into subnormals
        self.lagged += change
        return change

    @property
    def loads(self) -> Floats:
        return np.abs(self.inputs[:, 0, : self.drivers])

    @property
    def rest_below(self) -> Floats:
        return self.range[:, 0] + WORK * (self.range[:, 1] - self.range[:, 0])

    @property
    def settled(self) -> Mask:
        return (self.followed >= self._settling) & (self.missing == 0)

    def _tell_work(self, now: Floats, before: Floats) -> None:
        """An idle load may read 0.5, or 20. Only what lasts two steps widens the range, so a glitch does not."""
        lowest, highest = self.range[:, 0], self.range[:, 1]
        highest -= (highest - lowest) / (RANGE_MEMORY * STEPS)
        np.fmin(lowest, np.maximum(now, before), out=lowest)
        np.fmax(highest, np.minimum(now, before), out=highest)
        moving = (now >= self.rest_below) & (now > 0) & ~self.is_temperature
        np.logical_or(moving.any(axis=1), self._no_loads, out=self.working)


def ridged(moments: Floats, sizes: Floats, ridge: float) -> Floats:
    """Second moments with a ridge in proportion to each term's mean square, so that no unit matters."""
    diagonal = ridge * sizes + 1e-6 * np.diagonal(moments, axis1=1, axis2=2) + 1e-12
    return moments + diagonal[..., None] * np.eye(sizes.shape[-1])


class DriverResponse:
    """Learns, from changes alone, what each term of the heat does to the signal. It forgets, so it follows wear."""

    def __init__(self, heat: HeatInputs) -> None:
        signals, terms = heat.terms.shape
        self._heat = heat
        self._to_come = -np.expm1(-np.array([STRIDE, STEPS]) / heat.lag_steps[:, None])
        self.moments = np.zeros((signals, terms + 1, terms + 1))  # of the terms' changes and the signal's
        self.count = np.zeros(signals)
        self.weights = np.zeros_like(heat.lagged)
        self._before = np.full((signals, terms + 1), np.nan)

    def learn(self, value: Floats) -> None:
        """Call it at every `STRIDE` steps."""
        heat = self._heat
        now = np.column_stack([heat.terms, value])
        change, self._before = now - self._before, now
        known = np.isfinite(change[:, -1]) & (heat.missing == 0) & (heat.followed >= STEPS)
        change[~known] = 0
        # Nothing is forgotten while the machine stands, since nothing is learned then either.
        keep = 1 - (known & heat.working) * (STRIDE / (MEMORY * STEPS))
        self.moments *= keep[:, None, None]
        self.moments += change[:, :, None] * change[:, None]
        self.count[:] = keep * self.count + (keep < 1)

    @property
    def maturity(self) -> Floats:
        return np.minimum(self.count * STRIDE / (MATURE * STEPS), 1)

    def solve(self) -> None:
        self.moments[np.abs(self.moments) < 1e-30] = 0
        moments = self.moments[:, :-1, :-1]
        sizes = np.diagonal(moments, axis1=1, axis2=2) / np.maximum(self.count, 1)[:, None]
        weights = np.linalg.solve(ridged(moments, sizes, RIDGE), self.moments[:, :-1, -1:])
        self.weights = weights.reshape(self.weights.shape) * self.maturity[:, None, None]

    def explain(self, change: Floats) -> Floats:
        return np.vecdot(self.weights, change).sum(axis=1)

    def to_come(self) -> tuple[Floats, Floats]:
        """If the drivers stay: the rise soon and in a horizon, and how far the heat stands above each of its lags."""
        pending = self._heat.inputs - self._heat.lagged
        gains = self._to_come[:, -1] @ self.weights
        return np.vecdot(self.weights, pending) @ self._to_come, np.vecdot(gains[:, None], pending)
