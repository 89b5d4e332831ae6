"""A benchmark's options and its printed figures."""

import argparse
import json
from collections.abc import Collection

Figures = dict[str, float]


def options(doc: str | None, **defaults: float | str) -> argparse.ArgumentParser:
    """A parser with one option for each default, of that default's type."""
    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help="default: %(default)s")
    return parser


def add_scenarios(parser: argparse.ArgumentParser, names: Collection[str]) -> None:
    def known(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"choose from {', '.join(names)}")
        return name

    parser.add_argument("scenarios", nargs="*", type=known, default=list(names), help=f"{', '.join(names)}; else all")


def show(name: str, figures: Figures) -> None:
    print(name, json.dumps({key: round(value, 3) for key, value in figures.items()}), flush=True)
