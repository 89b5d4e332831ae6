"""A replay's report for the terminal."""

import textwrap
from collections.abc import Iterator

from edge_agent.backtest.replay import wording
from edge_agent.backtest.replay.review import Review
from edge_agent.backtest.replay.run import Replay

MOST_ROWS = 20


def report_lines(replay: Replay, reviews: list[Review]) -> Iterator[str]:
    yield f"{replay.table.source}: {wording.overview(replay)}"
    for listing in wording.alarms(replay):
        yield from _table(listing, "")
    if not replay.alarms:
        yield "No alarm would have been raised."
    for review in reviews:
        yield f"\n{review.signal}"
        yield from (f"  {line}" for line in wording.verdict(replay, review))
        for listing in wording.listings(replay, review):
            yield from _table(listing, "  ")
    if any(review.rivals for review in reviews):
        yield f"\n{textwrap.fill(wording.TERMS, 100)}"


def _table(listing: wording.Listing, indent: str) -> Iterator[str]:
    rows = [listing.header, *listing.rows[:MOST_ROWS]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield f"\n{indent}{listing.title}"
    for row in rows:
        yield f"{indent}  {'  '.join(map(str.ljust, row, widths))}".rstrip()
    if len(listing.rows) > MOST_ROWS:
        yield f"{indent}  ...and {len(listing.rows) - MOST_ROWS} more; see --report or --json"
