"""`edge-agent review`."""

import argparse
import os
from datetime import UTC, datetime, tzinfo
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

from edge_agent.cli.options.history import add_span_options, open_span
from edge_agent.cli.options.output_file import check_output
from edge_agent.cli.options.table import parse_zone

MOST_STEPS = 300_000
LOCAL_ZONE = Path("/etc/localtime")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", type=Path, required=True, metavar="FILE")
    add_span_options(parser, since="30d")
    add("--json", action="store_true", help="print the figures as one JSON object")
    add("--report", type=Path, metavar="HTML", help="also write a page, with the worst signals in detail")
    add("--timezone", metavar="ZONE", help="show times in this zone, such as Europe/Prague (default: this machine's)")


def run(args: argparse.Namespace) -> None:
    import msgspec

    from edge_agent.backtest.report.local_time import LocalTime
    from edge_agent.backtest.report.page import as_page
    from edge_agent.backtest.report.terminal import as_text
    from edge_agent.backtest.review.period import Period, needed_signals, reviewed_signals
    from edge_agent.backtest.review.report import review_report
    from edge_agent.backtest.review.scorecard import make_scorecard
    from edge_agent.config.load import load_config
    from edge_agent.core.system.files import replacing
    from edge_agent.store.backup.create import refuse_to_overwrite
    from edge_agent.store.reading.period import read_events, read_forecast, read_steps

    config, local = load_config(args.config), LocalTime(parse_zone(args.timezone) if args.timezone else _own_zone())
    check_output("--report", args.report, [args.config])
    if args.report:
        refuse_to_overwrite(config, args.report)
    history, since, until = open_span(config, args)
    events = list(read_events(history))
    steps = read_steps(history, config, needed_signals(config, reviewed_signals(config, events)), MOST_STEPS)
    period = Period(config, since, until, events, *steps, partial(read_forecast, history))
    card = make_scorecard(period)
    if args.report:
        with replacing(args.report) as stream:
            stream.write(as_page(*review_report(card, local, period)).encode())
    print(msgspec.json.encode(card).decode() if args.json else as_text(*review_report(card, local)))


def _own_zone() -> tzinfo:
    """By its name where the system gives one, so that times from before a change of the clocks are right too."""
    now = datetime.now(UTC).astimezone()
    name = os.environ.get("TZ", "").lstrip(":") or str(LOCAL_ZONE.resolve()).partition("zoneinfo/")[2]
    return ZoneInfo(name) if name in available_timezones() else now.tzinfo or UTC
