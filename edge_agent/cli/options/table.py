"""The options of every command that reads data files."""

import argparse
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from edge_agent.core.errors import UserError, suggest
from edge_agent.core.text.durations import parse_duration
from edge_agent.tables.options import ReadOptions


def add_table_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file", "Needed only when `edge-agent inspect` says so.").add_argument
    add("--time-column", action="append", metavar="NAME", help="the time; give it twice for a date and a time")
    add("--time-format", metavar="FORMAT", help='how times are written: "%%d.%%m.%%Y %%H:%%M", s, ms, min, h or excel')
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="how to read a date such as 01/02/24")
    add("--timezone", metavar="ZONE", help="the zone of local times, such as Europe/Prague (default: UTC)")
    add("--period", metavar="DURATION", help="the time between rows of a file that has no times, such as 10s")
    add("--hold", metavar="DURATION", help="for tags logged on change: how long a value stands at most, such as 1h")
    add("--decimal", choices=("point", "comma"), help="the decimal mark")
    add("--encoding", metavar="NAME", help="the text encoding, such as cp1252 or gbk")
    add("--header-line", type=int, metavar="N", help="the line that names the columns; 0 if none does")
    add("--sheet", action="append", metavar="NAME", help="read only this sheet; may be repeated")
    add("--missing", action="append", metavar="VALUE", help="a number that means no reading; may be repeated")


def table_options(args: argparse.Namespace) -> ReadOptions:
    return ReadOptions(
        time_columns=tuple(args.time_column or ()),
        time_format=args.time_format,
        date_order=args.date_order,
        zone=parse_zone(args.timezone) if args.timezone else None,
        period_s=_duration("--period", args.period) if args.period else None,
        hold_s=_duration("--hold", args.hold) if args.hold else None,
        decimal=None if args.decimal is None else "," if args.decimal == "comma" else ".",
        encoding=args.encoding,
        header_line=args.header_line,
        sheets=tuple(args.sheet or ()),
        missing=tuple(args.missing or ()),
    )


def parse_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise UserError(
            "--timezone", f'"{name}" is no time zone', suggest(name, sorted(available_timezones()))
        ) from None


def _duration(option: str, text: str) -> float:
    try:
        if (seconds := parse_duration(text)) >= 1e-6:
            return seconds
    except ValueError:
        pass
    raise UserError(option, f'"{text}" is not a duration above zero', "Write a number and a unit, such as 10s")
