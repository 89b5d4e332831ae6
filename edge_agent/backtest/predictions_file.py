"""Predictions as a CSV file, with one line for each time, target and step."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec import Raw, json

from edge_agent.backtest.predict import Predictions
from edge_agent.core.system.files import replacing, spreadsheet_text
from edge_agent.tables.table import Table, format_times

CHUNK_LINES = 2000  # which stay in the cache
LINE_START = b"\xff"  # no UTF-8 text has this byte


def write_predictions(predictions: Predictions, table: Table, out: Path, warnings: bool) -> None:
    with replacing(out) as stream:
        stream.write(b"time,target,step,value,low,high" + b",warning" * warnings + b"\n")
        stream.writelines(_chunks(predictions, format_times(table.times[predictions.rows]), warnings))


def _chunks(predictions: Predictions, times: list[str], warnings: bool) -> Iterator[bytes]:
    """A flat JSON array of cells is CSV but for its line breaks, and is written several times as fast."""
    manifest = predictions.manifest
    steps = range(1, manifest.steps + 1) or [0]
    labels = [Raw(b"%b,%d" % (_cell(target.name), step)) for target in manifest.targets for step in steps]
    width, entries = 5 + warnings, CHUNK_LINES // len(labels) + 1
    for start in range(0, len(times), entries):
        part = predictions.only(slice(start, start + entries))
        cells: list[object] = [None] * (part.value.size * width)
        stamps = [Raw(LINE_START + time.encode()) for time in times[start : start + entries]]
        cells[1::width] = labels * len(stamps)
        for line in range(len(labels)):
            cells[line * width :: len(labels) * width] = stamps
        for column, figures in enumerate((part.value, part.low, part.high), 2):
            cells[column::width] = figures.ravel().tolist()
            for line in np.flatnonzero(np.isnan(figures)).tolist():
                cells[line * width + column] = Raw()
        if warnings:
            cells[5::width] = part.warning.repeat(len(steps)).astype(int).tolist()
        yield json.encode(cells)[2:-1].replace(b"," + LINE_START, b"\n") + b"\n"


def _cell(text: str) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow([spreadsheet_text(text)])
    return line.getvalue().removesuffix("\r\n").encode()
