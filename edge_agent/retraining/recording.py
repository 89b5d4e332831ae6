"""The stored readings of one stream as the model took them live: one row a step, with its lab values."""

import math
from collections.abc import Collection, Iterator
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from edge_agent.config.settings import Config
from edge_agent.core.arrays import Floats
from edge_agent.core.manifest import Manifest
from edge_agent.core.series import held_at, step_means
from edge_agent.pipeline.predictors.trained.lab_correction import is_credible
from edge_agent.pipeline.predictors.trained.streams import Stream, poll_of
from edge_agent.store.reading.history import HistoryReader
from edge_agent.store.reading.rows import SECOND, survey
from edge_agent.tables.table import Table

SPAN_CELLS = 1_000_000  # readings in memory at once
LONGEST_S = 2 * 365 * 86400
EXPIRY_POLLS = 3
LAB_STEPS = 10  # a lab value belongs to a per-row model's last row for so many usual rows

TimedValues = tuple[Floats, Floats]  # Unix seconds in order, and values


def read_steps(config: Config, manifest: Manifest, stream: Stream, trigger: str | None, most_rows: int) -> Table:
    """The latest steps at which every input was good. The columns are the targets, then the inputs."""
    times, values = np.empty(0), np.empty((0, len(stream.signals)))
    for span_times, span_values in _spans_backwards(config, manifest.step_s, stream.signals, trigger):
        whole = np.isfinite(span_values).all(axis=1)
        times, values = np.append(span_times[whole], times), np.vstack((span_values[whole], values))
        if len(times) >= most_rows:
            break
    times, values = times[-most_rows:], values[-most_rows:]
    if not manifest.steps:
        values = np.hstack((_labels(config, manifest, stream, times), values))
    columns = (*manifest.targets, *manifest.inputs)
    period_s = manifest.step_s
    if manifest.per_row and len(times) > 1:
        period_s = max(float(np.median(np.diff(times))), *(poll_of(signal, config) for signal in stream.signals))
    units = {column.name: column.units for column in columns if column.units}
    return Table(tuple(column.name for column in columns), values, times, period_s, units=units, source="the history")


def read_signals(config: Config, step_s: float, signals: list[str], since: float) -> Table:
    """The means over each step at which the first signal was good."""
    parts: list[TimedValues] = [(np.empty(0), np.empty((0, len(signals))))]
    for times, values in _spans_backwards(config, step_s, signals, None):
        wanted = np.isfinite(values[:, 0]) & (times >= since)
        parts.insert(0, (times[wanted], values[wanted]))
        if times[0] <= since:
            break
    times, values = (np.concatenate(each) for each in zip(*parts, strict=True))
    return Table(tuple(signals), values, times, step_s)


def _spans_backwards(config: Config, step_s: float, signals: list[str], trigger: str | None) -> Iterator[TimedValues]:
    """Fast readings are brought to the model's step a span at a time, so that memory does not depend on the poll."""
    folder, now = config.gateway.state_dir, datetime.now(UTC).timestamp()
    oldest = next(HistoryReader(folder, _moment(now - LONGEST_S)).blocks(), None)
    if not oldest:
        return
    names = {*signals, trigger} if trigger else set(signals)
    polls = {name: poll_of(name, config) for name in names}
    holds = {name: EXPIRY_POLLS * poll or config.signals[name].max_age for name, poll in polls.items()}
    steps = math.ceil(SPAN_CELLS / sum(1 / (poll or 1) for poll in polls.values()) / step_s)
    margin = min(max(holds.values()), steps * step_s)
    first = max(min(block.start for block in oldest) / SECOND, now - LONGEST_S)
    for last in range(math.floor(now / step_s), math.floor(first / step_s), -steps):
        edges: Floats = step_s * np.arange(last - steps, last + 1, dtype=np.float64)
        series = _read(HistoryReader(folder, _moment(edges[0] - margin), _moment(edges[-1] + margin)), names)
        if trigger:
            times = _changes(series[trigger])[0]
            times = np.unique(times[(times > edges[0]) & (times <= edges[-1])])
            columns = [_next(series[name], times, polls[name], holds[name]) for name in signals]
        else:
            times, columns = edges[1:], [_means(series[name], edges, holds[name]) for name in signals]
        yield times, np.column_stack(columns)


def _read(history: HistoryReader, names: Collection[str]) -> dict[str, TimedValues]:
    parts = {name: [np.empty((2, 0))] for name in names}
    for name, times, values in _pieces(history, names):
        parts[name].append(np.array((times, values)))
    joined = {name: np.hstack(parts.pop(name)) for name in names}
    ordered = ((name, both[:, both[0].argsort(kind="stable")]) for name, both in joined.items())
    return {name: (both[0], both[1]) for name, both in ordered}


def _pieces(history: HistoryReader, names: Collection[str]) -> Iterator[tuple[str, Floats, Floats]]:
    for block in (block for blocks in history.blocks() for block in blocks):
        own = {index: name for index, signal in enumerate(block.names) if (name := f"{block.device}.{signal}") in names}
        if own:
            times, values = block.times() / SECOND, block.values()
            yield from ((name, times, values[:, index]) for index, name in own.items())


def _means(series: TimedValues, edges: Floats, hold_s: float) -> Floats:
    """Of the good readings between each two edges. A signal that is slower than the step holds its value."""
    times, values = series
    bounds = np.searchsorted(times, edges, side="right")
    means = step_means(values, bounds[:-1], bounds[1:])
    return np.where(np.isnan(means), held_at(edges[1:], *series, hold_s), means)


def _next(series: TimedValues, moments: Floats, poll_s: float, hold_s: float) -> Floats:
    """Once a counter has moved, the daemon waits for a fresh reading of each polled input."""
    times, values = np.append(series[0], np.inf), np.append(series[1], np.nan)
    found = np.searchsorted(times, moments)
    return np.where(times[found] - moments <= 1.5 * poll_s, values[found], held_at(moments, *series, hold_s))


def _changes(series: TimedValues) -> TimedValues:
    """The first value is of unknown age, and so is no change."""
    good = np.isfinite(series[1])
    times, values = series[0][good], series[1][good]
    changed = np.flatnonzero(np.diff(values)) + 1
    return times[changed], values[changed]


def _labels(config: Config, manifest: Manifest, stream: Stream, times: Floats) -> Floats:
    """Each lab value once, in the row of the moment when its sample was taken."""
    labels = np.full((len(times), len(manifest.targets)), np.nan)
    if not len(times):
        return labels
    history = HistoryReader(config.gateway.state_dir, _moment(times[0] - manifest.step_s))

    def place(target: int, sampled: Floats, values: Floats) -> None:
        rows, near = _rows_of(sampled, times, manifest)
        labels[rows[near], target] = values[near]

    surveyed = {column.name: column for column in survey(history.blocks(), config)} if stream.lab_signals else {}
    for target, signal in stream.lab_signals.items():
        if (column := surveyed.get(signal)) and column.is_lab:
            place(target, np.array(list(column.samples)) / SECOND, np.array(list(column.samples.values())))
            continue
        last = math.nan
        for _, polled, values in _pieces(history, [signal]):  # a register repeats its lab value at each poll
            values = np.append(last, values)
            place(target, *_changes((np.append(0, polled), values)))
            last = np.append(last, values[np.isfinite(values)])[-1]
    for index, wanted in enumerate(manifest.targets):  # the gateway held these; one that was confirmed follows below
        labels[~is_credible(wanted, labels[:, index]), index] = np.nan
    for lab in history.lab_values():  # in the order given, so a correction replaces a value, and a null removes it
        if lab.signal in stream.outputs:
            place(stream.outputs.index(lab.signal), np.array([lab.time.timestamp()]), np.array([lab.value], float))
    return labels


def _rows_of(sampled: Floats, times: Floats, manifest: Manifest) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    if manifest.per_row:
        rows = np.searchsorted(times, sampled, side="right") - 1
        return rows, (rows >= 0) & (sampled - times[rows] <= LAB_STEPS * manifest.step_s)
    rows = np.minimum(np.searchsorted(times, sampled), len(times) - 1)
    return rows, np.abs(times[rows] - sampled) <= manifest.step_s


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(max(seconds, 0), UTC)
