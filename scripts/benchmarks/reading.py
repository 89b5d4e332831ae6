"""Time the data file reader beside a pandas script that is told each file's format. The data is simulated."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.rigs.cli import options
from benchmarks.rigs.process import peak_mib
from edge_agent.tables.read import read_table

SIGNALS = 8


def write_files(folder: Path, rows: int) -> None:
    walks = 50 + np.random.default_rng().normal(size=(rows, SIGNALS)).cumsum(axis=0) * 0.02
    frame = pd.DataFrame(walks.round(2), columns=[f"Öl {n}" for n in range(SIGNALS)])
    stamps = pd.Series(np.datetime_as_string(np.datetime64("2024-03-01", "s") + np.arange(rows), timezone="UTC"))
    frame.set_index(stamps.rename("time")).to_csv(folder / "plain.csv")
    local = stamps.str[8:10] + "." + stamps.str[5:7] + "." + stamps.str[:4] + " " + stamps.str[11:19]
    german = frame.mask(np.broadcast_to(np.arange(rows)[:, None] % 20_000 == 7, frame.shape))
    german = german.set_index(local.rename("time"))
    german.to_csv(folder / "german.csv", sep=";", decimal=",", na_rep="Bad", encoding="cp1252", lineterminator="\r\n")
    scans = frame.set_index(stamps.rename("time")).iloc[: rows // SIGNALS]
    scans.rename_axis(columns="tag").stack().rename("value").to_csv(folder / "tags.csv")


def ours(path: Path) -> None:
    read_table([path])


def script(path: Path) -> None:
    if path.stem == "german":
        frame = pd.read_csv(path, sep=";", decimal=",", na_values=["Bad"], encoding="cp1252")
        pd.to_datetime(frame["time"], format="%d.%m.%Y %H:%M:%S")
        return
    frame = pd.read_csv(path, parse_dates=["time"])
    if path.stem == "tags":
        frame.pivot(index="time", columns="tag", values="value")


def measure(reader: Callable[[Path], None], path: Path) -> tuple[float, int]:
    """CPU seconds and peak MiB."""
    start = time.process_time()
    reader(path)
    return time.process_time() - start, round(peak_mib())


def main() -> None:
    rows = options(__doc__, rows=1_000_000).parse_args().rows
    # A fresh process for each job, so that each has its own peak of memory.
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        pool.apply(write_files, (Path(folder), rows))
        for path in sorted(Path(folder).iterdir()):
            (seconds, peak), (theirs, their_peak) = (pool.apply(measure, (reader, path)) for reader in (ours, script))
            print(f"{path.name:11}{path.stat().st_size / 1e6:4.0f} MB {seconds:5.2f} s {peak:5} MiB", end="   ")
            print(f"script {theirs:5.2f} s {their_peak:5} MiB   ratio {seconds / theirs:.2f}")
