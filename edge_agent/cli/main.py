"""The `edge-agent` command. Each subcommand's module has `add_arguments(parser)` and `run(args) -> int | None`."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from edge_agent import __version__
from edge_agent.core.errors import UserError

# Command -> the extra that it needs, and its line of help.
COMMANDS = {
    "demo": ("demo", "Watch a simulated machine overheat, and the warning come first"),
    "run": (None, "Run the daemon"),
    "check": (None, "Validate a config and its models; print bus load and outbox capacity"),
    "scan": (None, "Find the slaves on a line and print a config for them"),
    "read": (None, "Read registers once and show them in every type and word order"),
    "simulate": ("data", "Serve a simulated plant, or a recording, as Modbus slaves"),
    "inspect": ("data", "Show how a data file is understood"),
    "train": ("train", "Train a forecaster or a soft sensor from data files"),
    "wrap": ("train", "Make a model folder from your own ONNX file"),
    "predict": ("data", "Run a model over a data file"),
    "replay": ("data", "Show what a config would have warned of in a recording"),
    "suggest": ("data", "Propose limits, horizons and drivers from a recording or the history"),
    "review": (None, "Score the warnings that the gateway really gave"),
    "retrain": ("train", "Train on the gateway's history; keep the result only if it is better"),
    "history": (None, "Export what the gateway stored, as CSV"),
    "backup": (None, "Save config, models and state in one file"),
    "restore": (None, "Unpack a backup onto a spare box"),
    "schema": (None, "Print the JSON Schema of the config or of a payload"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        return _dispatch(words)
    except UserError as error:
        print(f"edge-agent: {error}", file=sys.stderr)
        return 2
    except ModuleNotFoundError as error:
        extra = COMMANDS[words[0]][0]
        if extra is None or (error.name or "").startswith("edge_agent"):
            raise
        cure = f'Install the [{extra}] extra: in the checkout, pip install ".[{extra}]"'
        print(f"edge-agent: {UserError(words[0], f'{error.name} is not installed', cure)}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit's flush fails again
        return 1
    except KeyboardInterrupt:
        return 1


def _dispatch(words: list[str]) -> int:
    parser = _Parser(prog="edge-agent", description="Modbus sensors in; forecasts and early warnings out over MQTT.")
    parser.add_argument("--version", action="version", version=f"edge-agent {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary}.")
        if words[:1] == [name]:
            module = importlib.import_module(f"edge_agent.cli.{name}")
            module.add_arguments(command)
    args = parser.parse_args(words or ["--help"])
    return module.run(args) or 0
