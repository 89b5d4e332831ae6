"""A config and a table, fitted to each other."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from edge_agent.config.sections.device import Signal
from edge_agent.config.settings import Config
from edge_agent.config.values import Duration
from edge_agent.core.arrays import Floats
from edge_agent.core.errors import UserError
from edge_agent.core.series import held_at
from edge_agent.core.text.durations import format_duration
from edge_agent.core.text.units import same_units
from edge_agent.tables.table import Table

SPARSE = 1.5  # a column whose values are this many rows apart was logged more slowly than the rest


def fit_recording(config: Config, table: Table) -> tuple[Config, dict[str, Floats], list[str]]:
    """The config as if it had polled at the table's rate, each signal's column, and notes for the user."""
    require_times(table)
    columns, calculated = columns_of(config, table), set[str]()
    for name, formula in config.formulas.items():  # a formula's own column serves only where its inputs are missing
        if all(each in columns or each in calculated for each in formula.inputs):
            calculated.add(name)
            columns.pop(name, None)
    watched, present = [name for name in config.signals if name in config.limited], {*columns, *calculated}
    if not columns or (watched and not config.model and present.isdisjoint(watched)):
        example = (watched or list(config.signals))[0]
        cause = f'no column is named after a signal{" with a limit" * bool(watched)}, such as "{example}"'
        raise UserError(table.source, cause, f"Rename a column or a signal. The columns: {', '.join(table.names[:40])}")
    notes = []
    if absent := [name for name in config.signals if name not in present]:
        notes.append(f"Left out, having no column: {', '.join(absent[:20])}{', ...' * (len(absent) > 20)}.")
    for name in columns.keys() & {*watched, *_referred_to(config)}:
        columns[name] = held(columns[name], table)
    if any(config.horizon_of(name) < 3 * table.period_s for name in columns.keys() & watched):
        period, horizon = format_duration(table.period_s), format_duration(6 * table.period_s)
        notes.append(f"Rows come only every {period}. A horizon of about {horizon} would suit them.")
    devices, poll = [], Duration(min(max(table.period_s, 0.001), 86400))
    for device in config.device:
        signals = list(device.signal)
        for index, each in enumerate(signals if device.bus is None else ()):
            text = each.formula if f"{device.name}.{each.name}" in calculated else None
            signals[index] = replace(each, formula=text, max_age=Duration(max(each.max_age, 3 * table.period_s)))
        devices.append(replace(device, poll=poll, signal=tuple(signals)))
    return replace(config, device=tuple(devices)), columns, notes


def _referred_to(config: Config) -> Iterator[str]:
    """The signals that limits and forecasts rest on. A model's lab values are not among them: they stay sparse."""
    yield from (driver for signal in config.signals.values() for driver in signal.drivers)
    yield from (name for formula in config.formulas.values() for name in formula.inputs)
    yield from (recipe.when.signal for recipe in config.recipe)
    for limits in config.limited.values():
        yield from (rule.signal for rule in (limits.suppress_when, limits.off_when) if rule)
        yield from [limits.rise.over] if limits.rise else ()


def states_by_column(config: Config) -> dict[str, dict[str, float]]:
    """Under each name that a signal's column may have."""
    coded = {name: signal for name, signal in config.signals.items() if signal.states}
    return {name: each.states for name, each in coded.items()} | {each.name: each.states for each in coded.values()}


def require_times(table: Table) -> None:
    if not table.timed:
        raise UserError(table.source, "it has no times", "Give the time between rows with --period")


def good_values(column: Floats, signal: Signal) -> Floats:
    low, high = signal.valid or (-np.inf, np.inf)
    return np.where((low <= column) & (column <= high), column, np.nan)


def columns_of(config: Config, table: Table) -> dict[str, Floats]:
    uses = Counter(signal.name for signal in config.signals.values())
    columns = {}
    for name, signal in config.signals.items():
        index = table.find(name)
        if index is None and (index := table.find(signal.name)) is not None and uses[signal.name] > 1:
            cause = f'column "{table.names[index]}" could belong to several devices'
            raise UserError(table.source, cause, f'Name it in full, as "{name}"')
        if index is None:
            continue
        units = table.units.get(table.names[index])
        if units and signal.units and not same_units(units, signal.units):
            cause = f'column "{table.names[index]}" is in {units}, but "{name}" is in {signal.units}'
            raise UserError(table.source, cause, "Convert the column, or correct the signal's units")
        columns[name] = table.values[:, index]
    return columns


def held(column: Floats, table: Table) -> Floats:
    """A sparse column with each value held until the next is due: the empty cells between are no faults."""
    known = np.isfinite(column)
    spacing = float(np.median(np.diff(table.times[known]))) if known.sum() > 2 else 0
    if spacing < SPARSE * table.period_s:
        return column
    return held_at(table.times, table.times[known], column[known], SPARSE * spacing)
