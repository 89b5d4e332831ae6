"""Logs whose lines name their own values, rewritten as tables.

2024-03-15T10:00:00Z|Srpm|8000|Stemp|40.1                 an MTConnect adapter
2024-03-15 10:00:00 temp=40.1 rpm=8000                    also "Temp: 40.1, Speed: 8000", or one JSON object a line
plant,machine=a temp=40.1,rpm=8000i 1710496800000000000   InfluxDB's line protocol
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any

from edge_agent.core.errors import UserError
from edge_agent.tables import vocabulary
from edge_agent.tables.cells.kinds import CellKind, kind_of
from edge_agent.tables.cells.sheets import Sheet
from edge_agent.tables.names import fold
from edge_agent.tables.notes import Notes, counted
from edge_agent.tables.options import MAX_COLUMNS

Pairs = list[tuple[str, str]]
Parser = Callable[[str], Pairs]  # no pairs for a line of another form
NamedCells = dict[str, str]

MAX_LOG_BYTES = 100_000_000
_TIME, _SOURCE = "time", "source"
_NAME = r"[^\W\d][\w./\[\]()°%-]*"
_KEY = re.compile(r"[^\W\d][\w.:/\[\]()°% -]*")
_ASSIGNED = re.compile(rf"(?<![\w.:/°%-])({_NAME}) *[=:] *")
_LABELLED = re.compile(rf" *({_NAME}(?: [\w(\[][\w./\[\]()°%-]*)*) *[=:] *([^=:]*)")
_DELIMITER = re.compile(r"[;|\t]|,(?!\d)")
_LEVEL = re.compile(r"(?<!\S)\[?(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR)\]?:?(?!\S)")
_CONDITIONS = {"normal", "warning", "fault"}
_LINE_PROTOCOL = re.compile(r'([^\W\d](?:\\.|[^ ])*) ((?:[^ ,=]+=(?:"[^"]*"|[^ ,]*),?)+) (\d{10,19})')
_PUNCTUATION = " \t,;|[]\"'>-"


def as_table(sheet: Sheet, sample: list[str], notes: Notes) -> Sheet | None:
    """None unless the sampled lines are such a log. The table's names are on its first line."""
    sample = [line for line in sample if line.strip()]
    mark = next((mark for mark in "|\t;," if _alternates(mark, sample, sheet)), None)
    named = (parse for parse in (_json, _line_protocol, _assignments) if _repeats_keys(parse, sample))
    if not (parse := partial(_alternating, mark) if mark else next(named, None)):
        return None
    if len(sheet.text) > MAX_LOG_BYTES:
        cause = f"is over the limit of {MAX_LOG_BYTES // 10**6} MB for a log of keys and values"
        raise UserError(sheet.place, cause, "Split it, and give the parts")
    records = dict(_records(sheet, parse, notes, last_wins=mark == "|"))
    keys = list(dict.fromkeys(key for record in records.values() for key in record))
    if len(keys) > MAX_COLUMNS:
        raise UserError(sheet.place, f"has over {MAX_COLUMNS} different keys", "Export fewer")
    notes.add(f"Read {sheet.place} as a log of keys and values.")
    time = next((key for key in keys if vocabulary.PLAIN_TIME.fullmatch(fold(key)) or key == "ts"), None)
    labels = [key for key in keys if key == _SOURCE or vocabulary.MACHINE.fullmatch(fold(key))]
    named_in_values = any(vocabulary.VALUE.fullmatch(fold(key)) for key in keys)
    rows: Iterable[tuple[int, Iterable[str]]]
    if time is None or named_in_values or all(len(record) == len(keys) for record in records.values()):
        rows = ((line, [record.get(key, "") for key in keys]) for line, record in records.items())
    else:
        shared = [time, *labels]
        keys = [*shared, "tag", "value"]
        rows = (
            (line, (*(record.get(column, "") for column in shared), key, value))
            for line, record in records.items()
            for key, value in record.items()
            if key not in shared
        )
    lines, texts = [0], ["\t".join(keys)]
    for line, cells in rows:
        lines.append(line)
        texts.append("\t".join(cells))
    text = "\n".join(texts).replace('"', "") + "\n"
    return replace(sheet, text=text, line_numbers=lines, changes_only=mark == "|")


def _parsed(parse: Parser, sample: list[str]) -> list[Pairs]:
    """Nothing, unless most lines have the form and some have numbers."""
    parsed = [pairs for line in sample if (pairs := parse(line))]
    numbers = any(kind_of(value) is CellKind.NUMBER for pairs in parsed for key, value in pairs if key != _TIME)
    return parsed if numbers and len(parsed) > len(sample) / 2 else []


def _repeats_keys(parse: Parser, sample: list[str]) -> bool:
    """A list of settings has each key once, and rows of numbers below it."""
    keys = Counter(
        key for pairs in _parsed(parse, sample) for key, value in pairs if kind_of(value) is not CellKind.TIME
    )
    rows_below = any(re.fullmatch(r"[-+\d\s.,;:/eETZ|]+", line) for line in sample[-2:])
    return 0 < len(keys) <= keys.total() / 2 and not rows_below


def _alternates(mark: str, sample: list[str], sheet: Sheet) -> bool:
    """A table with columns of text alternates too. But it has a header, or several texts that keep to one column."""
    if not (parsed := _parsed(parse := partial(_alternating, mark), sample)):
        return False
    above = takewhile(lambda line: not parse(line), sheet.text[:20_000].split("\n"))
    if any(line.count(mark) >= 2 and kind_of(line.split(mark)[0]) is not CellKind.TIME for line in above):
        return False
    places = {(key, place) for pairs in parsed for place, (key, _) in enumerate(pairs[1:])}
    widest = max(map(len, parsed)) - 1
    repeats = any(len(dict(pairs)) < len(pairs) for pairs in parsed)
    moving, fixed = len(places) > len(dict(places)), len(places) == widest
    return mark == "|" or (widest > 1 and not repeats and (moving or fixed))


def _records(sheet: Sheet, parse: Parser, notes: Notes, last_wins: bool) -> Iterator[tuple[int, NamedCells]]:
    """By line number. Lines with no time of their own make one record, until a key comes again."""
    record: NamedCells = {}
    first, skipped = 0, []
    for index, line in enumerate(sheet.text.split("\n"), 1):
        if not (pairs := parse(line)):
            skipped += [index] if line.strip() else []
            continue
        own = dict(pairs)
        if len(own) < len(pairs) and not last_wins:
            raise UserError(sheet.at(index), "one key has several values", "Give each value a key of its own")
        if not own.keys().isdisjoint(record):
            yield first, record
            record = {}
        first = first if record else sheet.line_in_file(index)
        record |= own
    yield first, record
    if skipped:
        notes.add(f"Left out {counted(len(skipped), 'line')} with no key and value, first at {sheet.at(skipped[0])}.")


@lru_cache(maxsize=2 * MAX_COLUMNS)
def _is_key(cell: str) -> bool:
    return bool(_KEY.fullmatch(cell)) and kind_of(cell) is CellKind.TEXT


def _alternating(mark: str, line: str) -> Pairs:
    """MTConnect's conditions, messages and time series have further cells, and are no readings."""
    time, *cells = (cell.strip(' "') for cell in line.replace("\t", mark if mark == "\t" else " ").split(mark))
    if len(cells) < 2 or not time[:1].isdigit() or (":" not in time and not time.replace(".", "").isdigit()):
        return []
    pairs = list(takewhile(lambda pair: _is_key(pair[0]), zip(cells[::2], cells[1::2], strict=False)))
    if pairs and len(cells) == 6 and cells[1].lower() in _CONDITIONS:
        return [(_TIME, time), pairs[0]]
    if any(cells[2 * len(pairs) :]):
        return [(_TIME, time)] if pairs and mark == "|" else []
    return [(_TIME, time), *pairs] if pairs else []


def _assignments(line: str) -> Pairs:
    if not (first := _ASSIGNED.search(line := _LEVEL.sub("", line))):
        return []
    time, source = _split_time(line[: first.start()])
    rest = f"{source}{line[first.start() :]}"
    # Between delimiters a key may have spaces: "Oil temp: 40, Air temp: 20".
    parts = [_LABELLED.fullmatch(part) for part in _DELIMITER.split(rest) if part.strip()]
    if "=" not in rest and all(parts):
        source, pairs = "", [(part[1], part[2].strip()) for part in parts if part]
    else:
        cells = _ASSIGNED.split(line[first.start() :])
        pairs = [(key, value.strip(' \t,;|"')) for key, value in zip(cells[1::2], cells[2::2], strict=True)]
    # Numbers outside the pairs belong to a table, of which this is one cell.
    outside = [
        *re.split(r"[,;|\t ]", source),
        *(cell for _, value in pairs for cell in re.split(r"[;|\t]|,(?!\d+$)", value)[1:]),
    ]
    if any(kind_of(cell) in (CellKind.NUMBER, CellKind.TIME) for cell in outside):
        return []
    head = [(_TIME, time), (_SOURCE, source.strip(_PUNCTUATION))]
    return [(key, value.replace("\t", " ")) for key, value in (*(pair for pair in head if pair[1]), *pairs)]


def _split_time(head: str) -> tuple[str, str]:
    """The longest start that is a time, and the rest."""
    for end in reversed([match.end() for match in re.finditer(r"[^\s,;|\]]+(?:,\d{3}(?=[\s\]]))?", head)][:6]):
        time = head[:end].strip(_PUNCTUATION)
        if kind_of(time) is CellKind.TIME or re.fullmatch(r"\d{10,}(\.\d+)?", time):
            return time.replace("\t", " "), head[end:].lstrip(_PUNCTUATION + ":")
    return "", head


def _line_protocol(line: str) -> Pairs:
    if not (match := _LINE_PROTOCOL.fullmatch(line)):
        return []
    series = ".".join(part.rpartition("=")[2] for part in match[1].replace("\\", "").split(","))
    fields = re.findall(r'([^ ,=]+)=("[^"]*"|[^ ,]*?)(?:(?<=\d)[iu])?(?:,|$)', match[2])
    return [(_TIME, match[3]), ("device", series), *fields]


def _json(line: str) -> Pairs:
    head, brace, rest = line.partition("{")
    try:
        pairs = list(_flattened(json.loads(brace + rest, parse_float=str)))
    except ValueError, RecursionError:
        return []
    time, source = _split_time(head)
    if re.search(r"[,;|\t]", source):
        return []
    return [pair for pair in ((_TIME, time), (_SOURCE, source.strip())) if pair[1]] + pairs


def _flattened(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in document.items():
        name = prefix + " ".join(key.split())
        if isinstance(value, dict):
            yield from _flattened(value, f"{name}.")
        else:
            yield name, "" if value is None else " ".join(str(value).split())
