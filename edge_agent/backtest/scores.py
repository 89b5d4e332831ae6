"""How good predictions were, beside "no change"."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_agent.backtest.feed import row_clock
from edge_agent.backtest.predict import Predictions, mask_invalid
from edge_agent.core.manifest import Manifest
from edge_agent.inference.window import BREAK
from edge_agent.tables.table import Floats, Table


@dataclass(frozen=True, eq=False)
class Score:
    """One target. A figure that the data cannot give is NaN."""

    target: str
    truth: Floats  # entries x steps, like the predictions; NaN where not scored
    count: int
    mae: float
    no_change_mae: float
    rmse: float
    mape: float  # a share, over the truths that are not zero
    r2: float
    coverage: float
    mae_by_step: list[float]
    no_change_by_step: list[float]
    precision: float  # of the predictions at or over the limit, the share that came true
    recall: float

    @property
    def error(self) -> float:
        """1 is no better than "no change"."""
        return _ratio(self.mae, self.no_change_mae)


def thin_labels(table: Table, manifest: Manifest, every: int) -> Table:
    """Keep an estimator's measured values as sparse as they will be in service."""
    values = table.values.copy()
    for target in manifest.targets:
        column = values[:, table.index(target.name)]
        known = np.flatnonzero(np.isfinite(column))
        stride = max(round(every * len(known) / len(column)), 1)
        column[np.setdiff1d(known, known[::stride])] = np.nan
    return dataclasses.replace(table, values=values)


def score_predictions(
    predictions: Predictions, table: Table, given: Table | None = None, high: float | None = None
) -> list[Score]:
    """`table` holds the truth. `given` is what the model was run over, if that had fewer lab values."""
    manifest, rows, scores = predictions.manifest, predictions.rows, []
    table, given = (mask_invalid(each, manifest.valid) for each in (table, given or table))
    for index, target in enumerate(manifest.targets):
        measured = table.column(target.name)
        if manifest.steps:
            truth, held = _later(measured, rows, table, manifest), _held(measured)[rows]
        else:
            truth, held = measured[rows, None], np.append(np.nan, _held(given.column(target.name)))[rows]
        value, low, top = (part[:, index] for part in (predictions.value, predictions.low, predictions.high))
        no_change = np.abs(truth - held[:, None])
        known = np.isfinite(no_change + value)
        errors, no_change = np.where(known, np.abs(truth - value), 0), np.where(known, no_change, 0)
        actual, count, by_step = truth[known], int(known.sum()), np.maximum(known.sum(axis=0), 1)
        hot, called = (actual >= high, value[known] >= high) if high is not None else np.zeros((2, 0), bool)
        nonzero = known & (truth != 0)
        score = Score(
            target=target.name,
            truth=np.where(known, truth, np.nan),
            count=count,
            mae=_ratio(errors.sum(), count),
            no_change_mae=_ratio(no_change.sum(), count),
            rmse=_ratio(np.square(errors).sum(), count) ** 0.5,
            mape=_ratio((errors[nonzero] / np.abs(truth[nonzero])).sum(), nonzero.sum()),
            r2=1 - _ratio(np.square(errors).sum(), actual.var() * count if count else 0),
            coverage=_ratio(((low <= truth) & (truth <= top))[known].sum(), count),
            mae_by_step=(errors.sum(axis=0) / by_step).tolist(),
            no_change_by_step=(no_change.sum(axis=0) / by_step).tolist(),
            precision=_ratio((hot & called).sum(), called.sum()),
            recall=_ratio((hot & called).sum(), hot.sum()),
        )
        scores.append(score)
    return scores


def _later(measured: Floats, rows: NDArray[np.intp], table: Table, manifest: Manifest) -> Floats:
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


def _held(measured: Floats) -> Floats:
    return measured[np.maximum.accumulate(np.where(np.isfinite(measured), np.arange(len(measured)), 0))]


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole > 0 else math.nan
