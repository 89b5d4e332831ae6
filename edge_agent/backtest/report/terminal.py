"""A report as plain text."""

import textwrap
from collections.abc import Iterable, Iterator

from edge_agent.backtest.report.blocks import Heading, Listing, ReportBlock, Text, Verdict

MOST_ROWS, WIDTH = 20, 110


def as_text(title: str, blocks: Iterable[ReportBlock]) -> str:
    lines, indent = [title], ""
    for block in blocks:
        match block:
            case Heading():
                lines, indent = [*lines, "", block.text], "  "
            case Verdict():
                lines += (indent + line for line in (block.headline, *block.reasons))
            case Text():
                lines += textwrap.wrap(block.text, WIDTH, initial_indent=indent, subsequent_indent=indent)
            case Listing() if block.rows:
                lines += ((indent + line).rstrip() for line in _listing(block))
    return "\n".join(lines)


def _listing(listing: Listing) -> Iterator[str]:
    rows = [list(map(str, row)) for row in (listing.header, *listing.rows[:MOST_ROWS]) if row]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("", listing.title) if listing.title else ()
    for row in rows:
        yield f"  {'  '.join(map(str.ljust, row, widths, strict=True))}"
    if len(listing.rows) > MOST_ROWS:
        yield f"  ...and {len(listing.rows) - MOST_ROWS} more; see --report"
