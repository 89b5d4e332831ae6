"""`edge-agent wrap`."""

import argparse
import math
import sys
from pathlib import Path

from edge_agent.cli.options.model import add_model_options, options_of
from edge_agent.cli.options.table import table_options
from edge_agent.cli.options.values import names, pair, positive
from edge_agent.core.text.durations import parse_duration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("network", type=Path, metavar="ONNX", help="the exported model")
    add("files", nargs="+", type=Path, metavar="FILE", help="recordings that it was not trained on, to set its band")
    add("--target", required=True, type=names, metavar="A[,B]", help="what it forecasts or estimates, in its order")
    add("--inputs", required=True, type=names, metavar="X,Y", help="every column that it reads, in its order")
    add("--steps", type=positive(int), metavar="N", help="it forecasts the next N steps; without it, it estimates")
    add("--step", type=positive(parse_duration), metavar="DURATION", help="its step, if longer than the file's rows")
    add("--window", type=positive(int), metavar="N", help="the steps that it reads, if its shape does not say")
    add("--layout", type=_axes, metavar="AXES", help="of its input, if ambiguous, such as batch,time,inputs")
    add("--output", metavar="NAME", help="the output to use, if several fit")
    add("--output-layout", type=_axes, metavar="AXES", help="if ambiguous, such as batch,steps,targets")
    add("--scale", action="append", type=_scale, metavar="NAME=MEAN:STD", help="it works in (value - MEAN) / STD")
    add("--change", action="store_true", help="it forecasts the change from now, not the level")
    add_model_options(parser)


def run(args: argparse.Namespace) -> None:
    from edge_agent.tables.read import read_table
    from edge_agent.training.report.summary import summarise
    from edge_agent.training.wrapping.ports import Usage
    from edge_agent.training.wrapping.wrap import wrap

    table = read_table(args.files, table_options(args))
    sys.stderr.writelines(f"{note}\n" for note in table.notes)
    usage = Usage(
        reads=args.inputs,
        window=args.window,
        layout=args.layout,
        output=args.output,
        output_layout=args.output_layout,
        scale=dict(args.scale or ()),
        change=args.change,
    )
    training = wrap(args.network, table, options_of(args), usage, args.out)
    print("; ".join(f"{label}: {fact}" for label, fact in training.trial.fitted.facts.items()))
    print("\n".join(summarise(training, args.out)))


def _axes(text: str) -> str:
    return "".join(text.lower().split())


def _scale(text: str) -> tuple[str, tuple[float, float]]:
    name, numbers = pair(text)
    try:
        mean, deviation = map(float, numbers.split(":"))
        if math.isfinite(mean) and 0 < deviation < math.inf:
            return name, (mean, deviation)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'"{text}" is not a mean and a deviation above zero, such as rpm=6000:2500')
