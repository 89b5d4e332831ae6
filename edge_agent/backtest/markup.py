"""A self-contained page. A plain `str` is always text, so a user's names can never become markup."""

from collections.abc import Iterable, Sequence
from html import escape

_STYLE = """
body{font:15px/1.5 system-ui,sans-serif;color:#263238;background:#fff;max-width:940px;margin:2em auto;padding:0 1em}
h1{font-size:1.5em}h2{font-size:1.25em;margin-top:2em;border-top:1px solid #cfd6da;padding-top:1em}
h3{font-size:1em;margin:1.6em 0 .4em}h1,h2,p{overflow-wrap:anywhere}small{color:#5b666d}
.table{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums}
th,td{text-align:left;padding:.25em 1.4em .25em 0;border-bottom:1px solid #e3e7ea}
figure{display:inline-block;vertical-align:top;max-width:100%;margin:.6em 0}
svg{width:100%;stroke-linecap:round;stroke-linejoin:round}svg text{font-size:12px;fill:#5b666d}
figcaption{font-size:13px;margin-left:58px}figcaption span{display:inline-block;margin-right:1.2em}
figcaption i{display:inline-block;width:14px;height:5px;margin-right:.4em;vertical-align:middle}
"""


class Html(str):
    """Markup that is already safe."""


def tag(name: str, *parts: object) -> Html:
    """An element such as "h2" or "p". Parts that are not `Html` are escaped."""
    return Html(f"<{name}>{''.join(part if isinstance(part, Html) else escape(str(part)) for part in parts)}</{name}>")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    head = tag("tr", *(tag("th", cell) for cell in header))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return Html(f'<div class="table">{tag("table", head, *body)}</div>')


def page(title: str, *parts: object) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"{tag('title', title)}<style>{_STYLE}</style>{tag('body', tag('h1', title), *parts)}</html>\n"
    )
