"""`edge-agent replay`."""

import argparse
import gc
import sys
from pathlib import Path

from edge_agent.cli.table_options import add_table_options, table_options
from edge_agent.core.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", type=Path, required=True, metavar="FILE")
    add("data", type=Path, nargs="+", metavar="DATA", help="in engineering units; columns named as the signals")
    add("--json", action="store_true", help="print only the `events` payloads, one a line")
    add("--forecasts", action="store_true", help="with --json: print each forecast's payload too")
    add("--report", type=Path, metavar="HTML", help="also write a page with plots")
    add_table_options(parser)


def run(args: argparse.Namespace) -> None:
    import msgspec

    from edge_agent.backtest.replay.page import report_page
    from edge_agent.backtest.replay.review import review_signals
    from edge_agent.backtest.replay.run import run_replay
    from edge_agent.backtest.replay.text import report_lines
    from edge_agent.config.load import load_config
    from edge_agent.core.events import Alarm, Event, Forecast
    from edge_agent.core.files import replacing
    from edge_agent.daemon.logs import configure_logs
    from edge_agent.tables.read import read_table

    if args.forecasts and not args.json:
        raise UserError("--forecasts", "forecasts are printed only as JSON", "Add --json")
    if args.report and args.report.resolve() in [path.resolve() for path in (args.config, *args.data)]:
        raise UserError("--report", "that file is one of the inputs", "Give another, such as replay.html")
    if args.report and (args.report.is_dir() or not args.report.parent.is_dir()):
        raise UserError(args.report, "a file cannot be written there", "Give a file in a folder that exists")
    configure_logs("warning")
    config = load_config(args.config)
    table = read_table(args.data, table_options(args))
    gc.set_threshold(50_000)  # each step's paths are short-lived lists, and collections would only walk them
    encoder, printed = msgspec.json.Encoder(), (Alarm, Forecast) if args.forecasts else (Alarm,)

    def print_json(events: list[Event]) -> None:
        sys.stdout.buffer.write(encoder.encode_lines([event for event in events if type(event) in printed]))

    replay = run_replay(config, table, print_json if args.json else None)
    for note in (*table.notes, *replay.notes):
        print(note, file=sys.stderr)
    reviews = review_signals(replay) if args.report or not args.json else []
    if args.report:
        with replacing(args.report) as stream:
            stream.write(report_page(replay, reviews).encode())
    if not args.json:
        print(*report_lines(replay, reviews), sep="\n")
