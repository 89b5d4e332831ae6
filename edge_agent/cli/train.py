"""`edge-agent train`."""

import argparse
import math
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from edge_agent.cli.options.table import add_table_options, table_options
from edge_agent.core.text.durations import format_duration, parse_duration
from edge_agent.training.methods import METHODS
from edge_agent.training.options import TrainingOptions

if TYPE_CHECKING:
    from edge_agent.training.results import TrainingResult

NumberT = TypeVar("NumberT", int, float)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="recordings; each file or sheet is a run of its own")
    add("--target", required=True, type=names, metavar="A[,B]", help="the columns to forecast or estimate")
    add("--inputs", type=names, metavar="X,Y", help='the columns that help (default: all others; "" for none)')
    ahead = parser.add_mutually_exclusive_group().add_argument
    ahead("--steps", type=positive(int), metavar="N", help="forecast the next N steps; without it, estimate")
    ahead("--horizon", type=positive(parse_duration), metavar="DURATION", help="forecast this far, such as 10m")
    add("--step", type=positive(parse_duration), metavar="DURATION", help="average rows into steps of this length")
    add("--method", choices=METHODS, default="auto", help="default: auto")
    add("--seed", type=_seed, default=0, metavar="N", help="the same seed and data give the same model")
    add("--effort", type=positive(float), default=1, metavar="X", help="scales the time spent training (default: 1)")
    add("--budget", type=positive(int), metavar="N", help="the evaluations that a method's search may make")
    add("--select", choices=("none", "grey"), help="input selection (default: the method's own)")
    add("--paper", action="store_true", help="use the method's published scaling, split and fitness")
    add_model_options(parser)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Those that `train` and `wrap` share."""
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="the model folder to write")
    add("--per-row", action="store_true", help="a row is one step whatever its duration: a shot, a coil")
    add("--label-every", type=positive(int), metavar="N", help="in service, one row in N will have a lab value")
    add(
        "--valid",
        action="append",
        type=valid_range,
        metavar="NAME=LOW:HIGH",
        help="other values are dropouts; repeatable",
    )
    add("--units", action="append", type=pair, metavar="NAME=UNITS", help="where the file gives none; repeatable")
    add("--high", type=finite, metavar="LIMIT", help="also score how it warns of this limit")
    add_table_options(parser)


def options_of(args: argparse.Namespace, **more: Any) -> TrainingOptions:
    return TrainingOptions(
        targets=args.target,
        steps=args.steps,
        step_s=args.step,
        per_row=args.per_row,
        label_every=args.label_every,
        high=args.high,
        units=dict(args.units or ()),
        valid=dict(args.valid or ()),
        **more,
    )


def run(args: argparse.Namespace) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from edge_agent.tables.read import read_table
    from edge_agent.training.train import train

    table = read_table(args.files, table_options(args))
    for note in table.notes:
        print(note, file=sys.stderr)
    options = options_of(
        args,
        inputs=args.inputs,
        horizon_s=args.horizon,
        method=args.method,
        seed=args.seed,
        effort=args.effort,
        budget=args.budget,
        paper=args.paper,
        select=args.select,
    )
    with suppress(ValueError):  # only the main thread may
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the half-written folder is removed
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("preparing", total=1)
        training = train(
            table, options, args.out, lambda stage, done: bar.update(task, description=stage, completed=done)
        )
    print("\n".join(summarise(training, args.out)))


def summarise(training: "TrainingResult", out: Path) -> list[str]:
    from edge_agent.training.report.verdict import judge

    manifest = training.manifest
    step = "row" if manifest.per_row else format_duration(manifest.step_s)
    job = f"forecasts {manifest.steps} steps, one every {step}" if manifest.steps else f"estimates every {step}"
    inputs = ", ".join(column.name for column in manifest.inputs) or "their own past"
    lines = [f"{out}: {manifest.method}, {job}, from {inputs}", "On the latest rows, held out from training:"]
    for target, judgement in zip(manifest.targets, judge(training), strict=True):
        lines += [f"  {target.name}: {judgement.finding}", *(f"    {reason}" for reason in judgement.reasons)]
    return lines


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def positive(parse: Callable[[str], NumberT]) -> Callable[[str], NumberT]:
    def checked(text: str) -> NumberT:
        try:
            if 0 < (number := parse(text)) < math.inf:
                return number
        except ValueError:
            pass
        kind = {int: "whole number", float: "number"}.get(parse, "duration, such as 10m,")  # type: ignore[call-overload]
        raise argparse.ArgumentTypeError(f'"{text}" is not a {kind} above zero')

    return checked


def finite(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise argparse.ArgumentTypeError(f'"{text}" is not a number')


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number from 0 to {2**31 - 1}')
    return int(text)


def pair(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f'"{text}" is not a column, "=" and a value')
    return name.strip(), value.strip()


def valid_range(text: str) -> tuple[str, tuple[float, float]]:
    name, bounds = pair(text)
    try:
        low, high = map(float, bounds.split(":"))
    except ValueError:
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise argparse.ArgumentTypeError(f'"{text}" is not a range such as spindle_temp=1:150')
    return name, (low, high)
