"""`edge-agent inspect`: how a data file is understood."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from rich.cells import cell_len

from edge_agent.cli.options.table import add_table_options, table_options
from edge_agent.core.arrays import Floats
from edge_agent.core.text.durations import format_duration
from edge_agent.tables.notes import counted
from edge_agent.tables.read import read_table
from edge_agent.tables.table import Table, format_times

_GAP_PERIODS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="CSV, TSV or xlsx; several are read as one")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_table_options(parser)


def run(args: argparse.Namespace) -> None:
    summary = _summarise(read_table(args.files, table_options(args)))
    encoding = sys.stdout.encoding or "utf-8"
    if args.json:
        print(json.dumps(summary, indent=2, ensure_ascii=not encoding.lower().startswith("utf"), allow_nan=False))
    else:
        print("\n".join(_describe(summary)).encode(encoding, "backslashreplace").decode(encoding))


def _summarise(table: Table) -> dict[str, Any]:
    start, end = format_times(table.times[[0, -1]]) if table.timed else (None, None)
    steps = np.concatenate([np.diff(table.times[rows]) for rows in table.runs])
    gaps = steps[steps > _GAP_PERIODS * table.period_s]
    return {
        "rows": len(table.times),
        "start": start,
        "end": end,
        "period_s": table.period_s if table.timed else None,
        "runs": len(table.run_starts),
        "gaps": len(gaps),
        "longest_gap_s": round(float(gaps.max()), 6) if len(gaps) else None,
        "columns": {
            name: {**_range(values), "units": table.units.get(name)}
            for name, values in zip(table.names, table.values.T, strict=True)
        },
        "dropped": dict(table.unread),
        "notes": list(table.notes),
    }


def _range(values: Floats) -> dict[str, float | None]:
    known = values[~np.isnan(values)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (None, None)
    return {"count": len(known), "min": low, "max": high}


def _describe(summary: dict[str, Any]) -> list[str]:
    lines = [counted(summary["rows"], "row") + (f" in {summary['runs']} runs" if summary["runs"] > 1 else "")]
    if summary["start"]:
        lines[0] += f", {summary['period_s']:g} s apart, from {summary['start']} to {summary['end']}"
    if summary["gaps"]:
        lines.append(f"{counted(summary['gaps'], 'gap')}, the longest {format_duration(summary['longest_gap_s'])}")
    rows = [["column", "units", "count", "min", "max"]]
    for name, column in summary["columns"].items():
        ends = ("-" if column[end] is None else f"{column[end]:.7g}" for end in ("min", "max"))
        rows.append([name, column["units"] or "", f"{column['count']:,}", *ends])
    widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
    lines.append("")
    for row in rows:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append(
            "  ".join(cell + pad if i < 2 else pad + cell for i, (cell, pad) in enumerate(zip(row, pads, strict=True)))
        )
    dropped = [f'Left out "{name}", which {reason}.' for name, reason in summary["dropped"].items()]
    return ["".join(filter(str.isprintable, line)) for line in (*lines, "", *summary["notes"], *dropped)]
