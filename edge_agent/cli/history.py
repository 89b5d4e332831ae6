"""`edge-agent history`."""

import argparse
import sys
from pathlib import Path

from edge_agent.cli.options.history import add_span_options
from edge_agent.core.errors import UserError

KINDS = "readings", "events", "forecasts", "estimates", "lab-values"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE")
    add_span_options(parser)
    parser.add_argument("--signals", default="", metavar="A,B", help="signals or whole devices (default: all)")
    parser.add_argument("--kind", choices=KINDS, default="readings")
    parser.add_argument("--units", action="store_true", help='write columns as "head.bearing [°C]"')
    parser.add_argument("--out", type=Path, required=True, metavar="CSV", help='"-" for standard output')


def run(args: argparse.Namespace) -> None:
    from edge_agent.config.load import load_config
    from edge_agent.core.system.files import replacing
    from edge_agent.core.system.units_file import write_units
    from edge_agent.store.backup.create import refuse_to_overwrite
    from edge_agent.store.folder import request_flush
    from edge_agent.store.formats.database import FILE
    from edge_agent.store.formats.journal import journal_files
    from edge_agent.store.reading.export import export, units_of
    from edge_agent.store.reading.history import HistoryReader

    config = load_config(args.config)
    folder = config.gateway.state_dir
    if args.since and args.until and args.since > args.until:
        raise UserError("--since", "it is later than --until", "Swap them")
    refuse_to_overwrite(config, args.out)
    request_flush(folder)
    history = HistoryReader(folder, args.since, args.until)
    with history.database() as database:
        if database is None and not journal_files(folder):
            raise UserError(folder / FILE, "there is no history yet", "Run the daemon first, or check state_dir")
    names = [name.strip() for name in args.signals.split(",") if name.strip()]
    with replacing(args.out) as out:
        count = export(history, config, args.kind, names, out, args.units)
        if not count and args.kind == "readings":
            raise UserError(folder / FILE, "it holds no readings in that time", "Widen --since and --until")
    if args.kind == "readings" and args.out.is_file():
        write_units(args.out, {} if args.units else units_of(config))
    print(f"Wrote {count} rows of {args.kind} to {args.out}", file=sys.stderr)
