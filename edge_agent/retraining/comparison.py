"""Two model folders on the same rows, each run through the daemon's pipeline with its live learning."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_agent.backtest.accuracy import score_predictions
from edge_agent.backtest.predict import Predictions, predict_table
from edge_agent.core.arrays import Floats
from edge_agent.core.manifest import Manifest
from edge_agent.core.series import forward_fill
from edge_agent.tables.table import Table

LEAST_GAIN = 0.05  # over all targets; a swap costs what the running model has learnt live
TOLERATED = 1.05  # on any one target, and in either half of the rows
TOLERATED_IN_FAULTS = 1.1


@dataclass(frozen=True, eq=False)
class Errors:
    """Mean errors, each halves x series. A series is one target of one stream."""

    running: Floats
    candidate: Floats
    no_change: Floats

    @property
    def ratio(self) -> float:
        """The candidate's error over the running model's."""
        return float(np.nanmean(_over(self.candidate, self.running)))

    def objection(self) -> str | None:
        if not self.ratio <= 1 - LEAST_GAIN:
            return f"and must be {1 - LEAST_GAIN:.0%} or less"
        if np.nanmax(_over(self.candidate, self.running)) > TOLERATED:
            return "but it is worse on one target, or in one half of that time"
        if not np.nanmean(_over(self.candidate, self.no_change)) < 1:
            return 'but it does not beat "no change"'
        return None


def compare(running: Path, candidate: Path, manifest: Manifest, tables: Sequence[Table], after: float) -> Errors:
    """On each table's rows that are later than `after`. As many rows before them warm both models up."""
    found = []
    for table in tables:
        first = int(np.searchsorted(table.times, after, side="right"))
        if (judged := len(table.times) - first) >= 2:
            table = rows_of(table, slice(max(first - judged - manifest.window, 0), None))
            halves = np.array_split(np.flatnonzero(table.times > after), 2)
            guess = _no_change(manifest, table)
            answers = [*(_answers(folder, table, guess) for folder in (running, candidate)), guess]
            found.append([[_errors(manifest, table, value, rows) for rows in halves] for value in answers])
    return Errors(*np.concatenate(found, axis=2))


def rows_of(table: Table, rows: slice | NDArray[np.bool_]) -> Table:
    return dataclasses.replace(table, values=table.values[rows], times=table.times[rows])


def _no_change(manifest: Manifest, table: Table) -> Floats:
    """Rows x targets x steps."""
    measured = table.values[:, : len(manifest.targets)]
    if manifest.steps:
        return measured[:, :, None].repeat(manifest.steps, axis=2)
    held = forward_fill(measured)
    return np.vstack((np.full_like(held[:1], np.nan), held[:-1]))[:, :, None]


def _answers(folder: Path, table: Table, guess: Floats) -> Floats:
    """Where a model is benched or silent it is scored as "no change", so that both are judged on every row."""
    predictions, value = predict_table(folder, table), guess.copy()
    value[predictions.rows] = np.where(np.isfinite(predictions.value), predictions.value, guess[predictions.rows])
    return value


def _errors(manifest: Manifest, table: Table, value: Floats, rows: NDArray[np.intp]) -> list[float]:
    value = value[rows]
    predictions = Predictions(manifest, rows, value, value, value, np.zeros(value.shape[:2], bool))
    return [score.mae for score in score_predictions(predictions, table)]


def _over(errors: Floats, others: Floats) -> Floats:
    return (errors + 1e-30) / (others + 1e-30)
