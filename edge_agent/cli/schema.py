"""`edge-agent schema`."""

import argparse
from pathlib import Path

from edge_agent.core.errors import UserError
from edge_agent.outputs.schemas import SCHEMAS, render_schema


def add_arguments(parser: argparse.ArgumentParser) -> None:
    wanted = parser.add_mutually_exclusive_group()
    wanted.add_argument(
        "name", nargs="?", choices=SCHEMAS, metavar="NAME", help=f"one of {', '.join(SCHEMAS)} (default: config)"
    )
    wanted.add_argument("--out", type=Path, metavar="DIR", help="write them all, as DIR/NAME.schema.json")


def run(args: argparse.Namespace) -> None:
    if args.out is None:
        print(render_schema(args.name or "config"), end="")
        return
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        for name in SCHEMAS:
            (args.out / f"{name}.schema.json").write_text(render_schema(name), encoding="utf-8")
    except OSError as error:
        raise UserError(
            args.out, f"cannot write there ({error.strerror})", "Name a folder that you can write"
        ) from None
