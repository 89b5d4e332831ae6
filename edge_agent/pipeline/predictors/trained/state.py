"""What a trained model keeps over a restart. Times are seconds from the moment of saving, so most are negative."""

import math
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from edge_agent.core.arrays import Floats

VERSION = 2

Columns = dict[str, bytes]  # a table of records, by field


class SeriesLearning(Struct, kw_only=True):
    """What one series has learned under one recipe."""

    recipe: str | None = None
    scores: bytes
    benched: bool
    arrays: Columns  # a forecaster's correction, or an estimator's lab values


class PendingLab(Struct, frozen=True):
    """A lab value that is not in use yet. None takes one back."""

    value: float | None
    sampled_at: float
    confirmed: bool = False


class SensorState(Struct, kw_only=True):
    """What an estimator knows of one series, whatever the recipe."""

    history: Columns
    changeovers: list[tuple[float, str | None]] = field(default_factory=list)
    waiting: list[PendingLab] = field(default_factory=list)
    held: PendingLab | None = None
    heard: float | None = None  # the last value on the signal that carries its lab values
    heard_at: float | None = None  # the sampling time that came with it
    last_lab: tuple[float, float] = (-math.inf, math.nan)  # its sampling time and value
    steps_since_lab: int = 0
    lab_intervals: list[int] = field(default_factory=list)
    checked: bool = True
    started_at: float = -1e9


class SeriesState(Struct, kw_only=True):
    learned: list[SeriesLearning]  # the recipe in force comes last
    sensor: SensorState | None = None


class StreamState(Struct, kw_only=True):
    version: int = VERSION
    age_s: float  # of the last sample
    samples: int  # since the last restart
    count: float  # the counter at the last row
    memory: list[bytes]  # the window, then the network's carried states
    series: list[SeriesState]


def shift_times(columns: Columns, seconds: float) -> Columns:
    """Between the clock of a run and the moment of saving."""
    times = columns.keys() & ("at", "sampled_at")
    return columns | {name: (np.frombuffer(columns[name]) + seconds).tobytes() for name in times}


def read_stream(saved: dict[str, Any], estimator: bool, embedding_size: int) -> StreamState | None:
    """None if a newer edge-agent wrote it."""
    if "version" not in saved:
        series = [_from_version_1(each, estimator, embedding_size) for each in saved["series"]]
        return replace(msgspec.convert(saved | {"series": []}, StreamState), series=series)
    return msgspec.convert(saved, StreamState) if saved["version"] == VERSION else None


def _from_version_1(saved: list[Any], estimator: bool, size: int) -> SeriesState:
    scores, benched, rest = saved
    if not estimator:
        arrays = dict(zip(("member_errors", "gram", "slopes"), rest, strict=True))
        return SeriesState(learned=[SeriesLearning(scores=scores, benched=benched, arrays=arrays)])
    level, lab_at, lab, heard, heard_at, waiting, *packed = rest
    lessons, steps = (
        np.frombuffer(content, np.float32).reshape(-1, width + size)
        for content, width in zip(packed, (2, 7), strict=True)
    )
    times = lessons[:, 1].astype(float)
    labs = {"residual": lessons[:, 0] + np.float32(level), "at": times, "sampled_at": times}
    # The oldest is trusted, as the level that it stands on was.
    labs |= {"embedding": lessons[:, 2:], "trusted": np.arange(len(lessons)) == 0}
    labs["value"] = np.full(len(lessons), np.nan)
    names = ("network", "spread", "estimate", "low", "high", "last_lab")
    history: dict[str, Floats] = dict(zip(names, steps.T[1:7], strict=True))
    history |= {"at": steps[:, 0].astype(float), "embedding": steps[:, 7:]}
    arrays, columns = ({name: column.tobytes() for name, column in table.items()} for table in (labs, history))
    sensor = SensorState(
        history=columns,
        waiting=[PendingLab(*each) for each in waiting],
        heard=heard,
        heard_at=heard_at,
        last_lab=(lab_at, lab),
    )
    return SeriesState(learned=[SeriesLearning(scores=scores, benched=benched, arrays=arrays)], sensor=sensor)
