"""`edge-agent simulate`."""

import argparse
import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from datetime import UTC
from pathlib import Path
from typing import TextIO

from edge_agent.cli.options.table import add_table_options, table_options
from edge_agent.cli.simulate.controls import add_control_options, serve_control
from edge_agent.cli.simulate.modbus import add_modbus_options, serve_modbus
from edge_agent.core.errors import UserError, suggest
from edge_agent.core.text.durations import format_duration, parse_duration
from edge_agent.simulator.plants.catalog import PLANTS
from edge_agent.simulator.plants.disturbances import PlantFault, draw_fault
from edge_agent.simulator.playback import Playback
from edge_agent.simulator.recorded_file import from_table, locate, write_csv
from edge_agent.simulator.recording import Recording

SUDDEN_S = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="?", default="machine", metavar="PLANT|FILE", help=f"{', '.join(PLANTS)}, or a data file")
    add("--from", dest="start", metavar="TIME", help='where to begin: 13:45, "2024-03-01 13:45", or 90m from the start')
    add("--speed", type=float, default=1, metavar="N", help="play N times as fast (default: 1)")
    add("--loop", action="store_true", help="play a file again when it ends; a plant always starts over")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--write-config", type=Path, metavar="FILE", help="write the config that reads the slaves, instead of printing")
    add("--no-config", action="store_true", help="print no config, since you have your own")

    add_modbus_options(parser)
    add_control_options(parser)

    failures = "; ".join(f"{name}: {', '.join(plant.faults)}" for name, plant in PLANTS.items())
    add = parser.add_argument_group("a simulated plant").add_argument
    add("--seed", type=int, metavar="N", help="another seed gives other jobs, weather and failures (default: 0)")
    add("--duration", metavar="TIME", help="how much to simulate, such as 8h or 30d")
    add(
        "--fail", action="append", default=[], metavar="PART[@TIME]", help=f"fail a part, as in cooler@10m ({failures})"
    )
    add("--out", type=Path, metavar="CSV", help="write the recording for `train` or `replay`, and serve nothing")
    add_table_options(parser)


def run(args: argparse.Namespace) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1 if args.out else 0))
    if not 0.001 <= args.speed <= 100_000:
        raise UserError("--speed", f"{args.speed:g} is out of range", "Give a number from 0.001 to 100000")
    simulated = args.source in PLANTS
    recording = _simulate(args) if simulated else _read(args)
    if args.out:
        with _creating(args.out) as file:
            write_csv(recording, file)
        _say(f"Wrote {len(recording.seconds)} simulated rows to {args.out}")
        return

    from_s = locate(recording, args.start, table_options(args).zone or UTC) if args.start else 0
    playback = Playback(recording, from_s, args.speed, loop=simulated or args.loop)
    with _serving(playback, args, {"name": args.source if simulated else "recording"}) as (where, config):
        if args.write_config:
            _write_config(args.write_config, config)
        elif not args.no_config:
            print(config, flush=True)
        playback.start()
        what = f"a simulated {args.source} plant" if simulated else args.source
        _say(f"Serving {what} on {where}.")
        if args.speed != 1:
            _say(f"At speed {args.speed:g}, shorten each horizon to match. A trained model may need speed 1.")
        ending = "starts over" if simulated or args.loop else "ends"
        _say(f"It {ending} in {format_duration(playback.lap_s)}. Ctrl-C stops it.")
        if not args.no_config:
            _say(f"To read it: edge-agent run --config {args.write_config or 'FILE, with the config above in FILE'}")
        threading.Event().wait(None if simulated or args.loop else min(playback.lap_s, threading.TIMEOUT_MAX))
    _say("The recording has ended.")


@contextlib.contextmanager
def _serving(playback: Playback, args: argparse.Namespace, gateway: dict[str, str]) -> Iterator[tuple[str, str]]:
    """As a control, as a line, or as both. The config then reads the line."""
    servers = [serve_control] if args.mtconnect or args.opcua else []
    if args.link or args.tcp or not servers:
        servers.append(serve_modbus)
    with contextlib.ExitStack() as stack:
        places, configs = zip(*(stack.enter_context(serve(playback, args, gateway)) for serve in servers), strict=True)
        yield " and on ".join(places), configs[-1]


def _simulate(args: argparse.Namespace) -> Recording:
    plant, seed = PLANTS[args.source], args.seed or 0
    hours = _seconds("--duration", args.duration) / 3600 if args.duration else plant.hours
    if not 1 / 60 <= hours <= plant.most_hours:
        raise UserError("--duration", f"{args.duration} is out of range", f"Give 1m to {plant.most_hours / 24:g}d")
    if seed < 0:
        raise UserError("--seed", "it is negative", "Give 0 or more")
    faults = []
    for text in args.fail:
        kind, timed, onset = text.partition("@")
        if kind not in plant.faults:
            raise UserError("--fail", f'the {args.source} plant has no "{kind}"', suggest(kind, plant.faults))
        fault = PlantFault(kind, _seconds("--fail", onset), SUDDEN_S, 1) if timed else draw_fault(kind, seed, hours)
        if fault.onset_s >= hours * 3600:
            raise UserError("--fail", f"{onset} is after the end, at {hours:g} h", "Give a longer --duration")
        faults.append(fault)
        _say(f"The {kind} fault starts at {format_duration(fault.onset_s)}, and reaches {fault.severity:.0%}.")
    return plant.record(seed, hours, faults)


def _read(args: argparse.Namespace) -> Recording:
    path = Path(args.source)
    if not path.exists():
        raise UserError(path, "there is no such plant or file", suggest(args.source, PLANTS))
    for option in ("seed", "duration", "fail", "out"):
        if getattr(args, option) not in (None, []):
            raise UserError(f"--{option}", "it is for a simulated plant, not a file", "Leave it out")
    from edge_agent.tables.read import read_table  # the one part that needs the [data] extra

    table = read_table([path], table_options(args))
    for note in table.notes:
        _say(note)
    if not table.timed:
        raise UserError(path, "it has no times", "Say how far apart its rows are, as in --period 10s")
    return from_table(table)


def _write_config(path: Path, config: str) -> None:
    if not (path.is_file() and path.read_bytes() == config.encode()):
        with _creating(path) as file:
            file.write(config)


@contextlib.contextmanager
def _creating(path: Path) -> Iterator[TextIO]:
    """A new file. Simulated data never replaces a file, which may be real data or an edited config."""
    try:
        with path.open("x", encoding="utf-8", newline="") as file, contextlib.ExitStack() as on_failure:
            on_failure.callback(path.unlink)
            yield file
            file.flush()
            on_failure.pop_all()
    except OSError as error:
        raise UserError(path, f"it cannot be created ({error.strerror})", "Give a new file's name") from None


def _seconds(option: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError:
        raise UserError(option, f'"{text}" is not a duration', "Write a number and a unit, such as 10m or 8h") from None


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
