"""A table as the daemon would have seen it: one sample a step, each with its window and its truth."""

import bisect
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_agent.backtest.feed import row_clock
from edge_agent.core.arrays import Floats, Indices, Singles
from edge_agent.core.manifest import Manifest
from edge_agent.core.series import last_known, step_means
from edge_agent.inference.window import RESTART, filler, measure_gap, stride
from edge_agent.pipeline.predictors.trained.step_clock import StepClock
from edge_agent.tables.table import Table

MOST_SAMPLES = 200_000  # the latest


@dataclass(frozen=True, eq=False)
class Samples:
    tape: Singles  # every sample with its pause, and what fills the gaps between them
    ends: Indices  # each sample's place on the tape
    window: int
    rows: Indices  # the table's row that completed it
    at: Floats
    steps: Indices  # since the sample before; 0 after a restart
    strides: Indices  # the same, as forecasts count them
    labels: Floats  # samples x targets x steps, NaN where unknown

    def __len__(self) -> int:
        return len(self.ends)

    @cached_property
    def newest(self) -> Singles:
        return self.tape[self.ends]

    @property
    def age(self) -> Indices:
        """How many samples lie between each one and the last restart."""
        order = np.arange(len(self))
        return order - last_known(self.steps == RESTART)

    def windows(self, which: Indices | slice) -> Singles:
        views = np.lib.stride_tricks.sliding_window_view(self.tape, self.window, axis=0)
        return views[self.ends[which] - self.window + 1]


def cut_samples(table: Table, manifest: Manifest) -> Samples:
    clock = row_clock(table)
    values = np.column_stack([table.column(column.name) for column in manifest.columns])
    complete = np.flatnonzero(np.isfinite(values).all(axis=1))
    if manifest.per_row:
        firsts = rows = complete
    else:
        firsts, rows = _step_clock(clock, values, complete, StepClock(manifest.step_s, table.period_s))
    firsts, rows = firsts[-MOST_SAMPLES:], rows[-MOST_SAMPLES:]
    gaps = [measure_gap(manifest, elapsed) for elapsed in np.diff(clock[rows], prepend=-math.inf).tolist()]
    steps, pauses = np.array(gaps).reshape(-1, 2).T
    samples = np.column_stack((step_means(values, firsts, rows + 1), pauses)).astype(np.float32)
    steps = steps.astype(np.intp)
    ends = np.cumsum(np.where(steps == RESTART, manifest.window, steps)) - 1
    tape = np.empty((ends[-1] + 1 if len(ends) else 0, samples.shape[1]), np.float32)
    tape[ends] = samples
    for index in np.flatnonzero(steps != 1).tolist():
        inserted = filler(samples[index - 1], samples[index], steps[index], manifest.window)
        tape[ends[index] - len(inserted) : ends[index]] = inserted
    strides = np.array([stride(manifest, *gap) for gap in gaps], np.intp)
    if manifest.steps:
        labels = _futures(samples[:, : len(manifest.targets)], np.cumsum(strides), manifest.steps)
    else:
        measured = np.column_stack([table.column(target.name) for target in manifest.targets])
        labels = step_means(measured, firsts, rows + 1)[:, :, None]
    return Samples(tape, ends, manifest.window, rows, clock[rows], steps, strides, labels)


def _step_clock(clock: Floats, values: Floats, complete: Indices, pace: StepClock) -> tuple[Indices, Indices]:
    """The first and last row of each step, as `TimedSampler` would take them."""
    times, whole, is_whole = clock.tolist(), complete.tolist(), np.isfinite(values.sum(axis=1)).tolist()
    spans, first = [], 0
    while (row := bisect.bisect_left(times, pace.opens, first)) < len(times):
        afresh = pace.is_late(times[row])
        if not is_whole[row] and (afresh or not np.isfinite(values[first : row + 1]).any(axis=0).all()):
            if (following := bisect.bisect_left(whole, row)) == len(whole):
                break
            row, afresh = whole[following], True
        pace.complete(times[row], afresh)
        spans.append((row if afresh else first, row))
        first = row + 1
    firsts, rows = np.array(spans, np.intp).reshape(-1, 2).T
    return firsts, rows


def _futures(targets: Singles, places: Indices, steps: int) -> Floats:
    wanted = places[:, None] + np.arange(1, steps + 1)
    found = np.minimum(np.searchsorted(places, wanted), len(places) - 1)
    return np.where((places[found] == wanted)[:, None], targets[found].transpose(0, 2, 1), np.nan).astype(float)
