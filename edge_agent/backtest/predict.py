"""Runs a model folder over a table, through the daemon's own pipeline."""

import dataclasses
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.backtest.feed import feed
from edge_agent.config.load import build_config
from edge_agent.config.settings import Config
from edge_agent.core.alarm_kinds import EARLY_WARNING
from edge_agent.core.commands import LabValue, Refused
from edge_agent.core.durations import format_duration
from edge_agent.core.errors import UserError
from edge_agent.core.events import Estimate, Forecast
from edge_agent.core.manifest import Manifest, read_manifest
from edge_agent.core.units import same_units
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.pipeline.predictors.trained.streams import POLL_TOLERANCE
from edge_agent.tables.table import Floats, Table

MODEL, DEVICE = "model", "file"


@dataclass(frozen=True, eq=False)
class Predictions:
    """One entry for each step of the model. The figures are entries x targets x steps, and NaN where there is none."""

    manifest: Manifest
    rows: NDArray[np.intp]  # the table's row at which each was made
    value: Floats
    low: Floats
    high: Floats
    warning: NDArray[np.bool_]  # entries x targets

    def only(self, wanted: Any) -> "Predictions":
        fields = ("rows", "value", "low", "high", "warning")
        return dataclasses.replace(self, **{name: getattr(self, name)[wanted] for name in fields})


def predict_table(folder: Path, table: Table, high: float | None = None) -> Predictions:
    """An estimator takes each value in its targets' columns as a lab value, after it has answered for that row."""
    manifest = read_manifest(folder)
    _check_fit(manifest, table)
    table = mask_invalid(table, manifest.valid)
    signals = [f"{DEVICE}.{index}" for index in range(len(manifest.columns))]
    columns = {signal: table.column(column.name) for signal, column in zip(signals, manifest.columns, strict=True)}
    if manifest.per_row:
        columns[f"{DEVICE}.row"] = np.arange(len(table.times), dtype=float)
    outputs = [f"{MODEL}.{target.name}" for target in manifest.targets]
    outputs, kind = (signals[: len(outputs)], EARLY_WARNING) if manifest.steps else (outputs, "overheat")
    labs: dict[int, list[tuple[str, float]]] = {}
    for name, target in zip(outputs, manifest.targets, strict=True):
        if not manifest.steps and table.find(target.name) is not None:
            measured = table.column(target.name)
            for row in np.flatnonzero(np.isfinite(measured)).tolist():
                labs.setdefault(row, []).append((name, float(measured[row])))
    pipeline = Pipeline(_config(folder, manifest, table, high))
    rows: list[int] = []
    figures, warnings, answered_at = [], [], -math.inf
    blank = np.full((3, len(outputs), max(manifest.steps, 1)), np.nan)
    for row, at, time, events in feed(pipeline, table, columns):
        entry = None
        for event in events:
            if isinstance(event, Forecast | Estimate) and event.model == MODEL and event.value not in (None, []):
                entry = blank.copy() if entry is None else entry
                entry[:, outputs.index(event.signal)] = np.array((event.value, event.low, event.high)).reshape(3, -1)
        answered_at = answered_at if entry is None else at
        warning = [pipeline.alarms.holds(output, kind) for output in outputs]
        # While the model is silent, the built-in forecaster may still warn.
        if entry is not None or (any(warning) and at - answered_at >= manifest.step_s):
            rows.append(row)
            figures.append(blank if entry is None else entry)
            warnings.append(warning)
        for name, value in labs.get(row, ()):
            with suppress(Refused):  # the inputs were missing then
                pipeline.command(LabValue(signal=name, value=value, time=time), at, time)
    value, low, top = np.reshape(figures, (-1, *blank.shape)).swapaxes(0, 1)
    standing = np.array(warnings, bool).reshape(-1, len(outputs))
    return Predictions(manifest, np.array(rows, np.intp), value, low, top, standing)


def mask_invalid(table: Table, ranges: Mapping[str, tuple[float, float]]) -> Table:
    values = table.values.copy()
    for name, valid in ranges.items():
        if (index := table.find(name)) is not None:
            column = values[:, index]
            column[(column < valid[0]) | (column > valid[1])] = np.nan
    return dataclasses.replace(table, values=values)


def _check_fit(manifest: Manifest, table: Table) -> None:
    if (
        not manifest.per_row
        and table.timed
        and len(table.times) > 1
        and table.period_s > manifest.step_s * POLL_TOLERANCE
    ):
        cause = f"rows come every {format_duration(table.period_s)}, but the model steps every "
        raise UserError(table.source, cause + format_duration(manifest.step_s), "Export more often, or train on this")
    if not table.timed and manifest.step_s != table.period_s:
        raise UserError(table.source, "it has no times, and the model was trained with them", "Give --period")
    measured = [target for target in manifest.targets if table.find(target.name) is not None]
    for column in (*manifest.columns, *measured):
        units = table.units.get(table.names[table.index(column.name)])
        if units and column.units and not same_units(units, column.units):
            cause = f'"{column.name}" is in {units}, but the model was trained on {column.units}'
            raise UserError(table.source, cause, "Convert the column")


def _config(folder: Path, manifest: Manifest, table: Table, high: float | None) -> Config:
    """A plant with one device, whose signals are the model's columns. Its bus is never opened."""
    signals: list[dict[str, Any]] = []
    for index in range(len(manifest.columns)):
        signals.append({"name": str(index), "address": index, "probe_checks": False})
        if high is not None and manifest.steps and index < len(manifest.targets):
            signals[-1] |= {"high": high, "horizon": f"{manifest.steps * manifest.step_s:f}s"}
    names = {column.name: f"{DEVICE}.{index}" for index, column in enumerate(manifest.columns)}
    model: dict[str, Any] = {"path": str(folder.resolve()), "name": MODEL, "signals": names}
    if manifest.per_row:
        signals.append({"name": "row", "address": len(signals)})
        model["trigger"] = f"{DEVICE}.row"
    if high is not None and not manifest.steps:
        model["limits"] = {target.name: {"high": high} for target in manifest.targets}
    poll = f"{min(table.period_s, manifest.step_s):f}s"
    document = {
        "gateway": {"name": "predict"},
        "bus": [{"name": "none", "tcp": "localhost:502"}],
        "device": [{"name": DEVICE, "bus": "none", "poll": poll, "signal": signals}],
        "model": [model],
    }
    return build_config(document, Path(table.source))
