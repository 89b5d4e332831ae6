"""Runs a model folder over a table, through the daemon's own pipeline."""

import dataclasses
import math
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edge_agent.backtest.feed import DEVICE, OnShareDone, feed, offline_config, row_clock
from edge_agent.backtest.scoring.event_log import EventLog
from edge_agent.backtest.scoring.signals import ScoredSignal, score_signal
from edge_agent.backtest.scoring.spans import within
from edge_agent.config.settings import Config
from edge_agent.core.alarm_kinds import EARLY_WARNING, OVERHEAT
from edge_agent.core.arrays import Floats, Indices, Mask
from edge_agent.core.commands import CommandRefused, LabValue
from edge_agent.core.errors import UserError
from edge_agent.core.events import Alarm, Estimate, Forecast
from edge_agent.core.manifest import Manifest, read_manifest
from edge_agent.core.text.durations import format_duration
from edge_agent.core.text.units import same_units
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.pipeline.predictors.trained.streams import POLL_TOLERANCE
from edge_agent.tables.table import Table

MODEL = "model"


@dataclass(frozen=True, eq=False)
class Predictions:
    """One entry for each step of the model. The figures are entries x targets x steps, and NaN where there is none."""

    manifest: Manifest
    rows: Indices  # the table's row at which each was made
    value: Floats
    low: Floats
    high: Floats
    warning: Mask  # entries x targets

    def only(self, wanted: Any) -> Predictions:
        fields = ("rows", "value", "low", "high", "warning")
        return dataclasses.replace(self, **{name: getattr(self, name)[wanted] for name in fields})


def predict_table(
    folder: Path, table: Table, high: float | None = None, progress: OnShareDone | None = None
) -> Predictions:
    """An estimator takes each value in its targets' columns as a lab value, after it has answered for that row."""
    manifest = read_manifest(folder)
    outputs, log = _outputs(manifest), EventLog()
    places: list[tuple[int, int]] = []  # row and target
    figures, pack = bytearray(), struct.Struct(f"{3 * max(manifest.steps, 1)}d").pack
    for row, answer in _answers(_config(folder, manifest, table, high), manifest, table, log, progress):
        if answer.model == MODEL and answer.value not in (None, []):
            places.append((row, outputs[answer.signal]))
            if isinstance(answer, Forecast):
                figures += pack(*answer.value, *answer.low, *answer.high)
            else:
                figures += pack(*(math.nan if one is None else one for one in (answer.value, answer.low, answer.high)))
    answered, targets = np.array(places, np.intp).reshape(-1, 2).T
    clock, kind = row_clock(table), EARLY_WARNING if manifest.steps else OVERHEAT
    warning = np.column_stack([within(log.active(output, kind), clock) for output in outputs])
    # While the model is silent, the built-in forecaster may still warn.
    answered_at = np.append(-np.inf, clock[answered])[np.searchsorted(answered, np.arange(len(clock)), "right")]
    rows = np.union1d(answered, np.flatnonzero(warning.any(axis=1) & (clock - answered_at >= manifest.step_s)))
    paths = np.full((len(rows), len(outputs), 3, max(manifest.steps, 1)), np.nan)
    paths[rows.searchsorted(answered), targets] = np.frombuffer(figures).reshape(-1, *paths.shape[2:])
    return Predictions(manifest, rows, paths[:, :, 0], paths[:, :, 1], paths[:, :, 2], warning[rows])


def score_warnings(folder: Path, table: Table, high: float, first_row: int = 0) -> list[ScoredSignal]:
    """How a gateway with this forecaster would have warned of each target's limit, from `first_row` on."""
    manifest, log = read_manifest(folder), EventLog()
    config = _config(folder, manifest, table, high)
    for _, answer in _answers(config, manifest, table, log):
        if isinstance(answer, Forecast):
            log.latest[answer.signal] = answer
    horizon_s, at, table = manifest.steps * manifest.step_s, row_clock(table), mask_invalid(table, manifest.valid)
    return [
        dataclasses.replace(
            score_signal(
                name, config.signals[name], horizon_s, log, at[first_row:], table.column(target.name)[first_row:]
            ),
            name=target.name,
        )
        for name, target in zip(_outputs(manifest), manifest.targets, strict=True)
    ]


def _outputs(manifest: Manifest) -> dict[str, int]:
    """Each target's name in the pipeline, and its place."""
    return {
        f"{DEVICE}.{index}" if manifest.steps else f"{MODEL}.{target.name}": index
        for index, target in enumerate(manifest.targets)
    }


def _answers(
    config: Config, manifest: Manifest, table: Table, log: EventLog, progress: OnShareDone | None = None
) -> Iterator[tuple[int, Forecast | Estimate]]:
    """Each with its row. The alarms go to `log`."""
    table = mask_invalid(table, manifest.valid)
    columns = {f"{DEVICE}.{index}": table.column(column.name) for index, column in enumerate(manifest.columns)}
    if manifest.per_row:
        columns[f"{DEVICE}.row"] = np.arange(len(table.times), dtype=float)
    labs: dict[int, list[tuple[str, float]]] = {}
    for name, target in zip(_outputs(manifest), manifest.targets, strict=True):
        if not manifest.steps and table.find(target.name) is not None:
            measured = table.column(target.name)
            for row in np.flatnonzero(np.isfinite(measured)).tolist():
                labs.setdefault(row, []).append((name, float(measured[row])))
    pipeline = Pipeline(config)
    for row, at, time, events in feed(pipeline, table, columns, progress, every_row=bool(labs)):
        while pipeline.overruled:  # the model is what was asked for, even where a gateway would publish `builtin`
            yield row, pipeline.overruled.pop(0)
        for event in events:
            if isinstance(event, (Forecast, Estimate)):
                yield row, event
            elif isinstance(event, Alarm):
                log.add(event, at)
        for name, value in labs.get(row, ()):
            with suppress(CommandRefused):  # the inputs were missing then
                pipeline.command(LabValue(signal=name, value=value, time=time), at, time)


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
    _check_fit(manifest, table)
    signals: list[dict[str, Any]] = []
    for index, column in enumerate(manifest.columns):
        signals.append({"name": str(index), "units": column.units, "probe_checks": False})
        if high is not None and manifest.steps and index < len(manifest.targets):
            signals[-1] |= {"high": high, "horizon": f"{manifest.steps * manifest.step_s:f}s"}
    names = {column.name: f"{DEVICE}.{index}" for index, column in enumerate(manifest.columns)}
    model: dict[str, Any] = {"path": str(folder.resolve()), "name": MODEL, "signals": names}
    if manifest.per_row:
        signals.append({"name": "row"})
        model["trigger"] = f"{DEVICE}.row"
    if high is not None and not manifest.steps:
        model["limits"] = {target.name: {"high": high} for target in manifest.targets}
    return offline_config(signals, min(table.period_s, manifest.step_s), table.source, model=[model])
