"""`edge-agent retrain`."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from edge_agent.core.errors import UserError, suggest

if TYPE_CHECKING:
    from edge_agent.config.sections.models import Model
    from edge_agent.config.settings import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE")
    parser.add_argument("--model", metavar="NAME", help="only this one (default: all)")
    parser.add_argument("--restore", action="store_true", help="bring back the model that was last replaced")
    parser.add_argument("--max-memory", type=float, metavar="PERCENT", help="stop on using this share of all memory")


def run(args: argparse.Namespace) -> int:
    from edge_agent.retraining.memory import cap_memory

    if args.max_memory:
        cap_memory(args.max_memory)
    from edge_agent.config.load import load_config
    from edge_agent.retraining.reload import request_reload
    from edge_agent.retraining.retrain import restore, retrain
    from edge_agent.store.folder import request_flush

    config = load_config(args.config)
    folders = _folders(config, args.model)
    if args.restore:
        folders = _one_to_restore(folders)
    elif not folders:
        print("The config has no [[model]]. The built-in forecaster learns by itself.")
    else:
        request_flush(config.gateway.state_dir)
    status = 0
    for folder, uses in folders.items():
        try:
            outcome = (restore if args.restore else retrain)(config, folder, uses)
        except UserError as error:  # one model's trouble does not cost the others their turn
            print(f"edge-agent: {error}", file=sys.stderr)
            status = 2
            continue
        print(f"{uses[0].name}: {outcome.message}.", flush=True)
        if outcome.replaced:
            print(request_reload(config.gateway.state_dir), flush=True)
    return status


def _folders(config: Config, name: str | None) -> dict[Path, list[Model]]:
    folders: dict[Path, list[Model]] = {}
    for model in config.model:
        folders.setdefault(model.path.resolve(), []).append(model)
    if name is None:
        return folders
    if chosen := {folder: uses for folder, uses in folders.items() if any(use.name == name for use in uses)}:
        return chosen
    raise UserError("--model", f'the config has no model "{name}"', suggest(name, (use.name for use in config.model)))


def _one_to_restore(folders: dict[Path, list[Model]]) -> dict[Path, list[Model]]:
    from edge_agent.retraining.versions import former_of

    found = {folder: uses for folder, uses in folders.items() if former_of(folder)}
    if len(found) > 1:
        cure = "Give " + " or ".join(f"--model {uses[0].name}" for uses in found.values())
        raise UserError("--restore", f"{len(found)} models have a former one", cure)
    if not found:
        raise UserError("--restore", "retrain has kept no former model", "Restore a backup, or train the model again")
    return found
