"""The options of the commands that read a stretch of the gateway's history."""

import argparse
import contextlib
import os
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from edge_agent.core.errors import UserError
from edge_agent.core.text.durations import parse_duration

if TYPE_CHECKING:
    from edge_agent.config.settings import Config
    from edge_agent.store.reading.history import HistoryReader


def add_span_options(parser: argparse.ArgumentParser, since: str | None = None) -> None:
    when = "2h, 30d (that long ago) or 2026-03-02T08:00 (local time, unless it ends in Z or an offset)"
    parser.add_argument(
        "--since", type=_moment, default=since, metavar="WHEN", help=when + f"; default: {since}" * bool(since)
    )
    parser.add_argument("--until", type=_moment, metavar="WHEN", help="likewise")


def open_span(config: Config, args: argparse.Namespace) -> tuple[HistoryReader, datetime, datetime]:
    """The history, cut to what is stored, and its ends. From here on this process yields to the daemon."""
    from edge_agent.store.reading.history import HistoryReader
    from edge_agent.store.reading.period import stored_span

    folder = config.gateway.state_dir
    if args.until and args.since > args.until:
        raise UserError("--since", "it is later than --until", "Swap them, or give an earlier --since")
    os.nice(19)
    if (span := stored_span(HistoryReader(folder, args.since, args.until or datetime.now(UTC)))) is None:
        raise UserError(folder, "nothing is stored for that time", "Widen --since and --until, or check state_dir")
    return HistoryReader(folder, *span), *span


def _moment(text: str) -> datetime:
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except ValueError, OverflowError:
        raise argparse.ArgumentTypeError(f'"{text}" is neither a duration (2h) nor a time (2026-03-02T08:00)') from None
