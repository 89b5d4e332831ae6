"""What is stored, as CSV."""

import contextlib
import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError, suggest
from edge_agent.core.events import Alarm
from edge_agent.core.manifest import read_manifest
from edge_agent.core.system.files import spreadsheet_text
from edge_agent.store.formats.codec import ReadingBlock, microseconds
from edge_agent.store.formats.database import RecordKind
from edge_agent.store.reading.history import HistoryReader
from edge_agent.store.reading.rows import RowMaker, SignalColumn, survey

_RECORDS = {
    "events": Alarm.__struct_fields__,
    "forecasts": (
        *("time", "signal", "model", "outlook", "time_to_limit_s", "limit", "reason"),
        *("horizon_s", "value", "low", "high", "units"),
    ),
    "estimates": ("time", "signal", "value", "low", "high", "reason", "units", "quality"),
    "lab-values": ("time", "signal", "value", "units"),
}
_TABLES: dict[str, RecordKind] = {"events": "events", "lab-values": "lab_values"}


def units_of(config: Config) -> dict[str, str]:
    """Of each signal and estimate that has any."""
    units: dict[str, str | None] = {}
    for model in config.model:
        with contextlib.suppress(UserError):  # the history outlives its models
            units |= {f"{model.name}.{one.name}": one.units for one in read_manifest(model.path).targets}
        units |= {f"{model.name}.{name}": limits.units for name, limits in model.limits.items() if limits.units}
    units |= {name: signal.units for name, signal in config.signals.items()}
    return {name: text for name, text in units.items() if text}


def export(
    history: HistoryReader,
    config: Config,
    kind: str,
    names: Sequence[str],
    out: BinaryIO,
    units_in_header: bool = False,
) -> int:
    """`names` are the signals or devices wanted; none means all. Returns the number of rows."""
    units = units_of(config)
    if kind == "readings":
        return _export_readings(history, config, names, out, units if units_in_header else {})
    count = 0
    out.write(_lines([_RECORDS[kind]]))
    stored: set[str] = set()
    for record in _records(history, kind):
        stored.add(record["signal"])
        if not names or any(_matches(record["signal"], name) for name in names):
            rows = list(_spread(record | {"units": units.get(record["signal"])}, _RECORDS[kind]))
            out.write(_lines(rows))
            count += len(rows)
    for name in names:  # a signal with no alarms is good news, which a misspelt one must not pass for
        _matching(name, [*config.signals, *(bus.name for bus in config.bus), "gateway", *sorted(stored)])
    return count


def _export_readings(
    history: HistoryReader, config: Config, names: Sequence[str], out: BinaryIO, units: dict[str, str]
) -> int:
    columns = survey(history.blocks(), config)
    if not columns:
        return 0
    columns = _choose(columns, names) if names else columns
    devices = {column.name.partition(".")[0] for column in columns}
    period_s = min((device.poll for device in config.device if device.name in devices), default=1.0)
    titles = (f"{one.name} [{units[one.name]}]" if one.name in units else one.name for one in columns)
    out.write(_lines([["time", *titles]]))
    count = 0
    for times, values in _exact_rows(columns, period_s, history.blocks()):
        wanted = (times >= history.start) & (times <= history.end)
        if wanted.any():
            stamps = np.datetime_as_string(times[wanted].astype("datetime64[us]"), "ms", "UTC").astype(bytes).tolist()
            # JSON's numbers are CSV's, and its encoder is ten times as fast as formatting them one by one.
            cells = msgspec.json.encode(values[wanted].tolist())[2:-2].replace(b"null", b"").split(b"],[")
            out.write(b"".join(b"%b,%b\n" % pair for pair in zip(stamps, cells, strict=True)))
            count += len(cells)
    return count


def _exact_rows(
    columns: list[SignalColumn], period_s: float, batches: Iterable[list[ReadingBlock]]
) -> Iterator[tuple[NDArray[np.int64], NDArray[Any]]]:
    """A 64-bit counter or batch number keeps all its digits."""
    if not (huge := [index for index, column in enumerate(columns) if column.huge and not column.is_lab]):
        yield from RowMaker(columns, period_s).rows(batches)
        return
    first, second = itertools.tee(batches)
    remainders = RowMaker(columns, period_s, ReadingBlock.remainders).rows(second)
    for (times, values), (_, rest) in zip(RowMaker(columns, period_s).rows(first), remainders, strict=True):
        cells = values.astype(object)
        for index in huge:
            for row in np.flatnonzero(np.abs(values[:, index]) >= 2**53):
                cells[row, index] = int(values[row, index]) + int(rest[row, index])
        yield times, cells


def _choose(columns: list[SignalColumn], names: Sequence[str]) -> list[SignalColumn]:
    by_name = {column.name: column for column in columns}
    return list({signal: by_name[signal] for name in names for signal in _matching(name, list(by_name))}.values())


def _matching(name: str, signals: list[str]) -> list[str]:
    if not (found := [signal for signal in signals if _matches(signal, name)]):
        raise UserError("--signals", f'nothing is stored for "{name}" in that time', suggest(name, signals))
    return found


def _matches(signal: str, name: str) -> bool:
    return name in (signal, signal.partition(".")[0])


def _records(history: HistoryReader, kind: str) -> Iterator[dict[str, Any]]:
    for payload in history.payloads(_TABLES.get(kind, "predictions")):
        record = msgspec.json.decode(payload)
        if ("target" in record) == (kind == "estimates"):
            if kind == "estimates":
                record["signal"] = f"{record['model']}.{record['target']}"
            if history.start <= microseconds(datetime.fromisoformat(record["time"])) <= history.end:
                yield record


def _spread(record: dict[str, Any], fields: Sequence[str]) -> Iterator[list[object]]:
    """A forecast takes a row for each step of its path, and one if it has none."""
    cells = [record.get(name) if record.get(name) != [] else None for name in fields]
    for step in range(len(record.get("horizon_s") or [None])):
        yield [cell[step] if isinstance(cell, list) else cell for cell in cells]


def _lines(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    safe = ([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(safe)
    return text.getvalue().encode()
