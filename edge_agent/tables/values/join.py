"""Runs from several sheets and files into one table whose times rise."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.errors import UserError
from edge_agent.tables.names import fold, matches, split_unit
from edge_agent.tables.notes import Notes, counted
from edge_agent.tables.options import ReadOptions
from edge_agent.tables.table import Table
from edge_agent.tables.time.timeline import HOUR, is_irregular, usual_step
from edge_agent.tables.values.run import Run, collapse, empty_values

Stretch = tuple[Floats, Floats]  # times, values


def join_runs(runs: Sequence[Run], options: ReadOptions, source: str, notes: Notes) -> Table:
    period_s = options.period_s
    names, units, runs = _same_columns(runs)
    timed = [run for run in runs if run.times is not None]
    if timed and len(timed) < len(runs) and not period_s:
        untimed = next(run for run in runs if run.times is None)
        raise UserError(untimed.place, f"has no times, though {timed[0].place} has", "Give --period, or leave it out")
    step = _period([(run.times, run.values) for run in timed if run.times is not None]) or period_s or 1.0
    if len(timed) < len(runs):
        given = (
            f"rows are {period_s:g} s apart, as --period says"
            if period_s
            else "give the time between rows with --period"
        )
        notes.add(f"There is no time column: {given}.")
    elif period_s and abs(step - period_s) > period_s / 100:
        notes.add(f"The times are {step:g} s apart, so --period is not used; --time-column none ignores them.")
    stretches = _in_order(runs, period_s or step, notes)
    times, values, moved_s = _end_to_end(stretches, step, notes)
    if is_irregular(times) and usual_step(times) == step:
        notes.add("The rows come at irregular times, as in a log of events rather than a trend.")
    starts = np.cumsum([0, *(len(times) for times, _ in stretches[:-1])]).tolist()
    unread = {name: reason for name, reason in notes.unread.items() if name not in names}
    return Table(
        tuple(names),
        values,
        times,
        step,
        tuple(starts),
        units,
        notes.sentences(),
        source,
        timed=bool(timed or period_s),
        unread=unread,
        zone=options.zone or UTC,
        dated=any(run.dated for run in runs),
        moved_s=moved_s,
    )


def _same_columns(runs: Sequence[Run]) -> tuple[list[str], dict[str, str], list[Run]]:
    """Give every run the columns of all, matched by name."""
    names, units, places = list(runs[0].names), dict(runs[0].units), [list(range(len(runs[0].names)))]
    for run in runs[1:]:
        known, columns = list(names), list[int]()
        for name in run.names:
            bare = [
                index for index, other in enumerate(known) if fold(split_unit(other)[0]) == fold(split_unit(name)[0])
            ]
            found = matches(name, known) or [index for index in bare if known[index] not in run.names]
            free = [
                index
                for index in found
                if index not in columns and (known[index] == name or known[index] not in run.names)
            ]
            columns.append(free[0] if free else len(names))
            names += [] if free else [name]
            if (unit := run.units.get(name)) and _spelt(units.setdefault(names[columns[-1]], unit)) != _spelt(unit):
                cause = f'"{name}" is in {unit}, but in {units[names[columns[-1]]]} in {runs[0].place}'
                raise UserError(run.place, cause, "Export both in the same unit")
        places.append(columns)
    widened = []
    for run, columns in zip(runs, places, strict=True):
        if columns != list(range(len(names))):
            values = empty_values(len(run.values), len(names), run.place)
            values[:, columns] = run.values
            run = replace(run, values=values)
        widened.append(run)
    return names, units, widened


def _spelt(unit: str) -> str:
    return fold(unit).replace("deg", "").strip("°º _")


def _period(stretches: list[Stretch]) -> float:
    """The step of the rows; where devices take turns to fill them, that of the fullest column."""
    if not stretches:
        return 0
    times, values = max(stretches, key=lambda stretch: len(stretch[0]))
    filled = ~np.isnan(values)
    fullest = filled[:, filled.sum(axis=0).argmax()]
    takes_turns = (filled.any(axis=1) & ~fullest).mean() > 0.2
    return usual_step(times[fullest] if takes_turns else times)


def _in_order(runs: Sequence[Run], step: float, notes: Notes) -> list[Stretch]:
    """Dated runs by their start, with overlapping exports of one recording made one; then the others as given."""
    stretches: list[Stretch] = []
    dated = [(run.times, run) for run in runs if run.dated and run.times is not None]
    for times, run in sorted(dated, key=lambda pair: pair[0][0]):
        if stretches and times[0] <= stretches[-1][0][-1] and (merged := _merge(stretches[-1], (times, run.values))):
            stretches[-1] = merged
            notes.add(f"Merged {run.place} with the rows that it overlaps in time.")
        else:
            stretches.append((times, run.values))
    for run in runs:
        if not run.dated:
            stretches.append(
                (np.round(np.arange(len(run.values)) * step, 6) if run.times is None else run.times, run.values)
            )
    return stretches


def _merge(first: Stretch, second: Stretch) -> Stretch | None:
    """None if the two give different accounts of the same columns, as two machines would."""
    shared = ~np.isnan(first[1]).all(axis=0) & ~np.isnan(second[1]).all(axis=0)
    times, values, overruled = collapse(np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]]))
    overlap = min((first[0] >= second[0][0]).sum(), (second[0] <= first[0][-1]).sum())
    agreed = len(first[0]) + len(second[0]) - len(times) - overruled
    return None if shared.any() and overlap > 2 and agreed < overlap / 2 else (times, values)


def _end_to_end(stretches: list[Stretch], step: float, notes: Notes) -> tuple[Floats, Floats, tuple[float, ...]]:
    """Also says by how much each was moved."""
    if len(stretches) == 1:
        return stretches[0][0], np.ascontiguousarray(stretches[0][1]), (0.0,)
    clocks, moved_s = [stretches[0][0]], [0.0]
    for times, _ in stretches[1:]:
        # Whole hours, and long enough that nothing takes the two for one run.
        overlap_s = float(clocks[-1][-1] - times[0])
        moved_s.append(math.ceil((overlap_s + 100 * step) / HOUR) * HOUR if overlap_s >= 0 else 0)
        clocks.append(times + moved_s[-1])
    if moved := sum(map(bool, moved_s)):
        notes.add(f"Moved {counted(moved, 'run')} later in time, so that each follows the one before after a gap.")
    values = np.ascontiguousarray(np.concatenate([values for _, values in stretches]))
    return np.concatenate(clocks), values, tuple(moved_s)
