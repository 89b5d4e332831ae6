"""How good predictions were, beside "no change"."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_agent.backtest.feed import row_clock
from edge_agent.backtest.predict import Predictions, mask_invalid
from edge_agent.core.arrays import Floats, Indices, Mask
from edge_agent.core.manifest import Manifest
from edge_agent.core.series import forward_fill
from edge_agent.inference.window import BREAK
from edge_agent.tables.table import Table


@dataclass(frozen=True, eq=False)
class Accuracy:
    """Of one target, over all steps. The arrays are entries x steps. A figure that the data cannot give is NaN."""

    target: str
    truth: Floats  # NaN where not scored
    value: Floats
    low: Floats
    high: Floats
    no_change: Floats  # entries x 1: the last measured value

    @cached_property
    def at_horizon(self) -> Accuracy:
        """The last step alone, which is what a forecast is asked for."""
        paths = (each[:, -1:] for each in (self.truth, self.value, self.low, self.high, self.no_change))
        return Accuracy(self.target, *paths)

    @cached_property
    def known(self) -> Mask:
        return np.isfinite(self.truth)

    @property
    def count(self) -> int:
        return int(self.known.sum())

    @cached_property
    def errors(self) -> Floats:
        return np.abs(self.truth - self.value)

    @cached_property
    def no_change_errors(self) -> Floats:
        return np.abs(self.truth - self.no_change)

    @property
    def mae(self) -> float:
        return self._mean(self.errors)

    @property
    def no_change_mae(self) -> float:
        return self._mean(self.no_change_errors)

    @property
    def error(self) -> float:
        """1 is no better than "no change"."""
        return _ratio(self.mae, self.no_change_mae)

    @property
    def rmse(self) -> float:
        return self._mean(np.square(self.errors)) ** 0.5

    @property
    def mape(self) -> float:
        """A share, over the truths that are not zero."""
        nonzero = self.known & (self.truth != 0)
        return _ratio((self.errors[nonzero] / np.abs(self.truth[nonzero])).sum(), nonzero.sum())

    @property
    def r2(self) -> float:
        return 1 - _ratio(self.rmse**2, self._mean(np.square(self.truth - self._mean(self.truth))))

    @property
    def coverage(self) -> float:
        return self._mean((self.low <= self.truth) & (self.truth <= self.high))

    @property
    def mae_by_step(self) -> list[float]:
        return self._by_step(self.errors)

    @property
    def no_change_by_step(self) -> list[float]:
        return self._by_step(self.no_change_errors)

    def _mean(self, values: Floats | Mask) -> float:
        return _ratio(values[self.known].sum(), self.count)

    def _by_step(self, errors: Floats) -> list[float]:
        return (np.nansum(errors, axis=0) / np.maximum(self.known.sum(axis=0), 1)).tolist()


def thin_labels(table: Table, manifest: Manifest, every: int) -> Table:
    """Keep an estimator's measured values as sparse as they will be in service."""
    values = table.values.copy()
    for target in manifest.targets:
        column = values[:, table.index(target.name)]
        known = np.flatnonzero(np.isfinite(column))
        stride = max(round(every * len(known) / len(column)), 1)
        column[np.setdiff1d(known, known[::stride])] = np.nan
    return dataclasses.replace(table, values=values)


def score_predictions(predictions: Predictions, table: Table, given: Table | None = None) -> list[Accuracy]:
    """`table` holds the truth. `given` is what the model was run over, if that had fewer lab values."""
    manifest, rows, scores = predictions.manifest, predictions.rows, []
    table, given = (mask_invalid(each, manifest.valid) for each in (table, given or table))
    for index, target in enumerate(manifest.targets):
        measured = table.column(target.name)
        if manifest.steps:
            truth, held = _later(measured, rows, table, manifest), forward_fill(measured)[rows]
        else:
            truth, held = measured[rows, None], np.append(np.nan, forward_fill(given.column(target.name)))[rows]
        value, low, top = (part[:, index] for part in (predictions.value, predictions.low, predictions.high))
        truth = np.where(np.isfinite(value + held[:, None]), truth, np.nan)
        scores.append(Accuracy(target.name, truth, value, low, top, held[:, None]))
    return scores


def _later(measured: Floats, rows: Indices, table: Table, manifest: Manifest) -> Floats:
    """The measured value at each step after each of `rows`."""
    clock, steps = row_clock(table), np.arange(1, manifest.steps + 1)
    if manifest.per_row:
        stretch = np.cumsum(np.diff(clock, prepend=clock[0]) > math.exp(BREAK) * manifest.step_s)
        found = np.minimum(rows[:, None] + steps, len(clock) - 1)
        return np.where(
            (found == rows[:, None] + steps) & (stretch[found] == stretch[rows, None]), measured[found], np.nan
        )
    wanted = clock[rows, None] + manifest.step_s * steps
    found = np.minimum(np.searchsorted(clock, wanted - table.period_s / 2), len(clock) - 1)
    return np.where(np.abs(clock[found] - wanted) <= table.period_s / 2, measured[found], np.nan)


def _ratio(part: float | np.floating | np.integer, whole: float | np.integer) -> float:
    return float(part / whole) if whole > 0 else math.nan
