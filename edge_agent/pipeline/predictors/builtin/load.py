"""How a signal answers to its drivers, such as speed and load."""

import numpy as np
from numpy.typing import NDArray

from edge_agent.pipeline.predictors.prediction import Floats

LAGS = np.array([0.1, 0.35, 1.0, 3.5])  # time constants, in horizons
MEMORY = 150  # horizons
RIDGE = 0.05
MATURE = 12  # horizons of learning before the response counts in full
SETTLING = 6  # horizons after which the lags have forgotten the guess that they started from


class Heat:
    """The heat that drivers may put in (each, its square and its products), through a bank of first-order lags.

    Vectorised over signals. Time is counted in steps.
    """

    def __init__(self, is_temperature: NDArray[np.bool_], horizon: float, longest_gap: float) -> None:
        """`is_temperature` is signals x drivers. Ambient or coolant adds to a temperature; it multiplies nothing."""
        signals, drivers = is_temperature.shape
        self.is_temperature, self._longest_gap, self._settling = is_temperature, longest_gap, SETTLING * horizon
        self._first, self._second = np.triu_indices(drivers)
        self._products = ~(is_temperature[:, self._first] | is_temperature[:, self._second])
        self._rates = -1 / (LAGS[:, None] * horizon)
        self.inputs = np.zeros((signals, 1, drivers + len(self._first)))
        self.lagged = np.zeros((signals, len(LAGS), self.inputs.shape[2]))
        self.terms = self.lagged.reshape(signals, -1)
        self.missing = np.full(signals, np.inf)  # steps since all drivers were last known
        self.followed = np.zeros(signals)  # steps since the lags started

    def advance(self, drivers: Floats, steps: int) -> Floats:
        """The change of each term. Drivers are held through a short gap; after a long one the lags start afresh."""
        known = np.isfinite(drivers.sum(axis=1))
        products = drivers[:, self._first] * drivers[:, self._second] * self._products
        np.copyto(self.inputs[:, 0], np.concatenate([drivers, products], axis=1), where=known[:, None])
        self.missing += steps
        self.followed += steps
        if (lost := self.missing - 1 > self._longest_gap).any():
            self.lagged[lost], self.followed[lost] = self.inputs[lost], 0
        self.missing[known] = 0
        change = np.expm1(steps * self._rates) * (self.lagged - self.inputs - 1e-30)  # never sinks into subnormals
        self.lagged += change
        return change

    @property
    def settled(self) -> NDArray[np.bool_]:
        return (self.followed >= self._settling) & (self.missing == 0)

    @property
    def working(self) -> NDArray[np.bool_]:
        """False while every speed or load reads zero."""
        moving = (self.inputs[:, 0, : self.is_temperature.shape[1]] != 0) & ~self.is_temperature
        return moving.any(axis=1) | self.is_temperature.all(axis=1)


def ridged(moments: Floats, sizes: Floats, ridge: float) -> Floats:
    """Second moments with a ridge in proportion to each term's mean square, so that no unit matters."""
    return moments + (ridge * sizes + 1e-12)[..., None] * np.eye(sizes.shape[-1])


class Response:
    """Learns, from changes alone, what each term of the heat does to the signal. It forgets, so it follows wear."""

    def __init__(self, heat: Heat, horizon: float, ahead: Floats) -> None:
        signals, terms = heat.terms.shape
        self._heat, self._samples = heat, horizon / ahead[0]  # a horizon
        self._to_come = -np.expm1(-ahead / (LAGS[:, None] * horizon))
        self.moments = np.zeros((signals, terms + 1, terms + 1))  # of the terms' changes and the signal's
        self.count = np.zeros(signals)
        self._weights = np.zeros_like(heat.lagged)
        self._before = np.full((signals, terms + 1), np.nan)

    def learn(self, value: Floats) -> None:
        """Call it at each point. `value` is NaN where the signal cannot be trusted."""
        now = np.column_stack([self._heat.terms, value])
        change, self._before = now - self._before, now
        known = np.isfinite(change[:, -1]) & (self._heat.missing == 0)
        change[~known] = 0
        # Nothing is forgotten while the machine stands, since nothing is learned then either.
        keep = 1 - (known & self._heat.working) / (MEMORY * self._samples)
        self.moments *= keep[:, None, None]
        self.moments += change[:, :, None] * change[:, None]
        self.count = keep * self.count + (keep < 1)

    def solve(self) -> None:
        self.moments[np.abs(self.moments) < 1e-30] = 0
        moments = self.moments[:, :-1, :-1]
        sizes = np.diagonal(moments, axis1=1, axis2=2) / np.maximum(self.count, 1)[:, None]
        weights = np.linalg.solve(ridged(moments, sizes, RIDGE), self.moments[:, :-1, -1:])
        maturity = np.minimum(self.count / (MATURE * self._samples), 1)
        self._weights = weights.reshape(self._weights.shape) * maturity[:, None, None]

    def explain(self, change: Floats) -> Floats:
        return np.vecdot(self._weights, change).sum(axis=1)

    def rise(self) -> Floats:
        """At each time ahead, if the drivers stay as they are."""
        return np.vecdot(self._weights, self._heat.inputs - self._heat.lagged) @ self._to_come
