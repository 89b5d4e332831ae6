"""`edge-agent replay`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from edge_agent.cli.options.output_file import check_output
from edge_agent.cli.options.table import add_table_options, table_options
from edge_agent.cli.overhead import prepare_long_run
from edge_agent.cli.progress import progress_bar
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
    prepare_long_run()
    import msgspec

    from edge_agent.backtest.replay.recording import states_by_column
    from edge_agent.backtest.replay.report import replay_report
    from edge_agent.backtest.replay.run import run_replay
    from edge_agent.backtest.report.page import as_page
    from edge_agent.backtest.report.terminal import as_text
    from edge_agent.config.load import load_config
    from edge_agent.core.events import Alarm, Event, Forecast
    from edge_agent.core.system.files import replacing
    from edge_agent.daemon.log_setup import configure_logs
    from edge_agent.tables.read import read_table

    if args.forecasts and not args.json:
        raise UserError("--forecasts", "forecasts are printed only as JSON", "Add --json")
    check_output("--report", args.report, [args.config, *args.data])
    configure_logs("warning")
    config = load_config(args.config)
    encoder, printed = msgspec.json.Encoder(), (Alarm, Forecast) if args.forecasts else (Alarm,)

    def print_json(events: list[Event]) -> None:
        sys.stdout.buffer.write(encoder.encode_lines([event for event in events if type(event) in printed]))

    with progress_bar("replaying", shown=not (args.json and sys.stdout.isatty())) as progress:
        table = read_table(args.data, replace(table_options(args), states=states_by_column(config)))
        replay = run_replay(config, table, print_json if args.json else None, progress)
    if args.json:  # or else the report has them
        for note in (*table.notes, *replay.notes):
            print(note, file=sys.stderr)
        if not args.report:
            return
    title, blocks = replay_report(replay, plots=bool(args.report))
    if args.report:
        with replacing(args.report) as stream:
            stream.write(as_page(title, blocks).encode())
    if not args.json:
        print(as_text(title, blocks))
