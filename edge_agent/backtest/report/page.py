"""A report as one HTML file, with no script and nothing to fetch. It looks like the live page."""

import re
from collections.abc import Iterable
from html import escape
from importlib.resources import files

from edge_agent.backtest.report.blocks import Charts, Heading, Html, Link, Listing, ReportBlock, Text, Verdict

MOST_ROWS, MOST_OPEN_ROWS = 1000, 25
MOST_PLAIN_COLUMNS = 3  # a wider table becomes a list on a phone


def as_page(title: str, blocks: Iterable[ReportBlock]) -> str:
    sheets = files("edge_agent.core") / "theme.css", files(__package__) / "report.css"
    style = re.sub(r"(?s)/\*.*?\*/", "", "".join(sheet.read_text(encoding="utf-8") for sheet in sheets))
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>{escape(title)}</title><style>{style}</style>\n"
        f"<body><h1>{escape(title)}</h1><section>{''.join(map(_block, blocks))}</section></body></html>\n"
    )


def _block(block: ReportBlock) -> str:
    match block:
        case Heading():
            anchor = f' id="{escape(block.anchor)}"' * bool(block.anchor)
            return f"</section>\n<section{anchor}><h2>{escape(block.text)}</h2>"
        case Verdict():
            reasons = "".join(f"<p>{escape(reason)}</p>" for reason in block.reasons)
            return f'<div class="verdict {block.tone}"><strong>{escape(block.headline)}</strong>{reasons}</div>'
        case Text():
            return f'<p class="note">{escape(block.text)}</p>' if block.small else f"<p>{escape(block.text)}</p>"
        case Listing():
            return _listing(block) if block.rows else ""
        case Charts():
            return f'{_title(block.title)}<div class="charts">{"".join(block.charts)}</div>' if block.charts else ""


def _title(text: str) -> str:
    return f"<h3>{escape(text)}</h3>" if text else ""


def _listing(listing: Listing) -> str:
    head = "".join(f"<th>{escape(name)}</th>" for name in listing.header)
    wide = len(listing.header) > MOST_PLAIN_COLUMNS
    cells = [f'<td data-label="{escape(str(name))}">' if wide else "<td>" for name in listing.header or listing.rows[0]]
    body = "".join(
        f"<tr>{''.join(f'{start}{_cell(cell)}</td>' for start, cell in zip(cells, row, strict=True))}</tr>"
        for row in listing.rows[:MOST_ROWS]
    )
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    if len(listing.rows) <= MOST_OPEN_ROWS:
        return _title(listing.title) + table
    shown = f"the first {MOST_ROWS} of " * (len(listing.rows) > MOST_ROWS) + f"{len(listing.rows)} rows"
    return f"<details><summary>{escape(listing.title or 'The list')} ({shown})</summary>{table}</details>"


def _cell(cell: object) -> str:
    if isinstance(cell, Link):
        return f'<a href="#{escape(cell.anchor)}">{escape(cell.text)}</a>'
    return cell if isinstance(cell, Html) else escape(str(cell))
