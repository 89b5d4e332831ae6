"""`edge-agent train`."""

import argparse
import signal
import sys
from contextlib import suppress
from pathlib import Path

from edge_agent.cli.options.model import add_model_options, options_of
from edge_agent.cli.options.table import table_options
from edge_agent.cli.options.values import names, positive
from edge_agent.core.text.durations import parse_duration
from edge_agent.training.methods import METHODS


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


def run(args: argparse.Namespace) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from edge_agent.tables.read import read_table
    from edge_agent.training.report.summary import summarise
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


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number from 0 to {2**31 - 1}')
    return int(text)
