"""The options that `train` and `wrap` share."""

import argparse
from pathlib import Path
from typing import Any

from edge_agent.cli.options.table import add_table_options
from edge_agent.cli.options.values import finite, pair, positive, valid_range
from edge_agent.training.options import TrainingOptions


def add_model_options(parser: argparse.ArgumentParser) -> None:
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
